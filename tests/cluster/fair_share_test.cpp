#include <csignal>

#include "common/text/unit_text.h"
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

std::string name_of(uid_t user) { return std::to_string(user); }

Json share_of(const Lab& lab, const std::string& bank, const Json& user = nullptr) {
  const Json rows = lab.json({"share"});
  return *std::find_if(rows.begin(), rows.end(),
                       [&](const Json& row) { return row["bank"] == bank && row["user"] == user; });
}

Time time_in(const Json& text) {
  return parse_time(text.get<std::string>(), time_now(), Tense::kPast).value();
}

TEST(Banks, AJobWhoseOwnerHasLostTheirLastCanGoToTheRoot) {
  const Lab lab({.nodes = 1});
  const RunOptions owner = lab.on("node1", kOwner);
  lab.must({"bank", "add", "arts", "--shares", "1"});
  lab.must({"bank", "grant", "arts", name_of(kOwner)});
  const std::string id = lab.submit({"--hold", "--", "true"}, owner);
  EXPECT_THAT(refusal(lab.bridle({"set", id, "--bank", "root"}, owner)), HasSubstr("not in bank root"));
  lab.must({"bank", "revoke", "arts", name_of(kOwner)});
  lab.must({"release", id}, owner);
  EXPECT_TRUE(lab.explains(id, "no longer in bank arts"));
  lab.must({"set", id, "--bank", "root"}, owner);
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
}

