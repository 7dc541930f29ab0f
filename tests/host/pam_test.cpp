// pam_bridle, in a PAM stack of the test's own. tests/vm/logins_test.cpp has it under sshd.
#include "tests/host/guard_fixture.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

constexpr uid_t kNobody = 65534;

class Pam : public testing::Test {
 protected:
  void SetUp() override {
    const std::string module =
        fmt::format("required {} socket={} state_dir={}\n",
                    (build_directory() / "lib/pam_bridle.so").string(), agent_.socket(), agent_.state());
    agent_.write("login", "account " + module + "session " + module);
  }

  [[nodiscard]] Args login(const std::string& script, const std::string& user = "nobody") const {
    return {build_directory() / "tests/bin/pam_login", agent_.path(), user, script};
  }

  Agent agent_;
};

TEST_F(Pam, RefusesAUserWithNoJobThatCouldTakeTheLogin) {
  idle_job(agent_, {}, by_user(kStranger));
  EXPECT_THAT(agent_.run(login("true")), IsRefusedFor("you have no job running on"));
  const std::string id = idle_job(agent_, {}, by_user(kNobody));
  must_do(agent_, {"suspend", id});
  EXPECT_THAT(agent_.run(login("true")), IsRefusedFor("your job " + id));
  EXPECT_THAT(agent_.run(login("true"), by_user(kNobody)), IsRefusedFor("only root"));
}

TEST_F(Pam, PutsTheLoginInTheNewestJobUnderItsLimits) {
  const std::string older = idle_job(agent_, {}, by_user(kNobody));
  const std::string newer = idle_job(agent_, {"--pids", "8"}, by_user(kNobody));
  EXPECT_EQ(output_of(agent_.run(login("echo $BRIDLE_JOB_ID"))), newer);
  EXPECT_THAT(agent_.run(login("exec payload storm 20")).out, testing::ContainsRegex("forked [1-5]\n"));
  must_do(agent_, {"kill", newer});
  EXPECT_EQ(output_of(agent_.run(login("echo $BRIDLE_JOB_ID"))), older);
}

TEST_F(Pam, WhatALoginLeavesRunsUntilItsJobEnds) {
  const std::string id = agent_.detach({"payload", "await", "go"}, by_user(kNobody));
  output_of(agent_.run(login("payload daemon mark brief await leave")));
  output_of(agent_.run(login("payload daemon mark left hold")));
  Process open = agent_.background(login("payload mark shell hold"));
  agent_.await_pid("shell");
  agent_.restart();
  EXPECT_TRUE(is_alive(agent_.await_pid("brief")));
  agent_.write("leave", "");
  EXPECT_TRUE(eventually([&] { return agent_.json({"ls"}).size() == 3; }));
  EXPECT_TRUE(is_alive(agent_.await_pid("left")));

  agent_.write("go", "");
  EXPECT_EQ(agent_.await_end(id)["exit_code"], 0);
  EXPECT_NE(open.wait().status, 0);
  EXPECT_FALSE(is_alive(agent_.await_pid("left")) || is_alive(agent_.await_pid("shell")));
}

TEST_F(Pam, WithTheAgentDownLetsInOnlyRootAndOperators) {
  idle_job(agent_, {}, by_user(kNobody));
  agent_.reload("[access]\noperators = ['@daemon', 'sys']\n");
  agent_.crash();
  for (const char* user : {"root", "daemon", "sys"}) {
    EXPECT_EQ(output_of(agent_.run(login("id -un", user))), user);
  }
  EXPECT_THAT(agent_.run(login("true")), IsRefusedFor("agent does not answer"));
}

}  // namespace
}  // namespace bridle::test
