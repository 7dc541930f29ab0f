// A node's faults make jobs wait, and the site's hooks.
#include "tests/host/callers.h"
#include "tests/host/sharing_fixture.h"
#include "tests/host/troubles.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const std::string kOneAtATime = "[node]\ncpus = 1\nwhen_full = \"wait\"\n";

bool why_comes_to_say(const Agent& agent, const std::string& id, std::string_view text) {
  return eventually([&] { return agent.bridle({"why", id}).out.find(text) != std::string::npos; });
}

TEST(Health, AFullDiskKeepsTheQueueWaiting) {
  Agent agent({.settings = kOneAtATime, .start = false});
  mount_small_disk(agent.state(), 16);
  agent.start();
  const std::string first = agent.detach({"payload", "await", "go"});
  Args queued;
  for (int count = 0; count < (in_vm() ? 4 : 40); ++count) {
    queued.push_back(agent.detach({"payload", "mark", "ran"}, by_user(kOwner)));
  }
  const std::string filler = fill_disk(agent, agent.state());
  agent.write("go", "");
  EXPECT_EQ(agent.bridle({"wait", first}).status, 0);
  EXPECT_TRUE(why_comes_to_say(agent, queued.back(), "is full"));
  EXPECT_THAT(agent.log(), HasSubstr("the node is unhealthy"));
  EXPECT_FALSE(agent.exists("ran"));

  std::filesystem::remove(filler);
  for (const std::string& id : queued) {
    EXPECT_EQ(agent.await_end(id)["exit_code"], 0) << id;
  }
  EXPECT_EQ(std::ranges::count(agent.read("ran"), '\n'), queued.size());
}

TEST(Health, AnEndThatCouldNotBeStoredOutlastsARestart) {
  Agent agent({.start = false});
  mount_small_disk(agent.state(), 8);
  agent.start();
  const std::string id = idle_job(agent);
  const std::string filler = fill_disk(agent, agent.state());
  // Until the log has no room left either.
  ASSERT_TRUE(eventually([&] {
    must_do(agent, {"signal", "CONT", id});
    return agent.log().find("running jobs stay limited") != std::string::npos;
  }));
  must_do(agent, {"kill", id});
  agent.crash();
  std::filesystem::remove(filler);
  agent.start();
  EXPECT_EQ(agent.await_end(id)["reason"], "cancelled");
}

TEST(Health, TheSitesCheckStopsStartsAndIsShownEverywhere) {
  Agent agent;
  const std::string running = idle_job(agent, {"--slots", "0.5"});
  agent.reload(kOneAtATime +
               fmt::format("[metrics]\nfile = \"{}\"\ninterval = \"100ms\"\n", agent.path("metrics")) +
               "[hooks]\nhealth_interval = \"100ms\"\n" +
               hook_setting(agent, "health",
                            "! test -e sick || { echo noise; echo GPU 3 fell off the bus >&2; exit 4; }"));
  agent.write("sick", "");
  ASSERT_TRUE(eventually([&] {
    return agent.exists("metrics") &&
           agent.read("metrics").find("\nbridle_node_healthy 0") != std::string::npos;
  }));
  EXPECT_THAT(agent.read("metrics"), HasSubstr("bridle_node_fault{check=\"health\"} 1"));
  const std::string id = agent.detach({"--slots", "0.5", "true"});
  EXPECT_TRUE(why_comes_to_say(agent, id, "exited with status 4: GPU 3 fell off the bus"));
  const Outcome doctor = agent.bridle({"doctor"});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.out, HasSubstr("GPU 3 fell off the bus"));
  EXPECT_THAT(output_of(agent.bridle({"events"})), HasSubstr("GPU 3 fell off the bus"));
  EXPECT_EQ(state_of(agent, running), "running");

  std::filesystem::remove(agent.path("sick"));
  EXPECT_EQ(agent.await_end(id)["exit_code"], 0);
}

TEST(Health, NoQueuedJobStartsBeforeTheFirstCheckHasPassed) {
  Agent agent({.settings = kOneAtATime});
  must_do(agent, {"drain"});
  const std::string id = agent.detach({"test", "-e", "checked"});
  EXPECT_EQ(agent.stop(), 0);
  agent.write(agent.config(),
              kOneAtATime + "[hooks]\n" +
                  hook_setting(agent, "health", "until test -e go; do sleep 0.01; done; touch checked"));
  agent.start();
  must_do(agent, {"undrain"});
  EXPECT_TRUE(why_comes_to_say(agent, id, "has yet to finish"));
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(id)["exit_code"], 0);
}

