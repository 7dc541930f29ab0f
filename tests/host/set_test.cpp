// `bridle set` and `bridle signal` on live jobs.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tests/host/kernel_limits.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(Set, TightensLoosensAndLiftsEachLimitInTheKernel) {
  Agent agent;
  const std::string id = agent.detach({"payload", "hold"});
  for (const int64_t scale : {2, 1, 3}) {
    const auto times = [&](int64_t amount) { return std::to_string(amount * scale); };
    output_of(agent.bridle({"set", id, "--cpus", "0." + times(2), "--mem", times(32) + "M", "--swap",
                            times(8) + "M", "--pids", times(10), "--io-rate", times(16) + "M"}));
    EXPECT_EQ(kernel_cpu_quota(agent, id), 20'000 * scale);
    EXPECT_EQ(kernel_memory(agent, id), 32 * kMebibyte * scale);
    EXPECT_EQ(kernel_swap(agent, id), 8 * kMebibyte * scale);
    EXPECT_EQ(kernel_pids(agent, id), 10 * scale);
    EXPECT_THAT(kernel_io_rules(agent, id), HasSubstr(times(16 * kMebibyte)));
  }
  const Json job = agent.json({"set", id, "--cpus", "unlimited", "--mem", "unlimited", "--swap", "unlimited",
                               "--pids", "unlimited", "--io-rate", "unlimited", "--slots", "2"});
  EXPECT_EQ(job["limits"]["memory_bytes"], nullptr);
  EXPECT_EQ(kernel_cpu_quota(agent, id), -1);
  EXPECT_EQ(kernel_slots(agent, id), 2);
  EXPECT_EQ(kernel_memory(agent, id), -1);
  EXPECT_EQ(kernel_swap(agent, id), -1);
  EXPECT_EQ(kernel_pids(agent, id), -1);
  EXPECT_EQ(kernel_io_rules(agent, id), "");
  EXPECT_THAT(agent.bridle({"show", id}).out, HasSubstr("--mem 32M (was 64M)"));
}

TEST(Set, MovesAJobBetweenCores) {
  Agent agent;
  const std::vector<int> cores = cores_of_this_test();
  const std::string id = agent.detach({"--cores", std::to_string(cores.front()), "payload", "hold"});
  const std::string status = fmt::format("/proc/{}/status", agent.record(id)["pid"].get<pid_t>());
  output_of(agent.bridle({"set", id, "--cores", std::to_string(cores.back())}));
  EXPECT_THAT(agent.read(status), HasSubstr(fmt::format("Cpus_allowed_list:\t{}\n", cores.back())));
  const std::string both = fmt::format("{},{}", cores.front(), cores.back());
  output_of(agent.bridle({"set", id, "--cores", both}));
  const std::string expected =
      output_of(agent.run({"taskset", "-c", both, "grep", "Cpus_allowed_list", "/proc/self/status"}));
  EXPECT_THAT(agent.read(status), HasSubstr(expected + "\n"));
}

TEST(Set, ANewMemoryLimitBitesAndARaisedOneSavesTheJob) {
  Agent agent;
  const Args hog{"payload", "await", "go", "touch", "64"};
  const std::string tightened = agent.detach(hog);
  const std::string loosened = agent.detach(join({"--mem", "32M"}, hog));
  output_of(agent.bridle({"set", tightened, "--mem", "32M"}));
  output_of(agent.bridle({"set", loosened, "--mem", "128M"}));
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(tightened)["reason"], "memory");
  EXPECT_EQ(agent.await_end(loosened)["reason"], "exited");
}

TEST(Set, ARaisedTimeLimitReplacesTheOldDeadline) {
  Agent agent;
  const std::string id = agent.detach({"--cpu-time", "500ms", "payload", "await", "go", "spin", "0.6"});
  output_of(agent.bridle({"set", id, "--cpu-time", "1h"}));
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(id)["reason"], "exited");
}

