// Deadlines end the whole job, after its grace period.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tests/support/agent.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

// Set only once the job is ready for it, so that a slow start cannot spoil a test.
Json end_by_wall_time(const Agent& agent, const std::string& id) {
  output_of(agent.bridle({"set", id, "--wall-time", "1ms"}));
  return agent.await_end(id);
}

TEST(TimeLimits, CpuTimeIsSummedOverProcessesAndTheMessageSaysAll) {
  Agent agent;
  const Outcome outcome = agent.bridle({"run", "--name", "fit", "--cpu-time", "400ms", "payload", "fork", "4",
                                        "name", "solver", "spin", "60"});
  EXPECT_EQ(outcome.status, 124) << outcome;
  const Json job = agent.last_record();
  EXPECT_EQ(job["reason"], "cpu-time");
  EXPECT_GE(job["cpu_seconds"], 0.4);
  EXPECT_LT(job["busiest_process"]["cpu_seconds"], job["cpu_seconds"]);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("(fit) was ended: it reached its CPU-time limit of 400ms"),
                                 ContainsRegex("it used [0-9.]+m?s of CPU time"),
                                 HasSubstr("(pid " + job["busiest_process"]["pid"].dump() + ")"),
                                 HasSubstr("raise --cpu-time")));
  const Json evidence = events_with_rule(job, "cpu-time").at(0)["evidence"];
  EXPECT_EQ(evidence["limit_seconds"], 0.4);
  EXPECT_GE(evidence["used_seconds"], 0.4);
}

TEST(TimeLimits, SleepIsNotCpuTime) {
  Agent agent;
  const Outcome outcome = agent.bridle({"run", "--cpu-time", "1s", "payload", "sleep", "1.2"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.err, "");
}

TEST(TimeLimits, ADaemonIsChargedToItsJobAndEndsWithIt) {
  Agent agent;
  const std::string id = agent.detach(
      {"sh", "-c", "payload daemon name burner mark pid spin 0.2 mark burnt spin 600; exec payload hold"});
  const pid_t daemon = agent.await_pid("burnt");
  EXPECT_NE(getsid(daemon), getsid(agent.record(id)["pid"]));
  output_of(agent.bridle({"set", id, "--cpu-time", "500ms"}));
  const Json job = agent.await_end(id);
  EXPECT_EQ(job["reason"], "cpu-time");
  EXPECT_GE(job["cpu_seconds"], 0.5);
  EXPECT_EQ(job["busiest_process"]["pid"], daemon);
  EXPECT_FALSE(is_alive(daemon));
  EXPECT_THAT(agent.read("bridle-" + id + ".out"), HasSubstr(fmt::format("burner (pid {})", daemon)));
}

TEST(TimeLimits, ALeftoverThatHoldsTheOutputOpenIsEndedAndReported) {
  Agent agent;
  const Outcome outcome =
      agent.shell("set -o pipefail; bridle run --grace 1h sh -c 'sleep 600 & echo $! >pid; echo done' | cat");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "done\n");
  EXPECT_FALSE(is_alive(agent.await_pid("pid")));
  const Json job = agent.last_record();
  EXPECT_EQ(job["reason"], "exited");
  EXPECT_EQ(job["leftover_processes"], 1);
  EXPECT_THAT(events_with_rule(job, "leftovers").at(0)["message"].get<std::string>(),
              HasSubstr(fmt::format("(pid {})", agent.await_pid("pid"))));
  EXPECT_THAT(agent.bridle({"why", job["id"]}).out, HasSubstr("left 1 other behind"));
}

TEST(TimeLimits, WallTimeEndsAJobThatSleeps) {
  Agent agent;
  const Outcome outcome = agent.bridle({"run", "--wall-time", "300ms", "payload", "hold"});
  EXPECT_EQ(outcome.status, 124);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("wall-time limit of 300ms"), HasSubstr("it used "),
                                 HasSubstr("(pid "), HasSubstr("raise --wall-time")));
  const Json job = agent.last_record();
  EXPECT_EQ(job["reason"], "wall-time");
  EXPECT_EQ(job["signal"], SIGTERM);
  EXPECT_GE(job["wall_seconds"], 0.3);
}

