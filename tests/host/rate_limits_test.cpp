// The limits that hold a job back without ending it.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "common/util/files.h"
#include "tests/host/kernel_limits.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(RateLimits, EachIsInTheKernelAndInTheRecord) {
  Agent agent;
  const int core = cores_of_this_test().back();
  const std::string id = agent.detach({"--cpus", "0.5", "--slots", "0.25", "--cores", std::to_string(core),
                                       "--mem", "64M", "--swap", "16M", "--pids", "20", "--io-rate", "64M",
                                       "--rlimit", "nofile=64:128", "payload", "hold"});
  EXPECT_EQ(kernel_cpu_quota(agent, id), 50'000);
  EXPECT_EQ(kernel_slots(agent, id), 0.25);
  EXPECT_EQ(agent.control(id, "cpuset.cpus"), std::to_string(core));
  EXPECT_EQ(kernel_memory(agent, id), 64 * kMebibyte);
  EXPECT_EQ(kernel_swap(agent, id), 16 * kMebibyte);
  EXPECT_EQ(kernel_pids(agent, id), 20);
  EXPECT_THAT(kernel_io_rules(agent, id), HasSubstr(std::to_string(64 * kMebibyte)));

  const Json limits = agent.record(id)["limits"];
  const Json expected{{"cpus", 0.5},
                      {"slots", 0.25},
                      {"cores", Json::array({core})},
                      {"memory_bytes", 64 * kMebibyte},
                      {"swap_bytes", 16 * kMebibyte},
                      {"pids", 20},
                      {"io_rate_bytes", 64 * kMebibyte},
                      {"rlimits", {{"nofile", {{"soft", 64}, {"hard", 128}}}}},
                      {"grace_seconds", 10}};
  for (const auto& limit : expected.items()) {
    EXPECT_EQ(limits.at(limit.key()), limit.value()) << limit.key();
  }
}

TEST(RateLimits, DefaultsFollowFromTheOtherOptions) {
  Agent agent;
  const std::string capped = agent.detach({"--cpus", "0.5", "--mem", "64M", "payload", "hold"});
  EXPECT_EQ(kernel_slots(agent, capped), 0.5);
  EXPECT_EQ(kernel_swap(agent, capped), 0);
  const std::string plain = agent.detach({"payload", "hold"});
  EXPECT_EQ(kernel_slots(agent, plain), 1);
  EXPECT_EQ(kernel_cpu_quota(agent, plain), -1);
  EXPECT_EQ(kernel_memory(agent, plain), -1);
}

