// What all of one user's jobs may have together, who may start one, and whose turn it is.
#include "common/util/files.h"
#include "tests/host/guard_fixture.h"

namespace bridle::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Totals, SixJobsAtTheCeilingShareOneTotalOfCpus) {
  Agent agent({.settings = "[[limits]]\ncpus = 0.2\ntotal_cpus = 0.2\n"});
  const auto began = std::chrono::steady_clock::now();
  Args jobs;
  for (int count = 0; count < 6; ++count) {
    jobs.push_back(agent.detach({"payload", "spin", "0.08"}, by_user(kOwner)));
    if (count == 2) {
      agent.restart();
    }
  }
  double cpu = 0;
  for (const std::string& id : jobs) {
    cpu += agent.await_end(id)["cpu_seconds"].get<double>();
  }
  EXPECT_LT(cpu, 0.2 * Seconds(std::chrono::steady_clock::now() - began).count() + 0.1);
  EXPECT_GT(cpu, 0.48);
}

TEST(Totals, OfMemoryEndAJobOfThatUserAndSayWhy) {
  const Agent agent({.settings = "[[limits]]\nmem = '80M'\ntotal_mem = '100M'\n"});
  const auto holding = [&](uid_t user, const std::string& name) {
    return agent.detach({"payload", "touch", "60", "mark", name, "await", "go"}, by_user(user));
  };
  const std::string others = holding(kStranger, "others");
  const std::string first = holding(kOwner, "first");
  agent.await_pid("others");
  agent.await_pid("first");
  const std::string second = holding(kOwner, "second");
  const auto has_ended = [&](const std::string& id) { return state_of(agent, id) == "ended"; };
  ASSERT_TRUE(eventually([&] { return has_ended(first) || has_ended(second); }));
  EXPECT_THAT(agent.bridle({"why", has_ended(first) ? first : second}).out, HasSubstr("total_mem of 100M"));
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(others)["exit_code"], 0);
}

TEST(Totals, OfMemoryAreLoweredOnlyOnceTheJobsHoldLess) {
  Agent agent({.settings = "[[limits]]\ntotal_mem = '200M'\n"});
  // It grows again and again, since the kernel's sum for all the user's jobs may lag behind the job's own.
  const std::string id = agent.detach(
      {"sh", "-c",
       "payload touch 60 mark full await shrink free await grow; while payload touch 60; do sleep 0.5; done"},
      by_user(kOwner));
  agent.await_pid("full");
  agent.reload("[[limits]]\ntotal_mem = '30M'\n");
  EXPECT_EQ(agent.bridle({"run", "true"}, by_user(kOwner)).status, 0);
  EXPECT_EQ(state_of(agent, id), "running");
  agent.write("shrink", "");
  ASSERT_TRUE(eventually([&] { return agent.record(id)["memory_bytes"] < 10 << 20; }));
  EXPECT_EQ(agent.bridle({"run", "true"}, by_user(kOwner)).status, 0);
  agent.write("grow", "");
  EXPECT_EQ(agent.await_end(id)["reason"], "memory-pressure");
}

TEST(Totals, OfSlotsHoldUpOnlyThatUser) {
  const std::string site = "[[limits]]\nusers = 61001\ntotal_slots = 2\n[node]\ncpus = 4\n";
  Agent agent({.settings = site});
  const RunOptions owner = by_user(kOwner);
  EXPECT_THAT(agent.bridle({"run", "--slots", "3", "true"}, owner), IsRefusedFor("total_slots"));
  const std::string first = idle_job(agent, {}, owner);
  const std::string second = idle_job(agent, {}, owner);
  EXPECT_THAT(agent.bridle({"run", "true"}, owner), IsRefusedFor("total_slots 2"));
  EXPECT_THAT(agent.bridle({"set", second, "--slots", "2"}, owner), IsRefusedFor("total_slots 2"));

  agent.reload(site + "when_full = 'wait'\n");
  const std::string third = idle_job(agent, {}, owner);
  EXPECT_THAT(agent.bridle({"why", third}).out, HasSubstr("total_slots 2"));
  EXPECT_EQ(agent.bridle({"run", "--slots", "2", "true"}, by_user(kStranger)).status, 0);
  must_do(agent, {"kill", first});
  EXPECT_TRUE(comes_to(agent, third, "running"));
}