TEST(TimeLimits, AStopTimeEndsTheJobAndOneInThePastIsRefused) {
  Agent agent;
  const Outcome outcome = agent.bridle({"run", "--stop-at", in_vm() ? "+3s" : "+1s", "payload", "hold"});
  EXPECT_EQ(outcome.status, 124) << outcome;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("reached its stop time"), HasSubstr("--stop-at")));
  const Json job = agent.last_record();
  EXPECT_EQ(job["reason"], "wall-time");
  EXPECT_GE(events_with_rule(job, "stop-at").at(0)["time"], job["limits"]["stop_at"]);

  const Outcome late = agent.bridle({"run", "--stop-at", "2001-01-01T00:00Z", "touch", "ran"});
  EXPECT_EQ(late.status, 125);
  EXPECT_THAT(late.err, HasSubstr("--stop-at"));
  EXPECT_FALSE(agent.exists("ran"));
}

TEST(TimeLimits, ExitingZeroOnSigtermIsNoSuccess) {
  Agent agent;
  const std::string id = agent.detach({"payload", "trap", "TERM", "mark", "pid", "hold"});
  agent.await_pid("pid");
  const Json job = end_by_wall_time(agent, id);
  EXPECT_EQ(job["reason"], "wall-time");
  EXPECT_EQ(job["exit_code"], 0);
  EXPECT_EQ(agent.bridle({"wait", id}).status, 124);
}

TEST(Grace, ReachesAHandlerTwoShellsDeep) {
  Agent agent;
  agent.write("outer", "sh middle; true\n");
  agent.write("middle", "sh inner; true\n");
  agent.write("inner",
              "trap 'echo $$ >caught; payload await go; echo results >saved; exit' TERM\n"
              "payload mark ready hold & wait\n");
  const std::string id = agent.detach({"--grace", "1h", "sh", "outer"});
  agent.await_pid("ready");
  const pid_t outer = agent.record(id)["pid"];
  output_of(agent.bridle({"set", id, "--wall-time", "1ms"}));
  const pid_t handler = agent.await_pid("caught");
  ASSERT_TRUE(eventually([&] { return !is_alive(outer); }));
  EXPECT_THAT(agent.bridle({"why", id}).out, HasSubstr("is being ended"));
  EXPECT_TRUE(is_alive(handler));

  agent.write("go", "");
  const Json job = agent.await_end(id);
  EXPECT_EQ(agent.read("saved"), "results\n");
  EXPECT_EQ(job["reason"], "wall-time");
  EXPECT_THAT(events_with_rule(job, "grace"), IsEmpty());
}

TEST(Grace, RunsOutAndThenSigkillComes) {
  Agent agent;
  const std::string id =
      agent.detach({"--grace", "400ms", "payload", "name", "deaf", "ignore", "TERM", "mark", "pid", "hold"});
  agent.await_pid("pid");
  const Json job = end_by_wall_time(agent, id);
  EXPECT_EQ(job["signal"], SIGKILL);
  const double used = events_with_rule(job, "wall-time").at(0)["evidence"]["used_seconds"];
  EXPECT_GE(job["wall_seconds"], used + 0.4);
  const auto kills = events_with_rule(job, "grace");
  ASSERT_THAT(kills, SizeIs(1));
  EXPECT_THAT(kills[0].dump(), AllOf(HasSubstr("deaf (pid"), HasSubstr("--grace")));
}

TEST(Grace, OfZeroSendsNoSigterm) {
  Agent agent;
  const std::string id = agent.detach({"--grace", "0", "payload", "trap", "TERM", "mark", "pid", "hold"});
  agent.await_pid("pid");
  EXPECT_EQ(end_by_wall_time(agent, id)["signal"], SIGKILL);
}

TEST(Grace, WakesAStoppedProcessToHandleSigterm) {
  Agent agent;
  const std::string id = agent.detach({"--grace", "1h", "payload", "trap", "TERM", "raise", "STOP", "hold"});
  ASSERT_TRUE(eventually([&] { return agent.record(id)["live_processes"].at(0)["state"] == "T"; }));
  EXPECT_EQ(end_by_wall_time(agent, id)["exit_code"], 0);
}

}  // namespace
}  // namespace bridle::test
