#include <gmock/gmock.h>

#include <csignal>

#include "tests/host/library_fixture.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;

TEST(Library, ReportsTheLimitsAndUsageOfTheCallersJob) {
  Agent agent;
  // The job is known from the cgroup, whatever the environment says.
  Caller caller(agent,
                join(in_job({"--cpu-time", "1h", "--wall-time", "2h", "--mem", "512M", "--pids", "50"}),
                     {"env", "BRIDLE_JOB_ID=77"}),
                User{kOwner});
  caller.ask("spin", 0.2);
  caller.ask("touch", 32);
  const auto files = caller.open_files();
  const Json status = caller.ask("status");
  const Json record = agent.last_record();
  EXPECT_EQ(status["id"], record["id"]);
  EXPECT_EQ(status["cpu_seconds_limit"], 3600);
  EXPECT_EQ(status["wall_seconds_limit"], 7200);
  EXPECT_EQ(status["memory_bytes_limit"], 512 * kMiB);
  EXPECT_EQ(status["pids_limit"], 50);
  EXPECT_EQ(status["stop_at"], "infinite");
  const double used = status["cpu_seconds"];
  EXPECT_THAT(used, AllOf(Ge(0.19), Le(record["cpu_seconds"].get<double>() + 0.001)));
  EXPECT_NEAR(status["cpu_seconds_left"], 3600 - used, 0.1 * slowness());
  EXPECT_EQ(status["seconds_left"], status["cpu_seconds_left"]);
  EXPECT_THAT(status["memory_bytes"].get<int>(), AllOf(Ge(30 * kMiB), Le(128 * kMiB)));
  EXPECT_GE(status["peak_memory_bytes"], 30 * kMiB);

  const Json resources = caller.ask("pcsgetresource");
  EXPECT_EQ(resources["maxtime"], 3600);
  EXPECT_THAT(resources["total"].get<int>() + resources["avail"].get<int>(), AllOf(Ge(3599), Le(3600)));
  EXPECT_EQ(resources["stoptime"], 0);
  EXPECT_EQ(caller.open_files(), files);
}

TEST(Library, AgreesWithTheRecordAfterASuspensionLongerThanTheWallLimit) {
  Agent agent;
  Caller caller(agent, in_job({"--wall-time", "1h"}));
  const std::string id = caller.job();
  must_do(agent, {"suspend", id});
  const double spent = agent.record(id)["wall_seconds"];
  const int limit = static_cast<int>(spent) + (in_vm() ? 8 : 2);
  must_do(agent, {"set", id, "--wall-time", fmt::format("{}s", limit)});
  ASSERT_TRUE(eventually([&] { return agent.record(id)["suspended_seconds"] > limit; }));
  caller.begin("status");
  must_do(agent, {"resume", id});

  const Json status = caller.finish();
  const double ran = status["wall_seconds"];
  EXPECT_THAT(ran, AllOf(Ge(spent - 0.001), Le(limit)));
  EXPECT_NEAR(status["seconds_left"], limit - ran, 0.05 * slowness());
  const Json record = agent.await_end(id);
  EXPECT_EQ(record["reason"], "wall-time");
  EXPECT_GE(record["wall_seconds"], limit);
  EXPECT_GT(status["suspended_seconds"], limit);
  EXPECT_NEAR(record["suspended_seconds"], status["suspended_seconds"], 0.002);
}

TEST(Library, SignalsOnlyTheProgramThatRegisteredUnderAScript) {
  Agent agent;
  const std::string script = R"(payload mark sibling hold & "$0"; kill $!; wait $!; echo "sibling $?")";
  Caller caller(agent, join(in_job({"--wall-time", "1h"}), {"sh", "-c", script}), User{kOwner});
  agent.await_pid("sibling");
  caller.ask("catch", SIGUSR1);
  ASSERT_EQ(caller.ask("lrmsig_register", SIGUSR1, 600), success());
  EXPECT_EQ(caller.caught(SIGUSR1), 0);
  must_do(agent, {"set", caller.job(), "--wall-time", "10m"});
  EXPECT_TRUE(caller.catches(SIGUSR1));
  EXPECT_THAT(caller.ask("look")["avail_in_handler"].get<int>(), AllOf(Ge(400), Le(599)));

  // SIGUSR1 would have been fatal to the shell and to its other child.
  caller.process().close_input();
  const Outcome outcome = caller.process().wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("sibling 143"));
}