TEST_F(OutsideTheVm, TheTotalOfImagesRefusesASaveAndTheJobRunsOn) {
  const Agent agent({.settings = "[[limits]]\ntotal_images = '50M'\n"});
  const auto holding = [&](const std::string& name) {
    std::string id = agent.detach({"--checkpoint", "criu", "payload", "touch", "30", "mark", name, "hold"});
    agent.await_pid(name);
    return id;
  };
  const std::string first = holding("first");
  const std::string second = holding("second");
  must_do(agent, {"checkpoint", first});
  EXPECT_THAT(agent.bridle({"checkpoint", "--vacate", second}), IsRefusedFor("total_images"));
  EXPECT_EQ(state_of(agent, second), "running");
  must_do(agent, {"checkpoint", first});
}

TEST(Totals, ACeilingOnMemoryCoversSwapUnlessSwapHasItsOwn) {
  Agent agent({.settings = "[[limits]]\nmem = '100M'\n"});
  const RunOptions owner = by_user(kOwner);
  for (const char* swap : {"1G", "unlimited", "50M"}) {
    EXPECT_THAT(agent.bridle({"run", "--mem", "60M", "--swap", swap, "true"}, owner),
                IsRefusedFor("together"));
  }
  const std::string id = idle_job(agent, {"--mem", "60M", "--swap", "40M"}, owner);
  EXPECT_THAT(agent.bridle({"set", id, "--mem", "70M"}, owner), IsRefusedFor("together"));
  EXPECT_THAT(agent.bridle({"set", id, "--swap", "1G"}, owner), IsRefusedFor("together"));
  agent.reload("[[limits]]\nmem = '100M'\nswap = 'unlimited'\n");
  must_do(agent, {"run", "--swap", "1G", "true"}, owner);
}

TEST(Turns, AnotherUsersJobStartsNextAndThenTheyAlternate) {
  const Agent agent({.settings = "[node]\ncpus = 1\nwhen_full = 'wait'\n"});
  agent.write("order", "", 0666);
  agent.detach({"payload", "await", "go"}, by_user(kOwner));
  std::string last;
  for (const auto& [user, name] :
       {std::pair(kOwner, "a1"), {kOwner, "a2"}, {kStranger, "b1"}, {kStranger, "b2"}, {kOwner, "a3"}}) {
    last = agent.detach({"sh", "-c", "echo $0 >>order", name}, by_user(user));
  }
  agent.write("go", "");
  agent.await_end(last);
  EXPECT_EQ(agent.read("order"), "b1\na1\nb2\na2\na3\n");
}

TEST(Turns, AJobThatALoweredTotalCannotHoldLetsItsOwnersOthersPass) {
  const std::string waits = "[node]\ncpus = 3\nwhen_full = 'wait'\n";
  Agent agent({.settings = waits});
  const std::string first = idle_job(agent, {"--slots", "2"});
  const std::string second = agent.detach({"--slots", "2", "true"});
  agent.reload(waits + "[[limits]]\ntotal_slots = 1\n");
  must_do(agent, {"kill", first});
  must_do(agent, {"run", "true"});
  EXPECT_THAT(agent.bridle({"why", second}).out, testing::HasSubstr("by itself"));
}

TEST(RunAccess, NamesWhoMayStartOrAdoptAJobButNotWhoMayNestOne) {
  Agent agent;
  const RunOptions stranger = by_user(kStranger);
  const std::string outer = agent.detach({"sh", "-c", "payload await go; bridle run true"}, stranger);
  agent.reload("[access]\nrun = [61001]\n");
  must_do(agent, {"run", "true"}, by_user(kOwner));
  const Process own = agent.background({"payload", "mark", "own", "hold"}, stranger);
  for (const Args& way : {Args{"run", "true"},
                          {"run", "--detach", "true"},
                          {"adopt", std::to_string(agent.await_pid("own"))}}) {
    EXPECT_THAT(agent.bridle(way, stranger), IsRefusedFor("`run` in the site's [access]"));
  }
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(outer)["exit_code"], 0);
  EXPECT_THAT(agent.bridle({"requeue", outer}, stranger), IsRefusedFor("`run` in the site's [access]"));
}

}  // namespace
}  // namespace bridle::test
