// A controller whose store is put back from a backup, or lost.
#include <filesystem>

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

const Args kNoteRun{"--", "sh", "-c", "echo $BRIDLE_JOB_ID >>ran; exit 3"};

Outcome keep_store(const Lab& lab, const std::string& verb, const std::string& file = "backup") {
  return lab.run({"bridle-controller", verb, file, "--state-dir", lab.file("controller.state")});
}

// What happens after a backup, or after the cluster was made.
struct LaterJobs {
  explicit LaterJobs(const Lab& lab)
      : ended(lab.submit(kNoteRun, lab.on("node1", kOwner))),
        running(lab.running_job({"--", "payload", "mark", "pid", "await", "go", "exit", "5"},
                                lab.on("node1", kOwner))),
        cancelled(lab.submit(join({"--begin", "+1h"}, kNoteRun), lab.on("node1", kOwner))),
        waiting(lab.submit(join({"--after", "any:" + running}, kNoteRun), lab.on("node1", kOwner))) {
    lab.await_end(ended);
    lab.must({"kill", cancelled});
  }

  void expect_taken_back(const Lab& lab, Args also_ran = {}) const {
    const RunOptions stranger = lab.on("node2", kStranger);
    const std::string fresh = lab.running_job({"--", "payload", "hold"}, stranger);
    EXPECT_GT(std::stoi(fresh.substr(1)), std::stoi(waiting.substr(1)));
    EXPECT_EQ(lab.must({"exec", fresh, "--node", lab.record(fresh)["nodes"][0], "--", "id", "-u"}, stranger),
              std::to_string(kStranger));
    lab.must({"kill", fresh}, stranger);

    EXPECT_EQ(lab.record(running)["state"], "running");
    EXPECT_EQ(lab.record(running)["uid"], kOwner);
    EXPECT_EQ(lab.record(ended)["exit_code"], 3);
    EXPECT_EQ(lab.record(cancelled)["reason"], "cancelled");
    lab.must({"suspend", running});
    lab.must({"resume", running});
    lab.write("go", "");
    EXPECT_EQ(lab.await_end(running)["exit_code"], 5);
    EXPECT_EQ(lab.await_end(waiting)["exit_code"], 3);
    EXPECT_THAT(lab.lines("ran"),
                testing::UnorderedElementsAreArray(join(std::move(also_ran), {ended, waiting})));
    EXPECT_EQ(lab.lines("pid").size(), 1);
  }

  std::string ended;
  std::string running;
  std::string cancelled;
  std::string waiting;
};

TEST(Backup, AnOlderCopyOfTheStoreLosesNoJobAndRunsNoneTwice) {
  const Lab lab;
  const std::string store = lab.file("controller.state/cluster.db");
  const std::string early = lab.submit(join({"--hold"}, kNoteRun), lab.on("node1", kOwner));
  lab.stop("controller");
  output_of(lab.run({"sqlite3", store, ".backup copy"}));
  lab.start("controller");
  lab.must({"release", early});
  lab.await_end(early);
  const LaterJobs later(lab);
  lab.stop("controller");
  output_of(lab.shell(fmt::format("rm -f {0}-wal {0}-shm; cp copy {0}", store)));
  lab.start("controller");
  later.expect_taken_back(lab, {early});
  EXPECT_EQ(lab.record(early)["exit_code"], 3);
}

TEST(Backup, ALostStoreIsMadeAgainFromTheNodes) {
  const Lab lab;
  const LaterJobs later(lab);
  lab.crash("controller");
  std::filesystem::remove_all(lab.file("controller.state"));
  lab.start("controller");
  later.expect_taken_back(lab);
}

TEST(Backup, OfALiveStoreIsRestoredWithItsBanks) {
  const Lab lab;
  lab.must({"bank", "add", "physics"});
  output_of(keep_store(lab, "backup"));
  EXPECT_EQ(output_of(lab.run({"stat", "-c", "%a", "backup"})), "600");
  const LaterJobs later(lab);
  EXPECT_THAT(keep_store(lab, "restore").err, HasSubstr("stop it"));
  lab.crash("controller");
  lab.write("notes", "this is no store\n");
  lab.write("empty", "");
  output_of(lab.shell("head -c -1 backup >short"));
  EXPECT_THAT(keep_store(lab, "backup", "notes").err, HasSubstr("not an earlier backup"));
  for (const std::string& wrong :
       Args{"notes", "empty", "missing", "short", lab.file("node1.state/jobs.db")}) {
    EXPECT_THAT(keep_store(lab, "restore", wrong).err, HasSubstr("nothing was changed")) << wrong;
  }
  output_of(keep_store(lab, "restore"));
  lab.start("controller");
  later.expect_taken_back(lab);
  EXPECT_THAT(lab.must({"share"}), HasSubstr("physics"));
}

