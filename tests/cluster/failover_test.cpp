// Controllers that share a PostgreSQL store. `tools/bench failover` makes a hundred failovers.
#include "tests/cluster/failover_lab.h"

namespace bridle::test {
namespace {

Outcome keep_store(const Lab& lab, const std::string& verb, const std::string& file) {
  return lab.run({"bridle-controller", verb, file, "--config", lab.file("controller.toml"), "--state-dir",
                  lab.file("controller.state")});
}

TEST(Standby, TakesOverWithNoJobLostOrDoubledAndNoCommandFailed) {
  FailoverLab lab;
  for (const Failover way : kFailovers) {
    lab.fail_over(way);
  }
  EXPECT_GT(lab.expect_nothing_lost_or_doubled(), kFailovers.size());
}

TEST(Standby, TakesOverFromALeaderThatHasLostOnlyItsBroker) {
  FailoverLab lab;
  const std::string old = lab.leader();
  output_of(lab.run(lab.inside(old, {"/usr/sbin/nft",
                                     "table inet cut { chain out { type filter hook output priority 0; "
                                     "tcp dport != 5432 meta l4proto tcp reject with tcp reset; }; }"})));
  lab.must({"submit", "--wait", "--slots", "0.1", "--", "true"});
  EXPECT_THAT(lab.log(old), HasSubstr("no longer the leader: it has no broker"));
  lab.expect_nothing_lost_or_doubled();
}

TEST(Standby, NodesAndDoctorSayWhoLeads) {
  const Lab lab({.nodes = 1, .options = {"--controllers", "2"}});
  const auto comes_to_say = [&](const std::string& verb, const std::string& text) {
    return eventually([&] { return lab.bridle({verb}).out.find(text) != std::string::npos; });
  };
  EXPECT_TRUE(comes_to_say("nodes", "Controller controller leads, and controller2 stands by"));
  lab.stop("controller");
  EXPECT_TRUE(comes_to_say("doctor", "controller2 leads, and has no standby"));
}

TEST(Postgres, BackupAndRestoreMoveASiteThereAndBack) {
  const Lab lab({.nodes = 1, .options = {"--controllers", "1"}});
  const std::string settings = lab.read(lab.file("controller.d/00-store.toml"));
  const auto history = [&] {
    return lab.must({"ls", "--all", "--tasks", "--json"}) + lab.must({"events", "--json"});
  };
  const auto move_to = [&](const std::string& store) {
    const std::string before = history();
    output_of(keep_store(lab, "backup", "copy"));
    lab.stop("controller");
    lab.write(lab.file("controller.d/00-store.toml"), store);
    output_of(keep_store(lab, "restore", "copy"));
    lab.start("controller");
    EXPECT_EQ(history(), before);
  };
  lab.must({"bank", "add", "physics"});
  lab.must({"submit", "--wait", "--array", "1-2", "--name", "it's; DROP TABLE jobs", "--", "true"});
  const std::string held = lab.submit({"--hold", "--", "sh", "-c", "exit 7"});
  EXPECT_THAT(keep_store(lab, "restore", "missing").err, HasSubstr("stop it"));
  move_to("");
  lab.must({"submit", "--wait", "--", "true"});
  move_to(settings);
  EXPECT_FALSE(lab.exists(lab.file("controller.state/cluster.db")));
  lab.must({"release", held});
  EXPECT_EQ(lab.await_end(held)["exit_code"], 7);
  EXPECT_EQ(lab.submit({"--", "true"}), "c4");
  EXPECT_THAT(lab.must({"share"}), HasSubstr("physics"));
}

TEST(Postgres, IsNotBegunAfreshBesideAStoreThatWasNotMoved) {
  const Lab lab({.nodes = 1, .options = {"--controllers", "1"}});
  const std::string file = lab.file("controller.state/cluster.db");
  lab.stop("controller");
  output_of(keep_store(lab, "backup", "copy"));
  output_of(lab.run({"mv", "copy", file}));
  output_of(lab.run({"psql", "-Xc", "DROP SCHEMA public CASCADE; CREATE SCHEMA public",
                     lab.lines(lab.file("postgres.address")).at(0)}));
  const Outcome refused = lab.run({"bridle-controller", "--config", lab.file("controller.toml"),
                                   "--state-dir", lab.file("controller.state")});
  EXPECT_EQ(refused.status, 78);
  EXPECT_THAT(refused.err, HasSubstr("bridle-controller restore"));
  output_of(keep_store(lab, "restore", file));
  lab.start("controller");
  lab.must({"submit", "--wait", "--", "true"});
}

}  // namespace
}  // namespace bridle::test
