#include <csignal>

#include "checkpoint/formats/cpu_features.h"
#include "common/util/files.h"
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

const Args kMovableCount{"--checkpoint", "criu", "--output", "out",   "--", "payload",
                         "count",        "200",  "0.01",     "await", "go"};

bool has_images(const Lab& lab) { return !std::filesystem::is_empty(lab.file("checkpoints/bridle-0")); }

TEST(Migration, GivesTheResultOfAnUninterruptedRun) {
  const Lab lab;
  const std::string id = lab.running_job(kMovableCount);
  ASSERT_TRUE(lab.grows("out"));
  const std::string target = lab.record(id)["nodes"][0] == "node1" ? "node2" : "node1";
  lab.must({"migrate", id, "--to", target});
  lab.write("go", "");
  const Json record = lab.await_end(id);
  EXPECT_EQ(record["exit_code"], 0);
  EXPECT_THAT(record["nodes"], ElementsAre(target));
  EXPECT_EQ(lab.read("out"), lab.run({"payload", "count", "200", "0"}).out);
}

TEST(Migration, LeavesNothingOnTheFirstNodeOnceTheJobHasEnded) {
  const Lab lab;
  const std::string id = lab.running_job({"--checkpoint", "criu", "--", "payload", "await", "go"});
  const std::string first = lab.record(id)["nodes"][0];
  const std::string scratch = lab.file(first + ".scratch/" + id);
  lab.must({"migrate", id});
  EXPECT_TRUE(lab.exists(scratch));
  lab.write("go", "");
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  EXPECT_TRUE(eventually([&] { return !lab.exists(scratch); }));
  EXPECT_FALSE(has_images(lab));
}

// With that, no restore on the node gets anywhere until the file `criu-may` says how it is to end.
void hold_up_criu(const Lab& lab, const std::string& node) {
  lab.write(
      "slow-criu",
      fmt::format(
          "#!/bin/sh\ncd {}; touch criu-waits; ../bin/payload await criu-may; exec $(cat criu-may) \"$@\"\n",
          lab.path()),
      0755);
  lab.write(lab.file(node + ".d/criu.toml"),
            fmt::format("[checkpoint]\ncriu = '{}'\n", lab.path("slow-criu")));
  lab.stop(node);
  lab.start(node);
}

TEST(Migration, KeepsTheSourceFrozenUntilTheTargetRunsAndThawsItOtherwise) {
  const Lab lab;
  const std::string id = lab.running_job(kMovableCount);
  ASSERT_TRUE(lab.grows("out"));
  const Json before = lab.record(id);
  const std::string source = before["nodes"][0];
  const std::string target = source == "node1" ? "node2" : "node1";
  hold_up_criu(lab, target);
  ASSERT_TRUE(lab.node_comes_to(target, "up"));
  const auto move_until = [&](const std::string& criu) {
    output_of(lab.shell("rm -f criu-may criu-waits"));
    Process move = lab.background({"bridle", "migrate", id, "--to", target}, lab.on(target));
    EXPECT_TRUE(eventually([&] { return lab.exists("criu-waits"); }));
    lab.crash(source);
    lab.start(source);
    EXPECT_TRUE(is_alive(before["pid"]));
    EXPECT_EQ(lab.json({"show", "1"}, lab.on(source))["state"], "suspended");
    output_of(lab.shell(fmt::format("echo {} >draft; mv draft criu-may", criu)));
    return move.wait();
  };

  EXPECT_THAT(refusal(move_until("false")), HasSubstr("was not moved, and is running"));
  const Json thawed = lab.record(id);
  EXPECT_EQ(thawed["pid"], before["pid"]);
  EXPECT_EQ(thawed["restarts"], 0);
  EXPECT_EQ(
      std::ranges::count(thawed["events"], Json("start"), [](const Json& event) { return event["action"]; }),
      1);

  EXPECT_EQ(move_until(build_directory() / "bin/bridle-criu").status, 0);
  EXPECT_TRUE(eventually([&] { return !is_alive(before["pid"]); }));
  lab.write("go", "");
  EXPECT_THAT(lab.await_end(id)["nodes"], ElementsAre(target));
  EXPECT_EQ(lab.read("out"), lab.run({"payload", "count", "200", "0"}).out);
}