TEST(Library, WarnsThroughADescriptorWhereARuntimeHasTakenTheSignal) {
  Agent agent;
  Caller caller(agent, in_job({"--wall-time", "1h"}), User{kOwner});
  caller.ask("count", SIGUSR1);
  const double lead = caller.ask("time_left")["seconds"].get<double>() - 0.4;
  const int descriptor = caller.result("warn_descriptor", lead);
  EXPECT_EQ(caller.cause_on(descriptor), "time");
  EXPECT_LE(caller.ask("time_left")["seconds"], lead);
  EXPECT_EQ(caller.ask("poll", descriptor)["events"], 0);
  EXPECT_EQ(caller.ask("read_cause", descriptor)["cause"], "none");
  EXPECT_EQ(caller.caught(SIGUSR1), 0);
}

TEST(Library, WarnsOfCpuTimeAndOfMemory) {
  Agent agent;
  Caller caller(agent, in_job({"--cpu-time", "1h", "--mem", "400M"}));
  caller.ask("count", SIGUSR2);
  const double lead = caller.ask("time_left")["seconds"].get<double>() - (in_vm() ? 2 : 0.3);
  ASSERT_EQ(caller.result("warn_signal", SIGUSR2, lead), 0);
  const int descriptor = caller.result("warn_descriptor", -1, 15);
  EXPECT_EQ(caller.ask("warning_due", lead, 15)["cause"], "none");
  EXPECT_EQ(caller.caught(SIGUSR2), 0);

  caller.ask("spin", in_vm() ? 2.1 : 0.35);
  EXPECT_TRUE(caller.catches(SIGUSR2));
  EXPECT_EQ(caller.ask("warning_due", lead, 15)["cause"], "time");
  EXPECT_EQ(caller.ask("poll", descriptor)["events"], 0);

  caller.ask("touch", 64);
  EXPECT_EQ(caller.cause_on(descriptor), "memory");
  EXPECT_EQ(caller.ask("warning_due", -1, 15)["cause"], "memory");
}

TEST(Library, WarnsOfADrain) {
  Agent agent;
  Caller caller(agent, in_job());
  const int descriptor = caller.result("warn_descriptor", 600);
  ASSERT_EQ(caller.ask("pcswarn", SIGUSR1, 60), success());
  const time_t before = time(nullptr);
  must_do(agent, {"drain", "--in", "1h"});

  // LCRM's signal comes with the announcement, and Bridle's own warnings at their lead.
  ASSERT_TRUE(eventually([&] { return caller.ask("look")["stoptime"] != 0; }));
  const Json seen = caller.ask("look");
  EXPECT_THAT(seen["stoptime"].get<time_t>(), AllOf(Ge(before + 3600), Le(time(nullptr) + 3601)));
  EXPECT_EQ(seen["warn"], 0);
  EXPECT_EQ(caller.ask("lrmgetresource")["stoptime"], seen["stoptime"]);
  EXPECT_EQ(caller.ask("poll", descriptor)["events"], 0);
  caller.ask("count", SIGUSR2);
  ASSERT_EQ(caller.ask("lrmsig_register", SIGUSR2, 1), success());
  EXPECT_TRUE(caller.catches(SIGUSR2));

  must_do(agent, {"drain", "--in", "9m"});
  EXPECT_EQ(caller.cause_on(descriptor), "drain");
  EXPECT_EQ(caller.ask("warning_due", 600)["cause"], "drain");
  must_do(agent, {"undrain"});
  EXPECT_EQ(caller.ask("lrmgetresource")["stoptime"], 0);
  EXPECT_EQ(caller.ask("time_left")["seconds"], "infinite");
}

TEST(Library, WarnsOfAPreemptionWhileTheJobStillRuns) {
  Agent agent({.settings = "[node]\ncpus = 1\nwhen_full = \"wait\"\n[preemption]\nnotice = \"10m\"\n"});
  Caller caller(agent, in_job({"--class", "standby"}));
  const int descriptor = caller.result("warn_descriptor", 300);
  const std::string arrival = agent.detach({"--", "true"});
  EXPECT_EQ(caller.cause_on(descriptor), "preemption");
  EXPECT_EQ(caller.ask("warning_due", 300)["cause"], "preemption");
  EXPECT_THAT(caller.ask("time_left")["seconds"].get<double>(), AllOf(Ge(200), Le(300)));
  EXPECT_EQ(agent.record(arrival)["state"], "queued");
  caller.process().close_input();
  EXPECT_EQ(agent.await_end(arrival)["exit_code"], 0);
}