TEST(RateLimits, CpusCapsAllThreadsTogether) {
  Agent agent;
  const Outcome outcome = agent.bridle({"run", "--cpus", "0.2", "payload", "threads", "2", "spin", "0.25"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  // The quota of the first period, and of the last, can be spent at once.
  EXPECT_GE(agent.last_record()["wall_seconds"], 0.25 / 0.2 - 0.3);
}

TEST(RateLimits, SlotsShareABusyCoreInProportion) {
  Agent agent;
  const auto spin_with = [&](const char* slots) {
    return agent.detach({"--slots", slots, "--cores", std::to_string(cores_of_this_test().back()), "payload",
                         "await", "go", "spin", "600"});
  };
  const std::string small = spin_with("0.25");
  const std::string large = spin_with("1");
  const auto used_by = [&](const std::string& id) { return agent.record(id)["cpu_seconds"].get<double>(); };
  const double small_before = used_by(small);
  const double large_before = used_by(large);
  agent.write("go", "");
  ASSERT_TRUE(eventually([&] { return used_by(large) > large_before + 1; }));
  output_of(agent.bridle({"signal", "STOP", small, large}));
  const double ratio = (used_by(large) - large_before) / (used_by(small) - small_before);
  EXPECT_GT(ratio, 2);
  EXPECT_LT(ratio, 8);
}

TEST(RateLimits, CoresCannotBeWidenedFromInside) {
  Agent agent;
  const std::string core = std::to_string(cores_of_this_test().back());
  const Args look{"--cores", core,   "taskset",           "-c",
                  "0-1023",  "grep", "Cpus_allowed_list", "/proc/self/status"};
  EXPECT_EQ(output_of(agent.bridle(join({"run"}, look))), "Cpus_allowed_list:\t" + core);
  agent.await_end(agent.detach(join({"--output", "out"}, look)));
  EXPECT_EQ(agent.read("out"), "Cpus_allowed_list:\t" + core + "\n");
}

TEST(RateLimits, AForkStormIsContainedAndNamedWhileOthersAreServed) {
  Agent agent;
  const std::string id =
      agent.detach({"--pids", "20", "--output", "out", "payload", "storm", "500", "mark", "pid", "hold"});
  agent.await_pid("pid");
  EXPECT_EQ(agent.read("out"), "forked 19\n");
  EXPECT_EQ(agent.record(id)["live_processes"].size(), 20);
  EXPECT_EQ(agent.bridle({"run", "true"}).status, 0);
  ASSERT_TRUE(eventually([&] { return !events_with_rule(agent.record(id), "pids").empty(); }));
  EXPECT_THAT(agent.bridle({"why", id}).out,
              AllOf(HasSubstr("reached its --pids limit of 20"), HasSubstr("raise --pids")));
  EXPECT_EQ(agent.json({"kill", id}).at(0)["processes"], 20);
}

TEST(RateLimits, AStormThatGoesOnForkingIsStillEnded) {
  Agent agent;
  // Each process forks twice, twelve times over, so it is bounded even with no limit.
  const std::string storm =
      "f() { (($1 < 12)) && { f $(($1 + 1)) & f $(($1 + 1)) & }; wait; sleep 60; }; f 0";
  const std::string id = agent.detach({"--pids", "30", "--grace", "0", "bash", "-c", storm});
  ASSERT_TRUE(eventually([&] { return !events_with_rule(agent.record(id), "pids").empty(); }));
  const Json processes = agent.record(id)["live_processes"];
  EXPECT_EQ(agent.json({"kill", id}).at(0)["state"], "ended");
  for (const Json& process : processes) {
    EXPECT_FALSE(is_alive(process["pid"]));
  }
}

TEST(RateLimits, AJobThatFailsAtItsPidsLimitIsToldSo) {
  Agent agent;
  const Outcome outcome = agent.bridle({"run", "--pids", "1", "payload", "brief", "1"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(agent.bridle({"why", agent.last_record()["id"]}).out, HasSubstr("--pids limit of 1"));
}

TEST(RateLimits, AJobThatFailsAtItsPidsLimitHasThatInItsOutput) {
  Agent agent;
  const auto names_the_limit = AllOf(HasSubstr("failed with exit status 1: it reached its --pids limit of 1"),
                                     HasSubstr("raise --pids"));
  EXPECT_THAT(agent.bridle({"run", "--pids", "1", "payload", "brief", "1"}).err, names_the_limit);
  agent.await_end(agent.detach({"--pids", "1", "--output", "out", "payload", "brief", "1"}));
  EXPECT_THAT(agent.read("out"), names_the_limit);

  const Args storm{"run", "--pids", "1", "payload", "storm", "1"};
  EXPECT_EQ(agent.bridle(storm).err, "");
  EXPECT_THAT(agent
                  .bridle({"run", "--pids", "1", "--wall-time", fmt::format("{}ms", 300 * slowness()),
                           "payload", "storm", "1", "hold"})
                  .err,
              AllOf(HasSubstr("was ended"), HasSubstr("--pids limit of 1")));
  EXPECT_THAT(
      agent.bridle({"run", "--pids", "8", "bridle", "run", "payload", "storm", "20", "exit", "1"}).err,
      HasSubstr("--pids limit of 8"));
}

TEST(RateLimits, IoRateSlowsWritesAndReads) {
  Agent agent;
  output_of(agent.bridle({"run", "--io-rate", "4M", "payload", "write", "data", "4"}));
  EXPECT_GE(agent.last_record()["wall_seconds"], 0.7);
  EXPECT_GE(agent.last_record()["write_bytes"], 4 * kMebibyte);
  output_of(agent.bridle({"run", "--io-rate", "4M", "payload", "read", "data"}));
  EXPECT_GE(agent.last_record()["wall_seconds"], 0.7);
  EXPECT_GE(agent.last_record()["read_bytes"], 4 * kMebibyte);
}

TEST(RateLimits, RlimitsBindEachProcessHoweverTheJobStarts) {
  Agent agent;
  const Args job{"--rlimit",
                 "nofile=64:128",
                 "--rlimit",
                 "fsize=1M",
                 "--rlimit",
                 "core=0",
                 "--output",
                 "out",
                 "sh",
                 "-c",
                 "ulimit -Sn; ulimit -Hn; exec payload write big 2"};
  for (const Args& way : {Args{"run"}, Args{"run", "--detach"}}) {
    agent.bridle(join(way, job), {.user = User{kOwner}});
    const Json record = agent.await_end(agent.last_record()["id"]);
    EXPECT_EQ(record["reason"], "signaled");
    EXPECT_EQ(record["signal"], SIGXFSZ);
    EXPECT_EQ(agent.read("out"), "64\n128\n");
    EXPECT_EQ(std::filesystem::file_size(agent.path("big")), kMebibyte);
  }
}

}  // namespace
}  // namespace bridle::test
