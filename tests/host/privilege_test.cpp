// The agent is root, and must lend none of that to those for whom it starts jobs and writes files.

#include <fmt/format.h>
#include <linux/keyctl.h>
#include <sys/syscall.h>

#include "tests/host/callers.h"
#include "tests/support/checked.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Privilege : public testing::Test {
 protected:
  void SetUp() override {
    agent_.write("roots", "root's own", 0600);
    output_of(agent_.shell("mkdir -m 755 closed; ln -s roots link; chown -h 61001 link"));
  }
  void TearDown() override {
    EXPECT_EQ(agent_.read("roots"), "root's own");
    EXPECT_TRUE(std::filesystem::is_empty(agent_.path("closed")));
  }

  const RunOptions owner_ = by_user(kOwner);
  Agent agent_;
};

TEST_F(Privilege, AJobsFilesAreOpenedAsItsOwner) {
  for (const Args& run : std::vector<Args>{{"run"}, {"run", "--detach"}}) {
    for (const char* option : {"--output", "--error", "--report"}) {
      for (const char* file : {"link", "closed/new"}) {
        EXPECT_THAT(agent_.bridle(join(run, {option, file, "echo"}), owner_),
                    IsRefusedFor("Permission denied"))
            << run.back() << " " << option << " " << file;
      }
    }
    EXPECT_THAT(agent_.bridle(join(run, {"--input", "roots", "cat"}), owner_),
                IsRefusedFor("Permission denied"));
    EXPECT_THAT(agent_.bridle(join(run, {"--chdir", agent_.state(), "ls"}), owner_),
                IsRefusedFor("Permission denied"));
  }
  EXPECT_EQ(agent_.json({"ls", "--all"}).size(), 0);
}

TEST_F(Privilege, FilesThatAreSwappedForLinksAreStillWrittenAsTheOwner) {
  const std::string swap = "ln -sf roots out; ln -sf closed/new report; exec payload spin 60";
  const Json job = agent_.await_end(
      agent_.detach({"--cpu-time", "1s", "--output", "out", "--report", "report", "sh", "-c", swap}, owner_));
  const auto notices = events_with_rule(job, "report");
  ASSERT_EQ(notices.size(), 1) << job;
  EXPECT_THAT(notices[0]["message"].get<std::string>(), HasSubstr("Permission denied"));
}

TEST_F(Privilege, AnAdoptedJobsReportIsWrittenAsItsCaller) {
  const Process process = agent_.background({"payload", "mark", "ready", "await", "go"}, owner_);
  const std::string pid = std::to_string(agent_.await_pid("ready"));
  const std::string id = output_of(agent_.bridle({"adopt", pid, "--report", "roots"}, owner_));
  agent_.write("go", "");
  EXPECT_EQ(events_with_rule(agent_.await_end(id), "report").size(), 1);
}

TEST_F(Privilege, ADetachedJobHasItsCallersCredentialsAndNoMore) {
  agent_.write("describe", R"(grep -E '^(Uid|Gid|Groups|Umask|Cap...):' /proc/self/status
    nice; ulimit -Hn; ls /proc/self/fd)");
  const Outcome outcome = agent_.shell(R"(umask 027; ulimit -n 200; renice -n 7 $$ >/dev/null
    sh describe; bridle wait $(bridle run --detach --output described sh describe))",
                                       by_user(kOwner, {61500}));
  EXPECT_THAT(output_of(outcome), HasSubstr("61500"));
  EXPECT_EQ(agent_.read("described"), outcome.out);

  EXPECT_THAT(agent_.shell("ulimit -n 200; bridle run --detach --rlimit nofile=201:201 true", owner_),
              IsRefusedFor("nofile"));
}

TEST_F(Privilege, AJobCanReadItsLimitsButNotLoosenThem) {
  const std::string script = "bridle set $BRIDLE_JOB_ID --pids 99";
  EXPECT_THAT(agent_.bridle({"run", "--pids", "20", "sh", "-c", script}, owner_),
              IsRefusedFor("from outside the job"));

  const std::string id = agent_.detach({"--pids", "20", "payload", "hold"}, owner_);
  int readable = 0;
  for (const std::string& cgroup : agent_.cgroups()) {
    if (cgroup.ends_with("/job-" + id)) {
      EXPECT_EQ(output_of(agent_.run({"find", std::filesystem::path(cgroup).parent_path(), "-writable",
                                      "-not", "-name", "cgroup.event_control"},
                                     owner_)),
                "");
      readable += agent_.run({"cat", cgroup + "/pids.max"}, owner_).out == "20\n" ? 1 : 0;
    }
  }
  EXPECT_EQ(readable, 1);
}

TEST_F(Privilege, AConfinedCallerIsRefusedADetachedJob) {
  const Args confined = {"setpriv", "--no-new-privs", "bridle", "run"};
  EXPECT_THAT(agent_.run(join(confined, {"--detach", "true"}), owner_), IsRefusedFor("no_new_privs"));
  EXPECT_THAT(output_of(agent_.run(join(confined, {"grep", "NoNewPrivs", "/proc/self/status"}), owner_)),
              testing::EndsWith("1"));
}

// An agent that was started from root's login has that login's keyring.
TEST_F(Privilege, ADetachedJobHasNoneOfTheAgentsKeys) {
  if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) < 0) {
    GTEST_SKIP() << "this kernel has no keyrings";
  }
  checked(static_cast<int>(syscall(SYS_add_key, "user", "roots-key", "x", 1, KEY_SPEC_SESSION_KEYRING)),
          "add_key");
  ASSERT_THAT(output_of(agent_.run({"cat", "/proc/keys"}, owner_)), HasSubstr("roots-key"));
  agent_.restart();
  syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr);

  EXPECT_EQ(agent_.await_end(agent_.detach({"--output", "keys", "cat", "/proc/keys"}, owner_))["exit_code"],
            0);
  EXPECT_THAT(agent_.read("keys"), Not(HasSubstr("roots-key")));
}

}  // namespace
}  // namespace bridle::test