// Its output has a line for each tenth of a second, which shows whether any work counted twice.
class LiveMigration : public testing::Test {
 protected:
  void SetUp() override {
    if (!checkpoint::has_soft_dirty()) {
      GTEST_SKIP() << "the kernel does not track the pages that change";
    }
    const std::string line =
        "payload count 2000 0.1 & payload touch 64 mark ready scribble 0.2 go; ended=$?; kill $!; exit "
        "$ended";
    id_ = lab_.running_job({"--checkpoint", "criu", "-o", "out", "--", "sh", "-c", line},
                           lab_.on("node1", in_vm() ? kOwner : 0));
    lab_.await_pid("ready");
    target_ = lab_.record(id_)["nodes"][0] == "node1" ? "node2" : "node1";
  }

  [[nodiscard]] Json last_event(const std::string& action) const {
    return events_with_action(lab_.record(id_), action).back();
  }

  // `meanwhile` is called when the image is complete and the pager waits for CRIU.
  void migrate_and(const std::function<void()>& meanwhile) const {
    hold_up_criu(lab_, target_);
    ASSERT_TRUE(lab_.node_comes_to(target_, "up"));
    Process move = lab_.background({"bridle", "migrate", id_, "--to", target_});
    ASSERT_TRUE(eventually([&] { return lab_.exists("criu-waits"); }));
    meanwhile();
    output_of(lab_.shell(
        fmt::format("echo {}/bin/bridle-criu >draft; mv draft criu-may", build_directory().string())));
    move.wait();
  }

  // Until it is ended, it does that to the pager's hundredth read of pages, which are its only calls of
  // pread. Of the processes in the cgroup, the pager is the oldest and its watchdog the next.
  [[nodiscard]] Process meddler(const std::string& injection) const {
    return lab_.background(
        {"sh", "-c",
         fmt::format(
             "payload await criu-waits; "
             "find /sys/fs/cgroup -path '*/bridle-{}*-files/cgroup.procs' -exec cat {{}} + >pagers; "
             "exec strace -e trace=pread64 -e inject=pread64:{}:when=100 -p $(head -n 1 pagers) 2>traced",
             trim(lab_.read(lab_.file(target_ + ".state/instance"))), injection)});
  }

  void migrate_with_meddler() const {
    migrate_and([&] { EXPECT_TRUE(eventually([&] { return !lab_.lines("traced").empty(); })); });
  }

  void expect_its_result() const {
    lab_.write("go", "");
    EXPECT_EQ(lab_.await_end(id_)["exit_code"], 0) << lab_.must({"show", id_});
    const std::string lines = std::to_string(lab_.lines("out").size());
    EXPECT_EQ(lab_.read("out"), lab_.run({"payload", "count", lines, "0"}).out);
  }

  Lab lab_;
  std::string id_;
  std::string target_;
};

TEST_F(LiveMigration, GoesOnBeforeItsMemoryHasArrivedAndCanMoveAgainAtOnce) {
  for (int moves = 1; moves <= 2; ++moves) {
    lab_.must({"migrate", id_});
    EXPECT_GT(last_event("restore")["evidence"]["deferred_bytes"], 48 << 20);
  }
  expect_its_result();
  const Json record = lab_.record(id_);
  EXPECT_EQ(record["restarts"], 2);
  // It has slept between its lines, also while its memory was being copied.
  EXPECT_GE(record["wall_seconds"], 0.1 * static_cast<double>(lab_.lines("out").size() - 3));
}

TEST_F(LiveMigration, LoadsEverythingFirstOnANodeThatHasItTurnedOff) {
  lab_.configure(target_, "[checkpoint]\nlive = false\n");
  lab_.stop(target_);
  lab_.start(target_);
  ASSERT_TRUE(eventually([&] { return lab_.bridle({"migrate", id_}).status == 0; }));
  EXPECT_EQ(last_event("restore")["evidence"]["deferred_bytes"], 0);
  lab_.must({"migrate", id_});
  EXPECT_EQ(last_event("vacate")["evidence"]["pre_dumps"], 0);
  expect_its_result();
}

TEST_F(LiveMigration, GoesBackToItsImageIfItsPagerIsKilled) {
  const Process killer = meddler("signal=KILL");
  migrate_with_meddler();
  ASSERT_TRUE(eventually([&] { return lab_.record(id_)["restarts"] == 2; })) << lab_.must({"show", id_});
  EXPECT_THAT(lab_.must({"show", id_}), HasSubstr("the process that was loading it was killed"));
  EXPECT_EQ(last_event("restore")["evidence"]["deferred_bytes"], 0);
  EXPECT_THAT(lab_.record(id_)["nodes"], ElementsAre(target_));
  expect_its_result();
}

TEST_F(LiveMigration, OutlastsAHungFileServerAndACrashOfItsAgent) {
  Process hang = meddler("delay_enter=600s");
  migrate_with_meddler();
  lab_.crash(target_);
  lab_.start(target_);
  hang.signal(SIGKILL);
  expect_its_result();
  EXPECT_EQ(lab_.record(id_)["restarts"], 1);
}

