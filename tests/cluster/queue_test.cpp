#include <sched.h>

#include "tests/cluster/lab.h"
#include "tests/support/history.h"

namespace bridle::test {
namespace {

TEST(Submit, RunsAsItsCallerAndWaitsForItsStatus) {
  const Lab lab;
  RunOptions caller = lab.on("node2", kOwner);
  caller.env["WORD"] = "kept";
  const std::string id =
      lab.submit({"--", "sh", "-c", "echo $(id -u) $WORD $BRIDLE_JOB_ID $PWD; exit 3"}, caller);
  EXPECT_EQ(lab.bridle({"wait", id}).status, 3);
  EXPECT_EQ(lab.read("bridle-" + id + ".out"), fmt::format("{} kept {} {}\n", kOwner, id, lab.path()));
  EXPECT_EQ(lab.record(id)["reason"], "exited");

  EXPECT_EQ(lab.bridle({"submit", "--wait", "--", "payload", "exit", "7"}).status, 7);
  EXPECT_EQ(lab.bridle({"submit", "--wait", "--", "no-such-program"}).status, 127);
  EXPECT_EQ(lab.bridle({"submit", "--wait", "--wall-time", "100ms", "--", "payload", "hold"}).status, 124);
}

TEST(Submit, TakesScriptsAsTheirAuthorsMeant) {
  const Lab lab({.nodes = 1});
  lab.write("job", "#!/bin/sh\n#BRIDLE --name scripted --mem 100M\n#BRIDLE --output out\necho first $1\n");
  const std::string id = lab.submit({"--hold", "job", "word"});
  lab.write("job", "#!/bin/sh\necho changed\n");
  lab.must({"release", id});
  EXPECT_EQ(lab.await_end(id)["name"], "scripted");
  EXPECT_EQ(lab.read("out"), "first word\n");

  lab.write("crlf", "#!/bin/sh\r\n#BRIDLE --output crlf.out\r\necho one\r\necho two\r\n");
  lab.submit({"--wait", "crlf"});
  EXPECT_EQ(lab.read("crlf.out"), "one\ntwo\n");

  lab.write("bare", "#BRIDLE --name inner\necho bare >bare.out\n");
  EXPECT_EQ(lab.await_end(lab.submit({"--name", "outer", "bare"}))["name"], "outer");
  EXPECT_EQ(lab.read("bare.out"), "bare\n");

  lab.write("fit.py", "import os\n");
  EXPECT_THAT(refusal(lab.bridle({"submit", "fit.py"})), HasSubstr("#!/usr/bin/env python3"));

  lab.write("wrong", "#!/bin/sh\n#BRIDLE --mem 1G\n#BRIDLE --colour red\ntrue\n");
  EXPECT_THAT(refusal(lab.bridle({"submit", "wrong"})),
              AllOf(HasSubstr("--colour"), testing::ContainsRegex("(line |wrong:)3")));
}

TEST(Submit, RefusesWhatNoNodeCouldEverRun) {
  const Lab lab;
  EXPECT_THAT(refusal(lab.bridle({"submit", "--nodes", "3", "--", "true"})), HasSubstr("3 nodes"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--slots", "64", "--", "true"})), HasSubstr("64"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--gpus", "1", "--", "true"})), HasSubstr("GPU"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--cores", "1000", "--", "true"})), HasSubstr("the core 1000"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--device", "/dev/full", "--", "true"})), HasSubstr("/dev/full"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--after", "c99", "--", "true"})), HasSubstr("c99"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--stop-at", "-1h", "--", "true"})), HasSubstr("passed"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--begin", "+2h", "--stop-at", "+1h", "--", "true"})),
              HasSubstr("--begin is not before --stop-at"));
  EXPECT_THAT(lab.json({"ls", "--all"}), IsEmpty());
}

TEST(Submit, AJobGoesToTheNodeThatHasItsDevice) {
  const Lab lab({.settings = {{"node2", "[devices]\nmanaged = ['/dev/full']\n"}}});
  const std::string core = std::to_string(sched_getcpu());
  const Json record =
      lab.await_end(lab.submit({"--device", "/dev/full", "--cores", core, "--", "head", "-c1", "/dev/full"}));
  EXPECT_THAT(record["nodes"], ElementsAre("node2"));
  EXPECT_EQ(record["exit_code"], 0);
}

TEST(Submit, ALongListHasTheNodesOwnJobsInTheirPlacesAndNoParts) {
  const Lab lab({.nodes = 1});
  lab.submit({"--wait", "--", "true"});
  lab.stop("controller");
  multiply_first_record(lab.file("controller.state/cluster.db"), "c", 299);
  lab.start("controller");
  ASSERT_TRUE(lab.node_comes_to("node1", "up"));
  const std::string own = lab.must({"run", "--detach", "true"});
  const std::string since = lab.await_end(own)["submitted_at"];
  output_of(lab.shell("seq 260 | xargs -P4 -I{} bridle submit --hold -- true", lab.on("node1")));

  const std::string held = output_of(lab.shell("seq -f c%g 301 560"));
  EXPECT_EQ(lab.must({"ls", "-q"}), held);
  EXPECT_EQ(lab.must({"ls", "-q", "--since", since, "--node", "node1"}), own);
  EXPECT_EQ(lab.must({"ls", "-q", "--since", since}), own + "\n" + held);
  EXPECT_EQ(lab.must({"ls", "-q", "--all"}),
            fmt::format("{}\n{}\n{}", output_of(lab.shell("seq -f c%g 300")), own, held));
  EXPECT_EQ(lab.must({"complete", "--", "release", "c301"}), "words\nc301\ttrue");
}

