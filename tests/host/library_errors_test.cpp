#include <gmock/gmock.h>

#include <csignal>

#include "common/util/files.h"
#include "tests/host/library_fixture.h"

namespace bridle::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

// Each call fails so, and leaves no descriptor behind.
void expect_failure(Caller& caller, int code, int lrm_status) {
  const auto files = caller.open_files();
  for (const char* verb : {"time_left", "status", "warn_signal 10 1", "warn_descriptor 1", "warning_due 1",
                           "cancel_signal", "cancel_descriptor"}) {
    EXPECT_EQ(caller.result(verb), -code) << verb;
  }
  for (const std::string family : {"lrm", "pcs"}) {
    for (const std::string call : {"getresource", "sig_register", "warn", "gettime"}) {
      const Json answer = caller.ask(family + call, SIGUSR1, 60);
      EXPECT_EQ(answer["result"], call == "gettime" ? 0 : -1) << family << call;
      EXPECT_EQ(answer["status"], lrm_status) << family << call;
    }
  }
  EXPECT_EQ(caller.open_files(), files);
}

TEST(Library, ServesProgramsBuiltWithAnOlderOrNewerHeaderOnAHostOfManyCores) {
  FakeAgent agent;
  Caller caller(agent);
  StatusReply job{.id = {"9"}};
  job.limits.io_rate = Bytes{5};
  job.limits.cores.resize(4096, 1000);
  for (const auto& [growth, last, later] : {std::tuple(-8, -99, -99), {0, 5, -99}, {8, 5, -1}}) {
    caller.begin("status", growth);
    agent.answer(job);
    const Json status = caller.finish();
    EXPECT_EQ(status["id"], "9");
    EXPECT_EQ(status["io_rate_bytes_limit"], last);
    EXPECT_EQ(status["later"], later);
  }
  EXPECT_EQ(caller.ask("look")["heap"], 0);
}

TEST(LibraryErrors, BadArgumentsNeverReachTheAgent) {
  FakeAgent agent;
  Caller caller(agent);
  for (const int signal : {SIGKILL, SIGSTOP, 0, -1, 32, SIGRTMAX + 1}) {
    for (const char* verb : {"lrmsig_register", "pcssig_register", "lrmwarn", "pcswarn"}) {
      EXPECT_EQ(caller.ask(verb, signal, 60), failure(5001)) << verb << signal;
    }
    EXPECT_EQ(caller.result("warn_signal", signal, 60), -EINVAL) << signal;
  }
  EXPECT_EQ(caller.ask("lrmsig_register", SIGUSR1, -1), failure(5001));
  EXPECT_EQ(caller.ask("lrmwarn", SIGUSR1, -1), failure(5001));
  EXPECT_EQ(caller.ask("lrmnull"),
            Json::parse(R"({"getresource":-1, "gettime":0, "warn":-1, "status":5001})"));
  for (const char* condition : {"-1 0", "-5 50", "nan 50", "1 101", "1 -1"}) {
    for (const char* verb : {"warn_signal 10", "warn_descriptor", "warning_due"}) {
      EXPECT_EQ(caller.result(verb, condition), -EINVAL) << verb << ' ' << condition;
    }
  }
  EXPECT_EQ(caller.result("read_cause", -1), -EBADF);
  EXPECT_FALSE(agent.is_called());

  // A call that failed has left the signal as it was.
  caller.process().signal(SIGUSR1);
  EXPECT_EQ(caller.process().wait().signal, SIGUSR1);
}

