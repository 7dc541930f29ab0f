// One command on many jobs, and what one user's jobs may take of the agent.
#include <csignal>
#include <list>

#include "tests/host/callers.h"
#include "tests/host/sharing_fixture.h"
#include "tests/host/troubles.h"

namespace bridle::test {
namespace {

using ManyJobs = OutsideTheVm;

size_t descriptors_of(const Agent& agent) {
  const std::filesystem::directory_iterator first(fmt::format("/proc/{}/fd", agent.pid()));
  return std::distance(first, {});
}

TEST_F(ManyJobs, AreKilledAsOneSoThatNoneStarts) {
  Agent agent({.settings = "[node]\ncpus = 2\nwhen_full = \"wait\"\n"});
  Args ids{idle_job(agent), idle_job(agent)};
  for (int count = 0; count < 200; ++count) {
    ids.push_back(agent.detach({"touch", "ran"}));
  }
  const std::string bystander = agent.detach({"true"});
  const Json killed = agent.json(join({"kill", "--grace", "0"}, ids));
  ASSERT_EQ(killed.size(), ids.size());
  for (size_t index = 2; index < ids.size(); ++index) {
    EXPECT_EQ(killed[index]["started_at"], nullptr) << ids[index];
  }
  EXPECT_EQ(agent.await_end(bystander)["exit_code"], 0);
  EXPECT_FALSE(agent.exists("ran"));
}

TEST_F(ManyJobs, AreKilledWhateverTheirOwnersQuotas) {
  Agent agent({.settings = "[node]\ncpus = 1\nwhen_full = \"wait\"\n"});
  const RunOptions owner = by_user(kOwner);
  Args ids;
  for (int count = 0; count < 30; ++count) {
    ids.push_back(idle_job(agent, {}, owner));
  }
  agent.reload("[node]\ncpus = 1\nwhen_full = \"wait\"\n[quota]\nconnections = 3\nrequests_per_second = 5\n");
  const size_t before = descriptors_of(agent);
  std::list<Process> waits;
  for (int count = 0; count < 3; ++count) {
    waits.emplace_back(Args{"bridle", "wait", ids.front()}, agent.complete(owner));
  }
  ASSERT_TRUE(eventually([&] { return descriptors_of(agent) >= before + 3; }));
  must_do(agent, join({"kill"}, ids), owner);
  agent.reload("");
  EXPECT_EQ(agent.json({"ls"}), Json::array());
}

TEST_F(ManyJobs, OneThatIsRefusedDoesNotStopTheOthers) {
  Agent agent;
  const std::string others = idle_job(agent, {}, by_user(kStranger));
  const std::string own = idle_job(agent, {}, by_user(kOwner));
  const Outcome outcome = agent.bridle({"kill", others, "77", "c3", own}, by_user(kOwner));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 3) << outcome;
  EXPECT_EQ(state_of(agent, others), "running");
  EXPECT_EQ(state_of(agent, own), "ended");
}

TEST_F(ManyJobs, CallsThatAreInterruptedKeepNoDescriptor) {
  Agent agent;
  const std::string id =
      agent.detach({"--checkpoint", "signal", "--grace", "10m", "sh", "-c",
                    "trap 'touch saving' TSTP; echo $$ >pid; while :; do sleep 0.05; done"});
  agent.await_pid("pid");
  const Process vacate = agent.background({"bridle", "checkpoint", "--vacate", id});
  ASSERT_TRUE(eventually([&] { return agent.exists("saving"); }));
  const size_t before = descriptors_of(agent);
  {
    std::list<Process> calls;
    for (int count = 0; count < 20; ++count) {
      calls.emplace_back(Args{"bridle", count % 2 == 0 ? "checkpoint" : "wait", id}, agent.complete({}));
    }
    ASSERT_TRUE(eventually([&] {
      return descriptors_of(agent) >= before + 20 && std::ranges::all_of(calls, [&](const Process& call) {
               return agent.read(fmt::format("/proc/{}/wchan", call.pid())).find("poll") != std::string::npos;
             });
    }));
    must_do(agent, {"ls"});
  }
  EXPECT_TRUE(eventually([&] { return descriptors_of(agent) <= before; }));
  must_do(agent, {"kill", "--grace", "0", id});
}

TEST_F(ManyJobs, OfOneUserCannotFillTheStore) {
  Agent agent({.start = false});
  mount_small_disk(agent.state(), 32);
  agent.start();
  const Args large = join({"run", "--detach", "true"}, Args(8, std::string(100'000, 'x')));
  Outcome last;
  for (int count = 0; count < 60 && last.status == 0; ++count) {
    last = agent.bridle(large, by_user(kOwner));
  }
  EXPECT_THAT(last, IsRefusedFor("bridle purge --user 61001"));
  must_do(agent, large, by_user(kStranger));
  ASSERT_TRUE(eventually([&] { return agent.json({"ls"}).empty(); }));

  EXPECT_THAT(agent.bridle({"purge", "--user", "61001"}, by_user(kOwner)), IsRefusedFor("only an operator"));
  EXPECT_THAT(agent.bridle({"purge"}), IsRefusedFor("needs --user"));
  must_do(agent, {"purge", "--before", "-1h"});
  EXPECT_GT(agent.json({"ls", "--all"}).size(), 2);
  must_do(agent, {"purge", "--user", "61001"});
  EXPECT_EQ(agent.json({"ls", "--all"}).size(), 1);
  must_do(agent, large, by_user(kOwner));
}

TEST_F(ManyJobs, OneJobsEventsAreBounded) {
  Agent agent;
  const std::string id = idle_job(agent);
  must_do(agent, join({"signal", "CONT"}, Args(3000, id)));
  const Outcome counted =
      agent.run({"sqlite3", "-readonly", agent.state() + "/jobs.db", "SELECT count(*) FROM events"});
  EXPECT_LE(std::stoi(output_of(counted)), 2001);
  EXPECT_EQ(agent.record(id)["events"][0]["action"], "start");
}

}  // namespace
}  // namespace bridle::test