TEST_F(LiveMigration, GoesBackToItsImageIfItRanOnZerosWhileNothingWatched) {
  Process hang = meddler("delay_enter=600s");
  migrate_with_meddler();
  lab_.crash(target_);
  output_of(lab_.shell("kill -KILL $(head -n 2 pagers | tac)"));
  hang.signal(SIGKILL);
  ASSERT_TRUE(lab_.grows("out"));
  lab_.start(target_);
  ASSERT_TRUE(eventually([&] { return lab_.record(id_)["restarts"] == 2; })) << lab_.must({"show", id_});
  expect_its_result();
}

TEST_F(LiveMigration, DoesNotRunOnWithDamagedPages) {
  const std::string largest = "$(ls -S lab/checkpoints/*/*/1/pre/pages-* | head -n 1)";
  const auto in_root = [&](const std::string& line) {
    output_of(lab_.shell(fmt::format("cd {}; {}", lab_.file(".."), line)));
  };
  migrate_and([&] {
    in_root(fmt::format("cp {0} whole; echo damage | dd of={0} bs=1 seek=30000000 conv=notrunc", largest));
  });
  EXPECT_TRUE(lab_.explains(id_, "its last restore failed"));
  EXPECT_THAT(lab_.must({"show", id_}), HasSubstr("back to its image: a file of its pages has been altered"));
  in_root("cat whole >" + largest);
  ASSERT_TRUE(eventually([&] {
    return lab_.record(id_)["state"] == "running" || lab_.bridle({"restore", id_}).status == 0;
  }));
  expect_its_result();
}

TEST(Migration, LeavesNoFrozenSourceOfAJobThatIsKilledMeanwhile) {
  const Lab lab;
  const std::string id = lab.running_job(kMovableCount);
  const Json before = lab.record(id);
  const std::string target = before["nodes"][0] == "node1" ? "node2" : "node1";
  hold_up_criu(lab, target);
  ASSERT_TRUE(lab.node_comes_to(target, "up"));
  Process move = lab.background({"bridle", "migrate", id});
  ASSERT_TRUE(eventually([&] { return lab.exists("criu-waits"); }));
  Process kill = lab.background({"bridle", "kill", id});
  EXPECT_TRUE(eventually([&] { return !is_alive(before["pid"]); }));
  lab.write("criu-may", "false");
  EXPECT_EQ(kill.wait().status, 0);
  EXPECT_EQ(lab.await_end(id)["reason"], "cancelled");
}

TEST(Migration, IsRefusedWhereTheCpuLacksAFeature) {
  const Lab lab;
  const std::string feature = lab.read("/proc/cpuinfo").find(" sse2") != std::string::npos ? "sse2" : "asimd";
  output_of(lab.shell(fmt::format("sed 's/ {}\\b//' /proc/cpuinfo >cpuinfo", feature)));
  lab.must({"drain", "--node", "node2"});
  ASSERT_TRUE(lab.node_comes_to("node2", "draining"));
  lab.stop("node2");
  lab.start("node2",
            {"unshare", "--mount", "sh", "-c", "mount --bind cpuinfo /proc/cpuinfo && exec \"$@\"", "-"});
  const std::string id = lab.running_job(kMovableCount);
  lab.must({"undrain"}, lab.on("node2"));
  ASSERT_TRUE(lab.node_comes_to("node2", "up"));

  EXPECT_THAT(refusal(lab.bridle({"migrate", id, "--to", "node2"})), HasSubstr(feature));
  lab.write("go", "");
  EXPECT_THAT(lab.await_end(id)["nodes"], ElementsAre("node1"));
  EXPECT_EQ(lab.read("out"), lab.run({"payload", "count", "200", "0"}).out);
}

TEST(Migration, HappensOnceThoughItsNodeOrTheControllerRestartsMeanwhile) {
  const Lab lab({.nodes = 3});
  lab.must({"drain", "--node", "node3"});
  ASSERT_TRUE(lab.node_comes_to("node3", "draining"));
  // It saves itself only when it is let, so the move is under way for as long as the test needs.
  const std::string script =
      "trap 'touch saving; payload await go; rm go saving pid; exit 159' TSTP; "
      "echo $$ >pid; while :; do sleep 0.05; done";
  const std::string id =
      lab.running_job({"--checkpoint", "signal", "--grace", "10m", "--", "sh", "-c", script});
  int moves = 0;
  for (const std::string daemon : {"node3", "controller"}) {
    lab.await_pid("pid");
    const Json before = lab.record(id)["nodes"];
    Process move = lab.background({"bridle", "migrate", id}, lab.on("node3"));
    ASSERT_TRUE(eventually([&] { return lab.exists("saving"); }));
    lab.crash(daemon);
    lab.start(daemon);
    lab.write("go", "");
    EXPECT_EQ(move.wait().status, 0) << daemon;
    const Json record = lab.record(id);
    EXPECT_NE(record["nodes"], before);
    EXPECT_EQ(record["restarts"], ++moves);
  }
}