// The node that the job's end came from reports last.
TEST(Backup, AJobOnTwoNodesKeepsItsEndAndARequeuedOneItsFirstRun) {
  const Lab lab;
  const std::string twice =
      lab.submit({"--node", "node2", "--", "payload", "spin", "0.2", "exit", "1"}, lab.on("node2"));
  lab.await_end(twice);
  const std::string wide = lab.running_job({"--nodes", "2", "--", "payload", "await", "go"});
  const std::string first = lab.record(wide)["nodes"][0];
  output_of(keep_store(lab, "backup"));
  lab.write("go", "");
  lab.await_end(wide);
  lab.must({"requeue", twice});
  const Json cpu = lab.await_end(twice)["cpu_seconds"];
  const RunOptions other = lab.on(first == "node1" ? "node2" : "node1");
  lab.stop("controller");
  lab.stop(first);
  output_of(keep_store(lab, "restore"));
  lab.start("controller");
  lab.must({"submit", "--wait", "--", "true"}, other);
  lab.start(first);
  EXPECT_EQ(lab.await_end(wide)["reason"], "exited");
  EXPECT_TRUE(eventually([&] { return lab.record(twice)["cpu_seconds"] == cpu; })) << lab.record(twice);
}

TEST(Backup, AnArrayCountsATaskThatWasCancelledThenAndHasRunSince) {
  const Lab lab({.nodes = 1});
  const std::string first =
      lab.submit({"--array", "1-2", "--", "sh", "-c", "test $BRIDLE_ARRAY_INDEX = 1 -o -e mended"});
  const std::string second = lab.submit({"--array", "1-2", "--after", "each:" + first, "--", "true"});
  lab.await_end(second);
  lab.await_end(first);
  output_of(keep_store(lab, "backup"));
  lab.write("mended", "");
  lab.must({"requeue", "--failed", first});
  lab.must({"wait", second});
  lab.stop("controller");
  output_of(keep_store(lab, "restore"));
  lab.start("controller");
  lab.must({"submit", "--wait", "--", "true"});
  EXPECT_EQ(lab.await_end(second)["array"]["succeeded"], 2);
  lab.must({"requeue", second});
  lab.must({"wait", second});
}

TEST(Backup, AJobThatWasVacatedByHandOnTwoNodesWaitsToBeRestored) {
  const Lab lab;
  const std::string id = lab.trapping_job({"--nodes", "2", "--checkpoint", "signal"}, "'exit 159' TSTP");
  lab.must({"checkpoint", "--vacate", id});
  ASSERT_TRUE(lab.comes_to(id, "checkpointed"));
  lab.stop("controller");
  std::filesystem::remove_all(lab.file("controller.state"));
  lab.start("controller");
  lab.must({"submit", "--wait", "--nodes", "2", "--slots", "2", "--", "true"});
  EXPECT_EQ(lab.record(id)["state"], "checkpointed");
  EXPECT_EQ(lab.lines("trapping").size(), 1);
}

TEST(Backup, ASecondControllerWithAStoreOfItsOwnGivesWay) {
  const Lab lab;
  lab.must({"bank", "add", "physics"});
  const LaterJobs later(lab);
  const Outcome second =
      lab.run({"bridle-controller", "--config", lab.file("controller.toml"), "--state-dir", "other"});
  EXPECT_EQ(second.status, 78);
  EXPECT_THAT(second.err, HasSubstr("another controller is running"));
  later.expect_taken_back(lab);
  EXPECT_THAT(lab.must({"share"}), HasSubstr("physics"));
}

TEST(Backup, ANodeLearnsOfAnEndThatItWasAwayFor) {
  const Lab lab;
  const std::string id = lab.submit({"--begin", "+1h", "--", "true"}, lab.on("node2"));
  output_of(keep_store(lab, "backup"));
  lab.stop("node2");
  lab.must({"kill", id});
  lab.start("node2");
  ASSERT_TRUE(eventually([&] {
    return lab.run({"sqlite3", "-readonly", lab.file("node2.state/jobs.db"),
                    "SELECT count(time_usec) FROM receipts"})
               .out == "1\n";
  }));
  lab.stop("controller");
  output_of(keep_store(lab, "restore"));
  lab.start("controller");
  EXPECT_EQ(lab.record(id)["reason"], "cancelled");
}

TEST(Backup, AJobThatMayHaveRunOnASilentNodeWaitsForThatNode) {
  const Lab lab;
  lab.must({"drain"});
  lab.must({"drain", "--node", "node2"});
  ASSERT_TRUE(lab.node_comes_to("node1", "draining") && lab.node_comes_to("node2", "draining"));
  const std::string id = lab.submit({"--", "payload", "mark", "pid", "await", "go"});
  output_of(keep_store(lab, "backup"));
  lab.must({"undrain", "--node", "node2"});
  ASSERT_TRUE(lab.comes_to(id, "running"));
  const std::string known_only_there = lab.submit({"--hold", "--", "true"}, lab.on("node2"));
  lab.stop("node2");
  lab.stop("controller");
  lab.must({"undrain"});
  std::filesystem::remove_all(lab.file("controller.state"));
  output_of(keep_store(lab, "restore"));
  lab.start("controller");

  EXPECT_NE(lab.submit({"--wait", "--", "true"}), known_only_there);
  EXPECT_TRUE(lab.explains(id, "has not been heard since (node2)"));
  lab.start("node2");
  EXPECT_TRUE(lab.comes_to(id, "running"));
  lab.write("go", "");
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  EXPECT_EQ(lab.lines("pid").size(), 1);
  EXPECT_EQ(lab.record(known_only_there)["state"], "held");
}

}  // namespace
}  // namespace bridle::test