TEST(Set, ARefusalChangesNothing) {
  Agent agent;
  const std::string id = agent.detach({"--mem", "128M", "payload", "touch", "48", "mark", "pid", "hold"});
  agent.await_pid("pid");
  const Json before = agent.record(id)["limits"];
  for (const Args& refused :
       {Args{"--mem", "16M"}, Args{"--cores", "1023"}, Args{"--stop-at", "2001-01-01T00:00Z"}}) {
    const Outcome outcome = agent.bridle(join({"set", id, "--pids", "9"}, refused));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(refused[0]));
  }
  EXPECT_EQ(agent.record(id)["limits"], before);
  EXPECT_EQ(agent.record(id)["state"], "running");
  EXPECT_EQ(kernel_memory(agent, id), 128 * kMebibyte);
  EXPECT_EQ(kernel_pids(agent, id), -1);
}

TEST(Set, AWriteThatFailsHalfwayIsRolledBackInNestedJobsToo) {
  Agent agent({.wrapper = {"unshare", "--mount"}});
  const std::string core = std::to_string(cores_of_this_test().front());
  const std::string id = agent.detach({"--mem", "256M", "--cpus", "1", "--cores", core, "--pids", "20",
                                       "bridle", "run", "--cpus", "0.9", "payload", "mark", "pid", "hold"});
  agent.await_pid("pid");
  const std::string nested = agent.last_record()["id"];
  const Json before = agent.record(id)["limits"];
  // For this agent alone, the job's pids.max takes any value and keeps none.
  const Args in_agents_view{"nsenter", "--mount", "--target", std::to_string(agent.pid())};
  std::string file;
  for (const std::string& cgroup : agent.cgroups()) {
    if (cgroup.ends_with("/job-" + id) && agent.exists(cgroup + "/pids.max")) {
      file = cgroup + "/pids.max";
    }
  }
  output_of(agent.run(join(in_agents_view, {"mount", "--bind", "/dev/null", file})));
  const Outcome outcome = agent.bridle({"set", id, "--mem", "128M", "--cpus", "0.2", "--cores",
                                        std::to_string(cores_of_this_test().back()), "--pids", "9"});
  output_of(agent.run(join(in_agents_view, {"umount", file})));

  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("pids.max"), HasSubstr("reads back")));
  EXPECT_EQ(agent.record(id)["limits"], before);
  EXPECT_EQ(kernel_memory(agent, id), 256 * kMebibyte);
  EXPECT_EQ(kernel_cpu_quota(agent, id), 100'000);
  EXPECT_EQ(kernel_cpu_quota(agent, nested), 90'000);
  EXPECT_EQ(agent.control(id, "cpuset.cpus"), core);
  EXPECT_EQ(agent.control(nested, "cpuset.cpus"), core);
}

TEST(Signal, ReachesEveryProcessOfTheJobAndIsRecorded) {
  Agent agent;
  const std::string script =
      "trap '' USR1; payload daemon trap USR1 mark far hold; payload trap "
      "USR1 mark near hold; payload hold";
  const std::string id = agent.detach({"--output", "out", "sh", "-c", script});
  const std::string bystander = agent.detach({"payload", "hold"});
  agent.await_pid("far");
  agent.await_pid("near");
  output_of(agent.bridle({"signal", "SIGUSR1", id}));
  EXPECT_TRUE(eventually([&] { return agent.read("out") == "trapped\ntrapped\n"; }));
  EXPECT_EQ(agent.record(bystander)["state"], "running");
  const Json event = agent.record(id)["events"].back();
  EXPECT_EQ(event["action"], "signal");
  EXPECT_EQ(event["evidence"]["by_user"], "root");

  output_of(agent.bridle({"signal", "9", id}));
  const Json job = agent.await_end(id);
  EXPECT_EQ(job["reason"], "signaled");
  EXPECT_EQ(job["signal"], SIGKILL);
  EXPECT_EQ(agent.bridle({"signal", "HUP", id}).status, 1);
}

}  // namespace
}  // namespace bridle::test