TEST(ClusterImages, AreListedAndRemovedByTheJobsOwnIdFromAnyNode) {
  const Lab lab;
  const std::string id = lab.running_job({"--checkpoint", "criu", "--", "payload", "hold"});
  const std::string first = lab.record(id)["nodes"][0];
  lab.must({"migrate", id});
  EXPECT_THAT(refusal(lab.bridle({"checkpoints", "rm", id})), HasSubstr("bridle kill " + id));
  lab.must({"checkpoint", "--vacate", id});
  const Json images = lab.json({"checkpoints", "ls"}, lab.on(first));
  ASSERT_EQ(images.size(), 1);
  EXPECT_EQ(images[0]["id"], id);
  EXPECT_THAT(refusal(lab.bridle({"checkpoints", "rm", "1"}, lab.on(first))),
              HasSubstr("a part of job " + id));
  lab.must({"restore", id});

  lab.must({"checkpoint", "--vacate", id});
  lab.must({"checkpoints", "rm", id}, lab.on(first));
  EXPECT_EQ(lab.record(id)["reason"], "cancelled");
  EXPECT_TRUE(eventually([&] { return !has_images(lab); }));
}

TEST(ClusterImages, OutlastAKillUntilTheyAreRemovedAndWhySaysIfTheyWentBefore) {
  const Lab lab({.nodes = 1});
  const std::string killed = lab.running_job({"--checkpoint", "criu", "--", "payload", "hold"});
  lab.must({"checkpoint", killed});
  lab.must({"kill", killed});
  EXPECT_TRUE(has_images(lab));
  lab.must({"checkpoints", "rm", killed});
  EXPECT_TRUE(eventually([&] { return !has_images(lab); }));

  const std::string bereft = lab.running_job({"--checkpoint", "criu", "--", "payload", "hold"});
  lab.must({"checkpoint", "--vacate", bereft});
  std::filesystem::remove_all(lab.file("checkpoints/bridle-0"));
  EXPECT_THAT(refusal(lab.bridle({"restore", bereft})), HasSubstr("was not restored"));
  EXPECT_TRUE(lab.explains(bereft, "its last restore failed"));
}

TEST(ClusterImages, AJobThatADrainMovesStaysSuspended) {
  const Lab lab;
  const RunOptions owner = lab.on("node1", kOwner);
  const std::string id = lab.running_job({"--checkpoint", "signal", "--", "sh", "-c",
                                          "trap 'exit 159' TSTP; echo $$ >pid; while :; do sleep 0.05; done"},
                                         owner);
  lab.await_pid("pid");
  const Json first = lab.record(id)["nodes"];
  lab.must({"suspend", id});
  lab.must({"drain", "--node", first[0], "--in", "0"});
  ASSERT_TRUE(eventually([&] {
    const Json record = lab.record(id);
    return record["nodes"] != first && record["state"] == "suspended";
  }));
  EXPECT_THAT(refusal(lab.bridle({"resume", id}, owner)),
              HasSubstr("job " + id + " is still suspended: an operator"));
  lab.must({"resume", id});
  EXPECT_TRUE(lab.comes_to(id, "running"));
}

TEST(Migration, AJobAtItsTimeLimitIsQueuedAgainByItselfWithinTheCeiling) {
  const Lab lab({.nodes = 1, .settings = {{"nodes", "[[limits]]\nwall_time = '3s'\n"}}});
  const Args job{"--wall-time", "600ms", "--on-limit", "checkpoint", "--", "payload"};
  const std::string finite = lab.submit(join(join({"-o", "out"}, job), {"count", "20", "0.05"}));
  const std::string endless = lab.submit(join(job, {"hold"}));
  EXPECT_EQ(lab.await_end(finite)["exit_code"], 0);
  EXPECT_GE(lab.record(finite)["restarts"], 1);
  EXPECT_EQ(lab.read("out"), lab.run({"payload", "count", "20", "0"}).out);
  EXPECT_EQ(lab.bridle({"wait", endless}).status, 159);
  EXPECT_TRUE(lab.explains(endless, "ceiling"));
}

}  // namespace
}  // namespace bridle::test