TEST(LibraryErrors, OutsideAJobOrWithoutAnAgent) {
  Agent agent;
  Caller caller(agent, {"env", "BRIDLE_JOB_ID=" + agent.detach({"--", "payload", "hold"})});
  expect_failure(caller, ESRCH, 5018);
  EXPECT_THAT(caller.ask("time_left")["error"].get<std::string>(), HasSubstr("not in a Bridle job"));
  agent.crash();
  expect_failure(caller, ECONNREFUSED, 5031);

  Caller no_socket(agent, {"env", "BRIDLE_SOCKET=" + agent.path("agent.sock")});
  expect_failure(no_socket, ECONNREFUSED, 5031);
  Caller no_folder(agent, {"env", "BRIDLE_SOCKET=" + agent.path("missing/agent.sock")});
  expect_failure(no_folder, ECONNREFUSED, 5050);
  Caller too_long(agent, {"env", "BRIDLE_SOCKET=" + agent.path(std::string(200, 'x'))});
  expect_failure(too_long, ENAMETOOLONG, 5031);

  const FakeAgent closed;
  std::filesystem::permissions(closed.socket(), std::filesystem::perms{0600});
  Caller unserved(closed, {}, User{kOwner});
  expect_failure(unserved, EACCES, 5063);
}

// They wait side by side, since each takes the library's three seconds.
TEST(LibraryErrors, GivesUpOnAStoppedAgentOrAFullBacklogButNotForBeingFrozen) {
  FakeAgent slow;
  Caller frozen(slow);
  frozen.begin("time_left");
  const Fd connection = slow.take_request();
  frozen.process().signal(SIGSTOP);

  FakeAgent full(0);
  Caller ahead(full);
  Caller behind(full);
  ahead.begin("time_left");
  ASSERT_TRUE(eventually([&] { return full.is_called(); }));
  behind.begin("lrmsig_register", SIGUSR1, 60);

  Agent agent;
  Caller interrupted(agent, in_job({"--wall-time", "1h"}));
  const std::string id = interrupted.job();
  interrupted.ask("tick", 1000 * slowness());
  kill(agent.pid(), SIGSTOP);
  interrupted.begin("lrmwarn", SIGUSR1, 3600);
  const Json gave_up = interrupted.finish();
  kill(agent.pid(), SIGCONT);
  EXPECT_EQ(gave_up, failure(5036));
  EXPECT_EQ(ahead.finish()["result"], -ETIMEDOUT);
  EXPECT_EQ(behind.finish(), failure(5011));

  // The agent may act on the request late.
  kill(interrupted.pid(), SIGUSR1);
  EXPECT_EQ(interrupted.job(), id);

  frozen.process().signal(SIGCONT);
  usleep(200'000);  // for it to give up, if it were going to
  checked(send_frame(connection.get(), encode(Reply(StatusReply{.id = {"1"}, .time_left = 7s}))));
  EXPECT_EQ(frozen.finish()["seconds"], 7);
}

TEST(LibraryErrors, RetriesWhatMayPassAndReportsABrokenAgent) {
  FakeAgent agent;
  Caller caller(agent);
  caller.begin("lrmsig_register", SIGUSR1, 60);
  agent.answer(Refusal{.message = "starting", .retry = true});
  agent.answer(Refusal{.message = "slow down", .busy = true});
  std::ignore = agent.take_request();
  agent.answer(Done{});
  EXPECT_EQ(caller.finish(), success());

  for (const std::string& bytes :
       {framed("\xff\xff"), framed(encode(Reply(Done{}))), std::string(4, '\xff')}) {
    caller.begin("lrmgettime");
    checked(write_all(agent.take_request().get(), bytes));
    EXPECT_EQ(caller.finish()["status"], 5037);
  }
  caller.begin("lrmgettime");
  checked(write_all(agent.take_request().get(), framed("cut short").substr(0, 6)));
  std::ignore = agent.take_request();
  EXPECT_EQ(caller.finish()["status"], 5037);

  // From here the agent hangs up before the request is sent, which would raise SIGPIPE.
  caller.ask("send_late");
  caller.begin("lrmgettime");
  std::ignore = agent.accept();
  std::ignore = agent.accept();
  EXPECT_EQ(caller.finish()["status"], 5035);
  caller.begin("lrmgettime");
  checked(send_frame(agent.accept().get(), encode(Reply(Refusal{.message = "not you", .code = EPERM}))));
  EXPECT_EQ(caller.finish()["status"], 5063);
}

}  // namespace
}  // namespace bridle::test
