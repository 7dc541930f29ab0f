// How people keep up with their jobs: `logs`, filters and mail.
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

TEST(Logs, FollowAJobFromBeforeItsStartToItsEnd) {
  const Lab lab({.nodes = 1});
  lab.write("out1", "of an older job\n", 0666);
  const std::string id = lab.submit({"--hold", "--array", "1", "-o", "out%a", "--error", "err", "--", "sh",
                                     "-c", "echo one; payload await go; echo two; echo oh >&2"},
                                    lab.on("node1", kOwner));
  Process following = lab.background({"bridle", "logs", "-f", id});
  EXPECT_THAT(lab.bridle({"logs", id + "_1"}).err, HasSubstr("has not started"));
  lab.must({"release", id});
  following.await_output("one");
  lab.write("go", "");
  const Outcome followed = following.wait();
  EXPECT_EQ(followed.out, "one\ntwo\n");
  EXPECT_EQ(followed.err, "oh\n");
  EXPECT_THAT(refusal(lab.bridle({"logs", id}, lab.on("node1", kStranger))), HasSubstr("belongs to"));
}

TEST(Filters, ChooseAmongTheCallersOwnJobsUnlessAUserIsNamed) {
  const Lab lab({.nodes = 1});
  const Args later{"--begin", "+1h", "--", "true"};
  const std::string own = lab.submit(join({"--name", "fit-1"}, later));
  const std::string other = lab.submit(join({"--name", "plot"}, later));
  const std::string theirs = lab.submit(join({"--name", "fit-2"}, later), lab.on("node1", kOwner));
  EXPECT_EQ(lab.must({"ls", "-q", "--name", "fit-*"}), own + "\n" + theirs);
  lab.must({"hold", "--name", "plot"});
  EXPECT_EQ(lab.must({"ls", "-q", "--state", "held"}), other);
  lab.must({"kill", "--name", "fit-*"});
  EXPECT_EQ(lab.must({"ls", "-q", "--state", "failed"}), own);
  lab.must({"kill", "--user", std::to_string(kOwner)});
  EXPECT_EQ(lab.json({"ls", "--columns", "id,name"}), Json::parse(R"([{"id": "c2", "name": "plot"}])"));
  EXPECT_THAT(refusal(lab.bridle({"ls", "--columns", "exitcode"})), HasSubstr("exit_code"));
  EXPECT_THAT(refusal(lab.bridle({"kill"})), HasSubstr("needs ID"));
}

TEST(Mail, ComesOnceForAnArrayAndOnlyForWhatWasAskedEvenIfTheNodeWasAway) {
  const Sandbox mailer;
  mailer.write("sendmail",
               fmt::format("#!/bin/sh\ncat >{0}/$$.new; mv {0}/$$.new {0}/$$.mail\n", mailer.path()), 0755);
  const Lab lab({.settings = {{"nodes", fmt::format("[notify]\nmail = true\nsendmail = '{}'\n",
                                                    mailer.path("sendmail"))}}});
  lab.await_end(lab.submit({"--mail", "fail", "--", "true"}));
  const std::string id =
      lab.submit({"--mail", "start,end,fail", "--name", "x\nBcc: y", "--node", "node1", "--array", "1-3",
                  "--", "sh", "-c", "payload await go; test $BRIDLE_ARRAY_INDEX != 2"},
                 lab.on("node2"));
  const auto subjects = [&] { return mailer.shell("cat *.mail | grep -e ^Subject -e ^Bcc | sort").out; };
  ASSERT_TRUE(eventually([&] { return !subjects().empty(); }));
  lab.stop("node2");
  lab.write("go", "");
  lab.await_end(id);
  lab.start("node2");
  EXPECT_TRUE(eventually([&] {
    return subjects() == "Subject: Bridle: job c2 has failed\nSubject: Bridle: job c2 has started\n";
  })) << subjects();
  EXPECT_THAT(mailer.shell("cat *.mail").out,
              AllOf(HasSubstr("2 succeeded, 1 failed"), HasSubstr("Efficiency of the average task: CPU")));
}

}  // namespace
}  // namespace bridle::test