TEST(Library, ALaterRequestReplacesOrCancelsAnEarlierOne) {
  Agent agent;
  Caller caller(agent, in_job({"--wall-time", "1h"}));
  const std::string id = caller.job();
  const int replaced = caller.result("warn_descriptor", 1200);
  const int kept = caller.result("warn_descriptor", 1200);
  ASSERT_EQ(caller.result("warn_signal", SIGUSR1, 1200), 0);
  ASSERT_EQ(caller.result("cancel_signal"), 0);
  must_do(agent, {"set", id, "--wall-time", "20m"});
  EXPECT_EQ(caller.cause_on(kept), "time");

  const int cancelled = caller.result("warn_descriptor", 600);
  ASSERT_EQ(caller.result("cancel_descriptor"), 0);
  caller.ask("count", SIGUSR2);
  ASSERT_EQ(caller.result("warn_signal", SIGUSR1, 600), 0);
  ASSERT_EQ(caller.result("warn_signal", SIGUSR2, 600), 0);
  must_do(agent, {"set", id, "--wall-time", "10m"});
  EXPECT_TRUE(caller.catches(SIGUSR2));
  EXPECT_EQ(warned(agent, id, 2).size(), 2);
  EXPECT_EQ(caller.ask("poll", replaced)["events"], 0);
  EXPECT_EQ(caller.ask("poll", cancelled)["events"], 0);
}

TEST(Library, RegistrationsOutliveTheAgent) {
  Agent agent;
  Caller caller(agent, in_job({"--wall-time", "1h"}), User{kOwner});
  const std::string id = caller.job();
  caller.ask("count", SIGUSR2);
  ASSERT_EQ(caller.ask("lrmwarn", SIGUSR1, 600), success());
  ASSERT_EQ(caller.result("warn_signal", SIGUSR2, 600), 0);
  const int descriptor = caller.result("warn_descriptor", 600);
  agent.crash();
  EXPECT_EQ(caller.ask("poll", descriptor)["events"], 0);
  EXPECT_EQ(caller.result("time_left"), -ECONNREFUSED);

  agent.start();
  agent.restart();
  must_do(agent, {"set", id, "--wall-time", "10m"});
  EXPECT_EQ(caller.cause_on(descriptor), "time");
  EXPECT_TRUE(caller.catches(SIGUSR2));
  EXPECT_TRUE(eventually([&] { return caller.ask("look")["warn"] == 1; }));
}

TEST(Library, ANestedJobIsWarnedOfItsOuterJobsLimit) {
  Agent agent;
  Caller caller(agent, join(in_job({"--wall-time", "1h"}), in_job({"--cpu-time", "2h"})));
  const Json status = caller.ask("status");
  const Json outer = agent.record(status["id"])["parent"];
  ASSERT_TRUE(outer.is_string());
  EXPECT_THAT(status["seconds_left"].get<double>(), AllOf(Ge(3400), Le(3600)));
  const int descriptor = caller.result("warn_descriptor", 600);
  must_do(agent, {"set", outer, "--wall-time", "10m"});
  EXPECT_EQ(caller.cause_on(descriptor), "time");
  EXPECT_LE(caller.ask("lrmgettime")["avail"], 600);
}

TEST(Library, IsSafeInHandlersAndThreads) {
  Agent agent;
  Caller caller(agent, in_job({"--wall-time", "1h"}), User{kOwner});
  caller.ask("catch", SIGUSR1);
  ASSERT_EQ(caller.ask("lrmwarn", SIGUSR2, 3600), success());
  ASSERT_EQ(caller.result("warn_signal", SIGUSR1, 3600), 0);
  EXPECT_EQ(caller.cause_on(caller.result("warn_descriptor", 3600)), "time");
  EXPECT_TRUE(caller.catches(SIGUSR1));
  EXPECT_TRUE(eventually([&] { return caller.ask("look")["warn"] == 1; }));
  EXPECT_EQ(caller.ask("look")["heap"], 0) << "something called malloc";
  EXPECT_EQ(caller.ask("storm", in_vm() ? 10 : 60)["failures"], 0);
}

}  // namespace
}  // namespace bridle::test