TEST(Hooks, RunAsRootAroundEachTopLevelJob) {
  Agent agent;
  const std::string note = "echo $(basename $0) $(id -u) $BRIDLE_JOB_ID $BRIDLE_UID >>order";
  agent.write("order", "", 0666);
  agent.reload("[hooks]\n" + hook_setting(agent, "prolog", note) + hook_setting(agent, "epilog", note));
  EXPECT_EQ(
      agent.bridle({"run", "bridle", "run", "sh", "-c", "echo job >>order; exit 3"}, by_user(kOwner)).status,
      3);
  EXPECT_EQ(agent.read("order"), "prolog 0 1 61001\njob\nepilog 0 1 61001\n");
}

TEST(Hooks, AFailedPrologRefusesAJobThatMayNotWaitAndRunsNothing) {
  Agent agent;
  agent.reload("[hooks]\ntimeout = \"200ms\"\n" +
               hook_setting(agent, "prolog", "echo mounting; exec sleep 600"));
  EXPECT_THAT(agent.bridle({"run", "touch", "ran"}), IsRefusedFor("did not finish within 200ms"));
  EXPECT_THAT(agent.bridle({"run", "--detach", "touch", "ran"}), IsRefusedFor("unhealthy"));
  EXPECT_FALSE(agent.exists("ran"));
  agent.reload("");
  EXPECT_TRUE(eventually([&] { return agent.bridle({"run", "true"}).status == 0; }));
}

TEST(Hooks, AJobWhosePrologFailsWaitsAndLetsOthersPass) {
  Agent agent;
  agent.reload(kOneAtATime + "[hooks]\nhealth_interval = \"100ms\"\n" +
               hook_setting(agent, "prolog", "test $BRIDLE_JOB_ID != 1 || test -e mended"));
  const std::string unlucky = agent.detach({"payload", "mark", "ran"});
  EXPECT_EQ(agent.await_end(agent.detach({"true"}))["exit_code"], 0);
  EXPECT_EQ(state_of(agent, unlucky), "queued");
  EXPECT_THAT(agent.bridle({"why", unlucky}).out, AllOf(HasSubstr("prolog"), HasSubstr("status 1")));
  agent.write("mended", "");
  EXPECT_EQ(agent.await_end(unlucky)["exit_code"], 0);
  EXPECT_EQ(std::ranges::count(agent.read("ran"), '\n'), 1);
}

TEST(Hooks, AJobThatIsKilledDuringItsPrologNeverRuns) {
  Agent agent({.settings = kOneAtATime});
  const std::string first = agent.detach({"payload", "await", "go"});
  const std::string id = agent.detach({"touch", "ran"});
  agent.reload(kOneAtATime + "[hooks]\n" +
               hook_setting(agent, "prolog", "touch began; until test -e killed; do sleep 0.01; done"));
  agent.write("go", "");
  ASSERT_TRUE(eventually([&] { return agent.exists("began"); }));
  Process kill = agent.background({"bridle", "kill", id});
  ASSERT_TRUE(eventually([&] { return !events_with_action(agent.record(id), "end").empty(); }));
  agent.write("killed", "");
  EXPECT_EQ(kill.wait().status, 0);
  EXPECT_EQ(agent.record(id)["reason"], "cancelled");
  EXPECT_FALSE(agent.exists("ran"));
}

TEST(Hooks, AFailedEpilogIsTheNodesFaultAndNotTheJobs) {
  Agent agent;
  agent.reload("[hooks]\n" + hook_setting(agent, "epilog", "echo cannot unmount; exit 1"));
  EXPECT_EQ(agent.bridle({"run", "true"}).status, 0);
  EXPECT_THAT(agent.bridle({"run", "true"}), IsRefusedFor("cannot unmount"));
}

TEST(Hooks, OneThatOthersCanChangeIsRefused) {
  Agent agent;
  agent.write("settings.toml", "[hooks]\n" + hook_setting(agent, "prolog", "true"));
  const Args check{"bridled", "--check", "--config", "settings.toml"};
  EXPECT_EQ(agent.run(check).status, 0);
  output_of(agent.run({"chown", std::to_string(kOwner), "prolog"}));
  EXPECT_THAT(agent.run(check), IsRefusedFor("others can change it"));
}

TEST(Hooks, ASlowOneIsNamedAndLeavesNoChild) {
  Agent agent;
  agent.reload(
      "[hooks]\n" +
      hook_setting(agent, "prolog", "sleep 600 & echo $! >child; until test -e go; do sleep 0.05; done"));
  Process run = agent.background({"bridle", "run", "true"});
  const pid_t child = agent.await_pid("child");
  EXPECT_TRUE(why_comes_to_say(agent, "1", "the site's prolog"));
  agent.write("go", "");
  EXPECT_EQ(run.wait().status, 0);
  EXPECT_TRUE(eventually([&] { return !is_alive(child); }));
}

}  // namespace
}  // namespace bridle::test
