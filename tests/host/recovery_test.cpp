#include <fmt/format.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "common/proto/framing.h"
#include "common/util/files.h"
#include "tests/host/callers.h"
#include "tests/host/troubles.h"
#include "tests/support/checked.h"
#include "tests/support/leftovers.h"

namespace bridle::test {
namespace {

Outcome run_another_agent(const Agent& agent, const std::string& state, const std::string& socket) {
  return agent.run({"bridled", "--config", agent.config(), "--state-dir", state, "--socket", socket});
}

TEST(Recovery, KeepsDeadlinesAndWhatHappenedMeanwhile) {
  Agent agent;
  const RunOptions owner = by_user(kOwner);
  const std::string timed = agent.detach({"--wall-time", "10s", "payload", "hold"}, owner);
  const std::string exits =
      agent.detach({"payload", "mark", "exits", "await", "go", "spin", "0.2", "exit", "7"}, owner);
  const std::string hog =
      agent.detach({"--mem", "32M", "payload", "mark", "hog", "await", "go", "touch", "99"}, owner);
  const std::string overdue = agent.detach(
      {"--cpu-time", "2s", "payload", "await", "go", "spin", "2.1", "mark", "overdue", "hold"}, owner);
  ASSERT_TRUE(eventually([&] { return agent.record(timed)["wall_seconds"] >= 6; }));

  agent.crash();
  agent.write("go", "");
  ASSERT_TRUE(
      eventually([&] { return !is_alive(agent.await_pid("exits")) && !is_alive(agent.await_pid("hog")); }));
  agent.await_pid("overdue");
  agent.start();
  const double wall_at_return = agent.record(timed)["wall_seconds"];

  const Json exited = agent.await_end(exits);
  EXPECT_EQ(exited["reason"], "exited");
  EXPECT_EQ(exited["exit_code"], 7);
  EXPECT_GE(exited["cpu_seconds"], 0.2);
  EXPECT_EQ(agent.await_end(hog)["reason"], "memory");
  EXPECT_EQ(agent.await_end(overdue)["reason"], "cpu-time");
  const Json ended = agent.await_end(timed);
  EXPECT_EQ(ended["reason"], "wall-time");
  EXPECT_GE(ended["wall_seconds"], 10);
  // A clock that began again at the restart would allow ten seconds more.
  EXPECT_LT(ended["wall_seconds"], std::max(wall_at_return, 10.0) + 4);
}

// A process is moved into a job's cgroups of v1 one by one, and last into its leaf on v2.
constexpr const char* kDieBeforeTheLastMove = R"(
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int openat(int directory, const char* path, int flags, unsigned mode) {
  if (strstr(path, "/main/cgroup.procs") && unlink("work/doomed") == 0) kill(getpid(), SIGKILL);
  return syscall(SYS_openat, directory, path, flags, mode);
}
)";

TEST_F(OutsideTheVm, AProcessThatACrashLeftHalfwayIntoAJobGoesBackAndRunsOnce) {
  Agent agent({.start = false});
  agent.preload(kDieBeforeTheLastMove);
  agent.start();
  agent.write("doomed", "");
  Process run = agent.background({"bridle", "run", "sh", "-c", "echo ran; exit 7"});
  ASSERT_TRUE(eventually([&] { return !is_alive(agent.pid()); }));
  run.signal(SIGSTOP);
  agent.crash();
  agent.start();
  EXPECT_TRUE(eventually([&] { return agent.json({"ls"}).empty(); }));
  run.signal(SIGCONT);
  const Outcome outcome = run.wait();
  EXPECT_EQ(outcome.status, 7) << outcome;
  EXPECT_EQ(outcome.out, "ran\n");
}

TEST(Recovery, EndsTheRunningJobsOfAnEarlierBootAndStartsTheQueuedOnes) {
  Agent agent({.settings = "[node]\ncpus = 1\nwhen_full = \"wait\"\n"});
  const RunOptions owner = by_user(kOwner);
  const std::string finished = agent.detach({"payload", "exit", "3"}, owner);
  const Json before = agent.await_end(finished);
  const std::string running = agent.detach({"--report", "report", "payload", "hold"}, owner);
  const std::string queued = agent.detach({"payload", "mark", "started"}, owner);

  cut_power(agent);
  const Json lost = agent.await_end(running);
  EXPECT_EQ(lost["reason"], "node-failure");
  EXPECT_EQ(events_with_rule(lost, "reboot").size(), 1);
  EXPECT_TRUE(lost["exit_code"].is_null() && lost["cpu_seconds"].is_null()) << lost;
  EXPECT_EQ(Json::parse(agent.read("report"))["reason"], "node-failure");
  EXPECT_EQ(agent.await_end(queued)["exit_code"], 0);
  EXPECT_TRUE(agent.exists("started"));
  EXPECT_EQ(agent.record(finished), before);
  EXPECT_EQ(agent.bridle({"run", "--cpu-time", "100ms", "payload", "spin", "60"}, owner).status, 124);
}

TEST(Recovery, OneAgentHasTheStateAndOneTheSocket) {
  const Agent agent;
  EXPECT_THAT(run_another_agent(agent, agent.state(), agent.path("other.sock")),
              IsRefusedFor("holds the lock"));
  EXPECT_THAT(run_another_agent(agent, agent.path("other"), agent.socket()), IsRefusedFor("is listening"));
  EXPECT_EQ(agent.bridle({"run", "true"}).status, 0);
}

// As a child does that the agent forked at the moment of its crash.
TEST(Recovery, TakesOverASocketThatADeadAgentsChildHolds) {
  Agent agent({.start = false});
  const Fd held(checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  const sockaddr_un address = checked(socket_address(agent.socket()));
  checked(bind(held.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), "bind");
  const pid_t listener = checked(fork(), "fork");
  if (listener == 0) {
    _exit(listen(held.get(), SOMAXCONN));
  }
  checked(waitpid(listener, nullptr, 0), "waitpid");

  Process successor = agent.background(
      {"bridled", "--config", agent.config(), "--state-dir", agent.state(), "--socket", agent.socket()});
  successor.await_output("listening on " + agent.socket() + ", with");
  successor.signal(SIGTERM);
  EXPECT_EQ(successor.wait().status, 0);
}

TEST(Recovery, LeavesTheStateOfANewerVersionAlone) {
  Agent agent;
  const std::string id = agent.detach({"payload", "hold"});
  EXPECT_EQ(agent.stop(), 0);
  const auto in_store = [&](const std::string& sql) {
    return output_of(agent.run({"sqlite3", agent.state() + "/jobs.db", sql}));
  };
  const std::string format = in_store("PRAGMA user_version");
  in_store("PRAGMA user_version = 999");
  EXPECT_THAT(run_another_agent(agent, agent.state(), agent.socket()), IsRefusedFor("has format 999"));

  in_store("PRAGMA user_version = " + format);
  agent.start();
  EXPECT_EQ(agent.record(id)["state"], "running");
}

TEST(Recovery, OutlastsAFullStateDisk) {
  Agent agent({.start = false});
  std::filesystem::create_directory(agent.state());
  checked(mount("none", agent.state().c_str(), "tmpfs", 0, "size=8m,mode=700"), "mount");
  agent.start();
  const RunOptions owner = by_user(kOwner);
  const std::string early = agent.detach({"payload", "await", "early", "exit", "7"}, owner);
  const std::string spinner =
      agent.detach({"--cpu-time", "2s", "payload", "await", "go", "spin", "99"}, owner);
  const std::string hog = agent.detach({"--mem", "32M", "payload", "await", "go", "touch", "99"}, owner);

  const std::string filler = agent.state() + "/filler";
  EXPECT_THAT(agent.run({"dd", "if=/dev/zero", "of=" + filler, "bs=1M", "count=9"}),
              IsRefusedFor("No space"));
  EXPECT_THAT(agent.bridle({"run", "touch", "ran"}, owner), IsRefusedFor("is full"));
  EXPECT_THAT(agent.bridle({"run", "--detach", "touch", "ran"}, owner), IsRefusedFor("is full"));
  agent.write("early", "");
  EXPECT_EQ(agent.bridle({"wait", early}).status, 7);

  agent.crash();
  agent.start();
  agent.write("go", "");
  EXPECT_EQ(agent.bridle({"wait", spinner}).status, 124);
  EXPECT_EQ(agent.bridle({"wait", hog}).status, 137);

  std::filesystem::remove(filler);
  EXPECT_TRUE(eventually([&] { return agent.log().find("can be written again") != std::string::npos; }));
  EXPECT_EQ(agent.bridle({"run", "payload", "exit", "5"}, owner).status, 5);
  agent.restart();
  EXPECT_EQ(agent.record(early)["exit_code"], 7);
  EXPECT_EQ(agent.record(spinner)["reason"], "cpu-time");
  EXPECT_EQ(agent.record(hog)["reason"], "memory");
  EXPECT_EQ(agent.json({"ls", "--all"}).size(), 4);
  EXPECT_FALSE(agent.exists("ran"));
}

}  // namespace
}  // namespace bridle::test