TEST(Submit, GivesAScratchDirectoryAndPurgesIt) {
  const Lab lab({.nodes = 1});
  lab.write("precious/file", "");
  lab.submit(
      {"--wait", "--", "sh", "-ec",
       "echo $BRIDLE_SCRATCH >where; cd $BRIDLE_SCRATCH; mkdir -p a/b; ln -s $HOME/precious a; chmod 0 a"},
      lab.on("node1", kOwner));
  const std::string scratch = lab.lines("where").at(0);
  EXPECT_THAT(scratch, testing::StartsWith(lab.file("node1.scratch/")));
  EXPECT_TRUE(eventually([&] { return !lab.exists(scratch); }));
  EXPECT_TRUE(lab.exists("precious/file"));
}

TEST(Queue, KeepsToDependencies) {
  const Lab lab;
  const std::string first = lab.submit({"--", "payload", "await", "go", "exit", "1"});
  const auto after = [&](const std::string& kind) {
    return lab.submit({"--after", kind + first, "--", "true"});
  };
  const std::string if_ok = after("");
  const Args others{after("fail:"), after("any:")};
  EXPECT_EQ(lab.await_end(after("start:"))["exit_code"], 0);
  EXPECT_TRUE(lab.explains(others[0], "waits for job " + first));

  lab.write("go", "");
  for (const std::string& id : others) {
    EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  }
  const Json never = lab.await_end(if_ok);
  EXPECT_EQ(never["reason"], "cancelled");
  EXPECT_EQ(never["started_at"], nullptr);
}

TEST(Queue, KeepsToHoldsAndBeginTimes) {
  const Lab lab({.nodes = 1});
  const std::string full = lab.running_job({"--slots", "2", "--", "payload", "hold"});
  const std::string held = lab.submit({"--", "true"});
  EXPECT_TRUE(lab.explains(held, "slot"));
  lab.must({"hold", held});
  lab.must({"kill", full});

  const auto submitted = std::chrono::steady_clock::now();
  const std::string late = lab.submit({"--begin", "+2s", "--", "true"});
  EXPECT_TRUE(lab.explains(late, "--begin"));
  EXPECT_EQ(lab.await_end(late)["exit_code"], 0);
  EXPECT_GE(Seconds(std::chrono::steady_clock::now() - submitted).count(), 1.0);

  EXPECT_EQ(lab.record(held)["state"], "held");
  lab.must({"release", held});
  EXPECT_EQ(lab.await_end(held)["exit_code"], 0);
}

TEST(AnyNode, ActsOnAJobThatRunsOnAnother) {
  const Lab lab({.settings = {{"node1", "[cluster]\nruns_jobs = false\n"}}});
  EXPECT_TRUE(lab.node_comes_to("node1", "submit-only"));
  const RunOptions owner = lab.on("node1", kOwner);
  const std::string id =
      lab.running_job({"--output", "out", "--", "payload", "count", "50000", "0.01"}, owner);
  EXPECT_THAT(lab.record(id)["nodes"], ElementsAre("node2"));
  for (const char* node : {"node1", "node2"}) {
    const Json listed = lab.json({"ls"}, lab.on(node));
    ASSERT_EQ(listed.size(), 1) << listed;
    EXPECT_EQ(listed[0]["id"], id);
  }
  EXPECT_THAT(refusal(lab.bridle({"kill", id}, lab.on("node1", kStranger))), HasSubstr("owner"));

  lab.must({"set", id, "--name", "renamed", "--wall-time", "1h"}, owner);
  EXPECT_EQ(lab.record(id)["name"], "renamed");
  lab.must({"suspend", id}, owner);
  EXPECT_EQ(lab.record(id)["state"], "suspended");
  lab.must({"resume", id}, owner);
  EXPECT_TRUE(lab.grows("out"));
  lab.must({"kill", id}, owner);
  EXPECT_EQ(lab.bridle({"wait", id}, owner).status, 143);
  EXPECT_TRUE(lab.explains(id, "bridle kill"));
  EXPECT_THAT(lab.must({"events"}), AllOf(HasSubstr(id), HasSubstr("bridle kill")));
}

TEST(AnyNode, DrainsAnother) {
  const Lab lab;
  EXPECT_THAT(refusal(lab.bridle({"drain", "--node", "node2"}, lab.on("node1", kOwner))),
              HasSubstr("operator"));
  lab.must({"drain", "--node", "node2"});
  ASSERT_TRUE(lab.node_comes_to("node2", "draining"));
  const std::string id = lab.submit({"--nodes", "2", "--", "true"});
  EXPECT_TRUE(lab.explains(id, "drain"));
  lab.must({"undrain", "--node", "node2"});
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
}

}  // namespace
}  // namespace bridle::test