TEST(Banks, PutWhoeverHasUsedLessFirstAndOutlastTheController) {
  const Lab lab({.nodes = 1});
  lab.must({"bank", "add", "science", "--shares", "3"});
  lab.must({"bank", "add", "physics", "--parent", "science", "--shares", "2"});
  lab.must({"bank", "add", "arts", "--shares", "1"});
  lab.must({"bank", "grant", "physics", name_of(kOwner), "--shares", "1"});
  lab.must({"bank", "grant", "arts", name_of(kOwner)});
  lab.must({"bank", "grant", "arts", name_of(kStranger)});
  const RunOptions heavy = lab.on("node1", kOwner);
  const RunOptions light = lab.on("node1", kStranger);
  EXPECT_THAT(refusal(lab.bridle({"submit", "--bank", "physics", "--", "true"}, light)),
              HasSubstr("not in bank physics, but in arts"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--bank", "fysics", "--", "true"}, light)),
              HasSubstr("no bank 'fysics'"));
  EXPECT_THAT(refusal(lab.bridle({"bank", "set", "science", "--parent", "physics"})), HasSubstr("within it"));
  const Json spent = lab.await_end(
      lab.submit({"--wall-time", "1m", "--mem", "100M", "--", "payload", "spin", "0.3"}, heavy));
  EXPECT_EQ(spent["bank"], "physics");

  lab.crash("controller");
  lab.start("controller");
  EXPECT_NEAR(share_of(lab, "science")["usage"], spent["wall_seconds"], 0.01);
  const std::string full = lab.running_job({"--slots", "2", "--", "payload", "hold"});
  const std::string first = lab.submit({"--slots", "2", "--", "sh", "-c", "echo heavy >>order"}, heavy);
  lab.write("order", "", 0666);
  lab.submit({"--slots", "2", "--", "sh", "-c", "echo light >>order"}, light);
  EXPECT_TRUE(lab.explains(first, "number 2 in the queue, of class normal, in bank physics"));
  EXPECT_EQ(share_of(lab, "physics", name_of(kOwner))["normalised_shares"], 0.6);
  EXPECT_THAT(lab.must({"share"}), HasSubstr("   `- physics/"));
  EXPECT_THAT(refusal(lab.bridle({"bank", "rm", "physics"})), HasSubstr(first));
  lab.must({"kill", full});
  lab.await_end(first);
  EXPECT_THAT(lab.lines("order"), ElementsAre("light", "heavy"));

  lab.must({"bank", "grant", "arts", name_of(kOwner), "--default"}, heavy);
  EXPECT_EQ(lab.record(lab.submit({"--hold", "--", "true"}, heavy))["bank"], "arts");
  lab.must({"bank", "rm", "physics"});
  EXPECT_GE(share_of(lab, "science")["usage"], 0.29);
}

TEST(Accounting, CountsEachOfTheClustersJobsOnceBesideWhatItAsked) {
  const Lab lab;
  lab.must({"bank", "add", "lab"});
  lab.must({"bank", "grant", "lab", "root"});
  const Json wide = lab.await_end(lab.submit(
      {"--nodes", "2", "--each-node", "--wall-time", "1m", "--mem", "100M", "--", "payload", "spin", "0.1"}));
  lab.must({"run", "--", "true"});
  const Json banks = lab.json({"usage", "--by", "bank"});
  ASSERT_EQ(banks.size(), 2) << banks;
  EXPECT_EQ(banks[0]["bank"], "lab");
  EXPECT_EQ(banks[0]["jobs"], 1);
  EXPECT_EQ(banks[0]["cpu_seconds"], wide["cpu_seconds"]);
  EXPECT_NEAR(banks[0]["requested_cpu_seconds"], 2 * wide["wall_seconds"].get<double>(), 1e-5);
  EXPECT_EQ(banks[0]["requested_wall_seconds"], 60);
  EXPECT_EQ(banks[0]["requested_memory_bytes"], 100 << 20);
  EXPECT_EQ(banks[0]["used_memory_bytes"], wide["peak_memory_bytes"]);
  EXPECT_EQ(banks[1]["bank"], nullptr);
  EXPECT_EQ(banks[1]["requested_wall_seconds"], nullptr);
  EXPECT_EQ(lab.json({"usage"}).at(0)["jobs"], 2);

  RunOptions far_east = lab.on("node2");
  far_east.env["TZ"] = "UTC-14";
  const std::string day = format_rfc3339(time_in(wide["ended_at"]) + std::chrono::hours(14)).substr(0, 10);
  EXPECT_THAT(lab.must({"usage", "--by", "day", "--csv"}, far_east), HasSubstr("\n" + day + ",1,0,"));

  lab.stop("controller");
  const Outcome partial = lab.bridle({"usage", "--by", "bank", "--csv"});
  EXPECT_THAT(refusal(partial), HasSubstr("only what ran on this node is counted"));
  EXPECT_THAT(partial.out, HasSubstr("cpu_seconds"));
}

TEST(Coordinators, HaveAuthorityOverTheirSubtreeAndNoFurther) {
  const Lab lab({.nodes = 1});
  lab.must({"bank", "add", "lab"});
  lab.must({"bank", "grant", "lab", name_of(kStranger), "--coordinator"});
  const RunOptions coordinator = lab.on("node1", kStranger);
  const RunOptions owner = lab.on("node1", kOwner);
  lab.must({"bank", "add", "team", "--parent", "lab", "--shares", "5"}, coordinator);
  lab.must({"bank", "grant", "team", name_of(kOwner)}, coordinator);
  for (const Args& beyond : {Args{"set", "lab", "--shares", "99"},
                             {"add", "rival"},
                             {"limit", "lab", "--running", "unlimited"},
                             {"limit", "lab", "--each-user", "--nodes", "9"},
                             {"set", "team", "--parent", "root"},
                             {"set", "team", "--gpu-time", "1h"}}) {
    EXPECT_THAT(refusal(lab.bridle(join({"bank"}, beyond), coordinator)), HasSubstr("operator"));
  }
  EXPECT_THAT(refusal(lab.bridle({"bank", "permit", "team", name_of(kOwner), "--expedite", "--for", "1d"},
                                 coordinator)),
              HasSubstr("only pass on"));
  EXPECT_THAT(refusal(lab.bridle({"bank", "grant", "team", name_of(kOwner), "--shares", "9"}, owner)),
              HasSubstr("coordinator"));
  EXPECT_THAT(refusal(lab.bridle({"hold", lab.submit({"--hold", "--", "true"})}, coordinator)),
              HasSubstr("owner"));

  const std::string id = lab.submit({"--hold", "--", "payload", "say", "secret", "hold"}, owner);
  lab.must({"hold", id}, coordinator);
  lab.must({"hold", id});
  EXPECT_THAT(lab.record(id)["queue"]["held_by"], ElementsAre("owner", "coordinator", "operator"));
  EXPECT_THAT(refusal(lab.bridle({"release", id}, owner)), HasSubstr("only an operator"));
  EXPECT_THAT(lab.record(id)["queue"]["held_by"], ElementsAre("coordinator", "operator"));
  EXPECT_THAT(refusal(lab.bridle({"set", id, "--bank", "team"}, owner)), HasSubstr("stays in its bank"));
  EXPECT_THAT(refusal(lab.bridle({"release", id}, coordinator)), HasSubstr("only an operator"));
  EXPECT_THAT(lab.record(id)["queue"]["held_by"], ElementsAre("operator"));
  EXPECT_THAT(lab.must({"set", id, "--priority", "low", "--json"}, coordinator),
              testing::Not(HasSubstr("secret")));
  lab.must({"release", id});
  ASSERT_TRUE(lab.comes_to(id, "running"));
  lab.must({"kill", id}, coordinator);
  EXPECT_EQ(lab.record(id)["reason"], "cancelled");
}

TEST(Limits, RefuseOrHoldBackUntilAPermitSetsThemAside) {
  const Lab lab({.nodes = 1,
                 .settings = {{"node1", "[access]\ndevices = [61001]\n[devices]\ngpus = ['/dev/full']\n"}}});
  const RunOptions owner = lab.on("node1", kOwner);
  lab.must({"bank", "add", "lab"});
  lab.must({"bank", "grant", "lab", name_of(kOwner)});
  EXPECT_THAT(refusal(lab.bridle({"submit", "--gpus", "1", "--", "true"}, owner)),
              HasSubstr("GPU allocation"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--device", "/dev/full", "--", "true"}, owner)),
              HasSubstr("--gpus"));
  lab.must({"bank", "set", "lab", "--gpu-time", "100ms"});
  lab.must({"submit", "--wait", "--gpus", "1", "--", "sleep", "0.1"}, owner);
  EXPECT_THAT(refusal(lab.bridle({"submit", "--gpus", "1", "--", "true"}, owner)), HasSubstr("used up"));

  lab.must({"bank", "limit", "lab", "--each-user", "--running", "1", "--queued", "1", "--job-time", "1h"});
  EXPECT_THAT(refusal(lab.bridle({"submit", "--wall-time", "2h", "--", "true"}, owner)),
              HasSubstr("'job-time'"));
  const std::string first = lab.running_job({"--", "payload", "hold"}, owner);
  EXPECT_EQ(lab.record(first)["limits"]["wall_time_seconds"], 3600);
  EXPECT_THAT(refusal(lab.bridle({"set", first, "--wall-time", "2h"}, owner)), HasSubstr("'job-time'"));
  const std::string second = lab.submit({"--", "true"}, owner);
  EXPECT_TRUE(lab.explains(second, "bank lab allows each user 1 running job"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--", "true"}, owner)), HasSubstr("'queued'"));

  for (const Args& favour :
       {Args{"--exempt", "running"}, {"--class", "expedite"}, {"--force-priority", "1"}}) {
    EXPECT_THAT(refusal(lab.bridle(join({"set", second}, favour), owner)), HasSubstr("needs a grant"));
  }
  lab.must({"bank", "permit", "lab", name_of(kOwner), "--exempt", "running", "--expedite", "--force-priority",
            "--for", "1h"});
  lab.must({"set", second, "--force-priority", "7", "--class", "expedite"}, owner);
  EXPECT_TRUE(lab.explains(second, "7.0000: that was forced"));
  EXPECT_THAT(refusal(lab.bridle({"set", second, "--exempt", "all"}, owner)), HasSubstr("'queued'"));
  lab.must({"set", second, "--exempt", "running"}, owner);
  EXPECT_EQ(lab.await_end(second)["exit_code"], 0);

  lab.must({"bank", "permit", "lab", name_of(kOwner), "--expedite", "--for", "1s"});
  EXPECT_TRUE(eventually([&] {
    return lab.must({"events", "--rule", "permit"}).find("has expired") != std::string::npos;
  }));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--class", "expedite", "--", "true"}, owner)),
              HasSubstr("needs a grant"));
  EXPECT_THAT(lab.must({"events"}), AllOf(HasSubstr("root permitted"), HasSubstr("expedited it"),
                                          HasSubstr("forced its priority to 7"), HasSubstr("exempted it")));
}

TEST(Limits, OnNodesAndSlotsHoldForThoseWhoMustHaveABank) {
  const Lab lab({.settings = {{"controller", "[fair_share]\nrequire_bank = true\n"}}});
  EXPECT_THAT(refusal(lab.bridle({"submit", "--", "true"})), HasSubstr("is in no bank"));
  lab.must({"bank", "add", "lab"});
  lab.must({"bank", "grant", "lab", "root"});
  lab.must({"bank", "limit", "lab", "--job-nodes", "1", "--job-slots", "1"});
  EXPECT_THAT(refusal(lab.bridle({"submit", "--nodes", "2", "--", "true"})), HasSubstr("'job-nodes'"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--slots", "2", "--", "true"})), HasSubstr("'job-slots'"));
  lab.must({"bank", "limit", "lab", "--nodes", "1"});
  lab.running_job({"--wall-time", "1h", "--", "payload", "hold"});
  const std::string second = lab.submit({"--wall-time", "1h", "--", "true"});
  EXPECT_TRUE(lab.explains(second, "'nodes'"));
  lab.must({"bank", "limit", "lab", "--nodes", "unlimited", "--node-time", "90m"});
  EXPECT_TRUE(lab.explains(second, "'node-time'"));
  lab.must({"bank", "limit", "lab", "--node-time", "2h"});
  EXPECT_EQ(lab.await_end(second)["exit_code"], 0);
}

TEST(Banks, AreChargedByTheSitesWeightsAndForgetByItsHalfLife) {
  const std::string weights = "[fair_share]\ncpu_weight = 0\nmemory_weight = 100\nconnect_weight = 2\n";
  const Lab lab({.nodes = 1, .settings = {{"controller", weights}}});
  lab.must({"bank", "add", "lab"});
  lab.must({"bank", "grant", "lab", "root"});
  const Json job =
      lab.await_end(lab.submit({"--slots", "2", "--", "payload", "touch", "50", "sleep", "0.3"}));
  const double cost =
      100 * job["memory_byte_seconds"].get<double>() / (1 << 30) + 2 * 2 * job["wall_seconds"].get<double>();
  EXPECT_NEAR(share_of(lab, "lab")["usage"], cost, cost / 100);
  lab.configure("controller", weights + "half_life = '1s'\n");
  lab.signal("controller", SIGHUP);
  EXPECT_TRUE(eventually([&] { return share_of(lab, "lab")["usage"] < cost / 2; }));
}

TEST(Banks, AreChargedForWhatAJobHoldsEvenIdleOrSuspendedByItsOwner) {
  const Lab lab({.nodes = 1, .settings = {{"nodes", "[node]\nmemory = '1G'\n"}}});
  const std::string id = lab.running_job({"--slots", "0.5", "--mem", "768M", "--", "payload", "await", "go"});
  lab.must({"suspend", id});
  ASSERT_TRUE(eventually([&] { return lab.record(id)["suspended_seconds"] > 0.5; }));
  lab.must({"resume", id});
  lab.write("go", "");
  const Json job = lab.await_end(id);
  const double held = 1.5 * (job["wall_seconds"].get<double>() + job["suspended_seconds"].get<double>());
  EXPECT_NEAR(share_of(lab, "root", "root")["usage"], held, held / 50);
}

TEST(Banks, AreChargedOnceForANodesOwnJobsThoughDaemonsRestart) {
  const Lab lab({.nodes = 1});
  const RunOptions owner = lab.on("node1", kOwner);
  lab.must({"bank", "add", "lab"});
  lab.must({"bank", "grant", "lab", std::to_string(kOwner)});
  const auto usage = [&] { return share_of(lab, "lab")["usage"].get<double>(); };
  const std::string id = lab.must({"run", "--detach", "--slots", "2", "--", "payload", "await", "go"}, owner);
  EXPECT_TRUE(eventually([&] { return usage() > 0; }));
  lab.stop("controller");
  lab.stop("node1");
  lab.start("node1");
  lab.write("go", "");
  const double held = 2 * lab.await_end(id)["wall_seconds"].get<double>();
  lab.start("controller");
  EXPECT_TRUE(eventually([&] { return usage() > held * 0.99; }));
  const double brief = 2 * lab.await_end(lab.must({"run", "--detach", "--slots", "2", "--", "sleep", "0.5"},
                                                  owner))["wall_seconds"]
                               .get<double>();
  EXPECT_TRUE(eventually([&] { return usage() > (held + brief) * 0.99; }));
  EXPECT_NEAR(usage(), held + brief, held / 100);
}

TEST(Totals, OfANodeHoldTheClustersJobsBesideItsOwn) {
  const Lab lab({.nodes = 1,
                 .settings = {{"nodes", "[node]\ncpus = 4\n[[limits]]\ntotal_slots = 2\ntotal_cpus = 2\n"}}});
  const RunOptions owner = lab.on("node1", kOwner);
  EXPECT_THAT(refusal(lab.bridle({"submit", "--slots", "3", "--", "true"}, owner)),
              HasSubstr("total_slots 2"));
  const std::string own = lab.must({"run", "--detach", "--", "payload", "hold"}, owner);
  lab.running_job({"--", "payload", "hold"}, owner);
  EXPECT_THAT(refusal(lab.bridle({"run", "true"}, owner)), HasSubstr("total_slots 2"));
  ASSERT_TRUE(eventually([&] { return lab.json({"nodes"})[0]["free_cpus"] == 2; }));
  const std::string waiting = lab.submit({"--", "true"}, owner);
  EXPECT_TRUE(lab.explains(waiting, "total_slots 2 on node1"));
  lab.must({"submit", "--wait", "--slots", "2", "--", "true"}, lab.on("node1", kStranger));
  lab.must({"kill", own});
  EXPECT_EQ(lab.await_end(waiting)["exit_code"], 0);
}

TEST(Backfill, FillsTheGapAndSaysWhenTheRestWillStart) {
  const Lab lab;
  const std::string running = lab.running_job({"--slots", "2", "--wall-time", "1h", "--", "payload", "hold"});
  const std::string wide = lab.submit({"--nodes", "2", "--slots", "2", "--wall-time", "30m", "--", "true"});
  const std::string slow = lab.submit({"--wall-time", "2h", "--", "true"});
  EXPECT_EQ(lab.bridle({"submit", "--wait", "--wall-time", "30m", "--", "true"}).status, 0);
  EXPECT_TRUE(lab.explains(slow, "job " + wide + " is ahead of it"));
  const auto minutes_until = [&](const std::string& id) {
    return to_seconds(time_in(lab.record(id)["queue"]["estimated_start"]) -
                      time_in(lab.record(running)["started_at"])) /
           60;
  };
  EXPECT_NEAR(minutes_until(wide), 60.17, 0.1);
  EXPECT_NEAR(minutes_until(slow), 90.33, 0.1);
  EXPECT_THAT(lab.must({"ls"}), HasSubstr("STARTS IN"));
  lab.must({"kill", running});
  EXPECT_LE(time_in(lab.await_end(wide)["started_at"]), time_in(lab.await_end(slow)["started_at"]));
}

TEST(Reservations, RunTheForecastOnTimeAboveAResearchLoad) {
  const Lab lab;
  lab.must({"bank", "add", "forecast"});
  lab.must({"bank", "grant", "forecast", "root"});
  const RunOptions researcher = lab.on("node1", kOwner);
  const std::string warned =
      lab.running_job({"--slots", "2", "--warn", "USR1@1s", "--output", "warned", "--", "sh", "-c",
                       "trap 'echo warned' USR1; echo ready; while :; do sleep 0.1; done"},
                      researcher);
  const std::string standby = lab.running_job(
      {"--slots", "2", "--class", "standby", "--", "sh", "-c", "trap '' TERM; sleep 600"}, researcher);
  ASSERT_TRUE(eventually([&] { return lab.read("warned") == "ready\n"; }));
  const Args create{"reserve", "create", "run",     "--nodes", "2",      "--at",    "+8s",
                    "--for",   "3s",     "--every", "1h",      "--bank", "forecast"};
  EXPECT_THAT(refusal(lab.bridle(create, researcher)), HasSubstr("operator"));
  const Json reservation = lab.json(create);
  EXPECT_THAT(
      refusal(lab.bridle({"reserve", "create", "rival", "--nodes", "1", "--at", "+1h", "--for", "1m"})),
      HasSubstr("finds 0"));
  const std::string forecast =
      lab.submit({"--nodes", "2", "--slots", "2", "--begin", reservation["start"], "--", "true"});
  const std::string overrunning = lab.submit({"--wall-time", "10m", "--", "true"}, researcher);

  EXPECT_EQ(lab.await_end(forecast)["exit_code"], 0);
  EXPECT_EQ(lab.record(standby)["reason"], "preempted");
  EXPECT_LE(time_in(lab.record(standby)["ended_at"]), time_in(reservation["start"]));
  const Json made_way = events_with_rule(lab.record(warned), "preemption");
  const Json suspension = *std::find_if(made_way.begin(), made_way.end(),
                                        [](const Json& event) { return event["action"] == "suspend"; });
  EXPECT_LE(time_in(suspension["time"]), time_in(reservation["start"]));
  EXPECT_EQ(suspension["evidence"]["reservation"], "run");
  EXPECT_GE(time_in(lab.await_end(overrunning)["started_at"]), time_in(reservation["end"]));
  EXPECT_TRUE(lab.comes_to(warned, "running"));
  EXPECT_TRUE(eventually([&] { return lab.read("warned") == "ready\nwarned\n"; }));

  lab.crash("controller");
  lab.start("controller");
  EXPECT_EQ(time_in(lab.json({"reserve", "ls"}).at(0)["start"]),
            time_in(reservation["start"]) + std::chrono::hours(1));
  EXPECT_TRUE(lab.explains(lab.submit({"--", "true"}, researcher), "it has no --wall-time"));
  lab.must({"reserve", "rm", "run"});
  EXPECT_TRUE(eventually([&] { return lab.record(warned)["announced_stop"].is_null(); }));
}

TEST(Reservations, HaveAJobThatCanBeSavedVacateAndComeBack) {
  const Lab lab({.nodes = 1});
  const std::string id =
      lab.running_job({"--checkpoint", "criu", "--output", "out", "--", "payload", "count", "50000", "0.01"});
  ASSERT_TRUE(lab.grows("out"));
  lab.must({"reserve", "create", "now", "--nodes", "1", "--at", "+1s", "--for", "1h"});
  ASSERT_TRUE(lab.comes_to(id, "checkpointed")) << lab.must({"why", id});
  lab.must({"reserve", "rm", "now"});
  EXPECT_TRUE(lab.comes_to(id, "running"));
  EXPECT_TRUE(lab.grows("out"));
  EXPECT_EQ(lab.record(id)["restarts"], 1);
}

TEST(Reservations, AreNotHeldUpByALongGrace) {
  const Lab lab({.nodes = 1});
  const std::string id = lab.running_job(
      {"--grace", "1h", "--output", "out", "--", "payload", "ignore", "TERM", "say", "ready", "hold"});
  ASSERT_TRUE(eventually([&] { return lab.read("out") == "ready\n"; }));
  const Process killer = lab.background({"bridle", "kill", id});
  ASSERT_TRUE(lab.explains(id, "being ended"));
  lab.must({"reserve", "create", "now", "--nodes", "1", "--at", "+1s", "--for", "1h"});
  EXPECT_EQ(lab.await_end(id)["signal"], SIGKILL);
}

TEST(Reservations, ReplaceANodeThatLeavesService) {
  const Lab lab;
  EXPECT_THAT(lab.json({"reserve", "create", "later", "--nodes", "1", "--at", "+1d", "--for", "1h", "--user",
                        "root"})["nodes"],
              ElementsAre("node1"));
  lab.must({"drain"});
  EXPECT_TRUE(eventually([&] {
    return lab.json({"reserve", "ls"}).at(0)["nodes"] == Json::array({"node2"});
  }));
}

TEST(Drain, SparesTheBankThatItKeeps) {
  const Lab lab({.nodes = 1});
  lab.must({"bank", "add", "forecast"});
  lab.must({"bank", "add", "night", "--parent", "forecast"});
  lab.must({"bank", "grant", "night", name_of(kOwner)});
  const std::string kept = lab.running_job({"--", "payload", "hold"}, lab.on("node1", kOwner));
  const std::string other = lab.running_job({"--", "payload", "hold"});
  EXPECT_THAT(refusal(lab.bridle({"drain", "--in", "0", "--keep-bank", "forcast"})), HasSubstr("no bank"));
  lab.must({"drain", "--in", "0", "--keep-bank", "forecast"});
  EXPECT_EQ(lab.await_end(other)["reason"], "drained");
  EXPECT_TRUE(lab.explains(lab.submit({"--", "true"}), "kept for bank forecast"));
  EXPECT_EQ(lab.bridle({"submit", "--wait", "--", "true"}, lab.on("node1", kOwner)).status, 0);
  EXPECT_EQ(lab.record(kept)["state"], "running");
}

TEST(Simulate, WritesTheLogBackWithItsWaits) {
  const Sandbox sandbox;
  sandbox.write("log.swf",
                "; a comment\r\n1\t0\t-1\t10\t2 -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1\r\n"
                "2 4 -1 10 2 -1 -1 -1 -1 -1 1 2 2 -1 -1 -1 -1 -1\r\n3 5 -1 -1 2 -1 -1 -1 -1 -1 5 2 2 -1 -1 "
                "-1 -1 -1\r\n");
  sandbox.write("policy.toml", "[priority]\naging = 0.5\n");
  const Args command{"bridle-controller", "simulate", "log.swf", "--cpus", "2", "--config", "policy.toml"};
  const Outcome outcome =
      sandbox.run(join(command, {"--out", "result.swf", "--svg", "result.svg", "--json"}));
  EXPECT_EQ(Json::parse(output_of(outcome))["mean_wait_seconds"], 3);
  EXPECT_THAT(outcome.err, HasSubstr("line 4 is not used: its run time is unknown"));
  EXPECT_THAT(sandbox.read("result.swf"), HasSubstr("\n2 4 6 10 2 "));
  EXPECT_THAT(sandbox.read("result.svg"), HasSubstr("50.0% used"));
  EXPECT_THAT(refusal(sandbox.run(join(command, {"--out", "./log.swf"}))), HasSubstr("overwrite"));
  sandbox.write("policy.toml", "[priority]\nageing = 0.5\n");
  EXPECT_THAT(refusal(sandbox.run(command)), HasSubstr("aging"));
}

}  // namespace
}  // namespace bridle::test
