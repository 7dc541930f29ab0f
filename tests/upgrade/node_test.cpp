// The upgrade of an agent that is in no cluster.
#include <gmock/gmock.h>

#include "tests/upgrade/upgrade.h"

namespace bridle::test {
namespace {

class NodeUpgrade : public testing::Test {
 protected:
  NodeUpgrade() {
    install_programs(agent, release_directory());
    agent.write("ran", "", 0666);
    agent.start();
  }

  void must(const Args& args, const RunOptions& caller = {}) const { output_of(agent.bridle(args, caller)); }

  std::string submit(const Args& args, const RunOptions& caller = {}) {
    return ids.emplace_back(agent.detach(join({"--slots", "0.25"}, args), caller));
  }

  std::string start(const Args& args, const RunOptions& caller = {}) {
    std::string id = submit(args, caller);
    EXPECT_TRUE(eventually([&] { return std::ranges::count(jobs_that_started(agent), id) > 0; }));
    return id;
  }

  void stop_and_install() {
    EXPECT_EQ(agent.stop(), 0);
    install_programs(agent, build_directory());
  }

  [[nodiscard]] std::vector<Json> records() const {
    std::vector<Json> found;
    std::ranges::transform(ids, std::back_inserter(found), [&](const auto& id) { return agent.record(id); });
    return found;
  }

  Agent agent{{.settings = "[node]\ncpus = 2\nwhen_full = 'wait'\n", .start = false}};
  const RunOptions owner{.user = User{kOwner}};
  Args ids;
};

TEST_F(NodeUpgrade, KeepsTheRecordsOfEndedJobs) {
  const Args options{"--name",   "full",      "--mem",       "200M",    "--pids",  "50",     "--cpus",
                     "0.5",      "--cores",   "0",           "--grace", "3s",      "--warn", "USR1@1m",
                     "--rlimit", "nofile=99", "--wall-time", "1h",      "--class", "standby"};
  agent.await_end(start(join(options, noting_its_start({"touch", "20", "brief", "3", "exit", "7"})), owner));
  agent.await_end(start(join({"--cpu-time", "100ms"}, noting_its_start({"spin", "60"}))));
  agent.await_end(start(join({"--mem", "30M"}, noting_its_start({"touch", "100"}))));
  must({"kill", start(noting_its_start({"hold"}), owner)});
  EXPECT_EQ(agent.bridle({"run", "--wall-time", "50ms", "--", "payload", "hold"}).status, 124);
  ids.push_back(agent.last_record()["id"]);
  const std::vector<Json> before = records();
  std::map<Args, Json> reports;
  for (const Args& report : {Args{"ls", "--all"}, {"usage"}, {"events"}}) {
    reports[report] = agent.json(report);
  }

  stop_and_install();
  agent.start();

  Args reasons;
  for (const Json& job : before) {
    expect_record_kept(job, agent.record(job["id"]));
    reasons.push_back(job["reason"]);
  }
  EXPECT_THAT(reasons, testing::ElementsAre("exited", "cpu-time", "memory", "cancelled", "wall-time"));
  for (const auto& [report, answer] : reports) {
    expect_kept(answer, agent.json(report), report.front());
  }
  EXPECT_THAT(ids, testing::Not(testing::Contains(agent.detach({"true"}))));
}

TEST_F(NodeUpgrade, TakesOverLiveJobs) {
  const std::string saved = start(counting_to("saved"));
  await_count(agent, "saved");
  must({"checkpoint", "--vacate", saved});
  const std::string unsaved = start(counting_to("unsaved"));
  const std::string running = start(noting_its_start({"touch", "20", "await", "go", "exit", "3"}), owner);
  const std::string limited =
      start(join({"--cpu-time", "1s"}, noting_its_start({"await", "go", "spin", "60"})));
  const std::string suspended = start(noting_its_start({"await", "go", "exit", "5"}), owner);
  must({"suspend", suspended}, owner);
  const std::string queued = submit(join({"--slots", "2", "--env", "WORD=kept", "--output", "word"},
                                         {"--", "sh", "-c", "echo $BRIDLE_JOB_ID >>ran; echo $WORD; id -u"}),
                                    owner);
  const std::vector<Json> before = records();

  stop_and_install();
  agent.start();

  Args states;
  for (const Json& job : before) {
    expect_record_kept(job, agent.record(job["id"]));
    states.push_back(job["state"]);
  }
  EXPECT_THAT(states,
              testing::ElementsAre("checkpointed", "running", "running", "running", "suspended", "queued"));
  EXPECT_THAT(agent.control(suspended, "cgroup.events").value(), testing::EndsWith("frozen 1"));
  must({"checkpoint", "--vacate", unsaved});
  must({"resume", suspended}, owner);
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(running)["exit_code"], 3);
  EXPECT_GE(agent.record(running)["peak_memory_bytes"], 20 << 20);
  EXPECT_EQ(agent.await_end(limited)["reason"], "cpu-time");
  EXPECT_EQ(agent.await_end(suspended)["exit_code"], 5);
  EXPECT_EQ(agent.await_end(queued)["exit_code"], 0);
  EXPECT_EQ(agent.read("word"), "kept\n" + std::to_string(kOwner) + "\n");
  for (const auto& [id, output] : {std::pair(saved, "saved"), std::pair(unsaved, "unsaved")}) {
    must({"restore", id});
    EXPECT_EQ(agent.await_end(id)["exit_code"], 0) << output;
    EXPECT_EQ(agent.read(output), whole_count(agent)) << output;
  }
  EXPECT_THAT(jobs_that_started(agent), testing::UnorderedElementsAreArray(ids));
}

TEST_F(NodeUpgrade, LosesNoStatusOfAJobThatEndsMeanwhileOrRunsInTheForeground) {
  const std::string id = start(noting_its_start({"await", "gap", "spin", "0.2", "exit", "9"}), owner);
  const pid_t pid = agent.record(id)["pid"];
  Process foreground = agent.background(
      {"bridle", "run", "--", "payload", "mark", "began", "await", "go", "exit", "4"}, owner);
  agent.await_pid("began");

  stop_and_install();
  agent.write("gap", "");
  ASSERT_TRUE(eventually([&] { return !is_alive(pid); }));
  agent.start();

  const Json ended = agent.await_end(id);
  EXPECT_EQ(ended["exit_code"], 9);
  EXPECT_GE(ended["cpu_seconds"], 0.19);
  agent.write("go", "");
  const Outcome outcome = foreground.wait();
  EXPECT_EQ(outcome.status, 4);
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(agent.last_record()["exit_code"], 4);
}

}  // namespace
}  // namespace bridle::test
