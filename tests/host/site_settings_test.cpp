// From the settings files to the jobs that they govern.

#include "tests/host/callers.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class SiteSettings : public OutsideTheVm {};

Json limits_given(const Agent& agent, const Args& options, const RunOptions& caller) {
  return agent.record(agent.detach(join(options, {"--output", "/dev/null", "true"}), caller))["limits"];
}

TEST_F(SiteSettings, CheckNamesTheFileTheLineAndTheNearestKey) {
  const Agent agent({.settings = "\xef\xbb\xbf[defaults]\r\nmem = \"1G\"\r\n", .start = false});
  const Args check = {"bridled", "--check", "--config", agent.config()};
  EXPECT_EQ(agent.run(check, by_user(kOwner)).status, 0);

  agent.write((agent.root() / "bridled.d/site.toml").string(),
              "[defaults]\nwalltime = \"1h\"\nmem = \"lots\"\n");
  const auto names_both =
      AllOf(IsRefusedFor("bridled.d/site.toml:2"), IsRefusedFor("wall_time"), IsRefusedFor("site.toml:3"));
  EXPECT_THAT(agent.run(check), names_both);
  EXPECT_THAT(agent.run({"bridled", "--config", agent.config(), "--state-dir", agent.state(), "--socket",
                         agent.socket()}),
              names_both);
  EXPECT_FALSE(agent.exists(agent.state()));
}

TEST_F(SiteSettings, ReloadTakesDropInsAndKeepsTheOldOnAMistake) {
  Agent agent({.settings = "[defaults]\npids = 10\n"});
  const std::string old_job = agent.detach({"payload", "hold"});
  agent.write((agent.root() / "bridled.d/20-later.toml").string(), "[defaults]\npids = 30\n");
  agent.write((agent.root() / "bridled.d/10-early.toml").string(),
              "[defaults]\npids = 20\nenv = { SITE = \"here\" }\n");
  EXPECT_THAT(agent.reload("[defaults]\npids = 10\n"), HasSubstr("reloaded"));
  EXPECT_EQ(agent.control(agent.detach({"payload", "hold"}), "pids.max"), "30");
  EXPECT_EQ(agent.control(old_job, "pids.max"), "10");

  EXPECT_THAT(agent.reload("[defaults]\nenv = { SITE = \"new\" }\n[nod]\n"), HasSubstr("bridled.toml:3"));
  EXPECT_EQ(output_of(agent.bridle({"run", "printenv", "SITE"})), "here");

  std::filesystem::permissions(agent.root() / "bridled.d/20-later.toml", std::filesystem::perms{0666});
  EXPECT_THAT(agent.reload(""), HasSubstr("20-later.toml"));
  EXPECT_EQ(limits_given(agent, {}, {})["pids"], 30);
}

TEST_F(SiteSettings, CeilingsHoldForTheirUsersAndGroups) {
  const Agent agent({.settings = R"(
    [defaults]
    mem = "128M"
    [[limits]]
    pids = 90
    [[limits]]
    groups = ["61500"]
    mem = "64M"
    [[limits]]
    users = [61002]
    cpu_time = "200ms"
  )"});
  const Json plain = limits_given(agent, {}, by_user(kOwner));
  EXPECT_EQ(plain["memory_bytes"], 128 << 20);
  EXPECT_EQ(plain["pids"], 90);
  EXPECT_EQ(plain["cpu_time_seconds"], nullptr);
  EXPECT_EQ(limits_given(agent, {"--mem", "1G"}, by_user(kOwner))["memory_bytes"], 1 << 30);

  const RunOptions member = by_user(kOwner, {61500});
  EXPECT_THAT(agent.bridle({"run", "--mem", "65M", "true"}, member), IsRefusedFor("ceiling of 64"));
  EXPECT_EQ(agent.bridle({"run", "payload", "touch", "99"}, member).status, 137);
  EXPECT_EQ(agent.bridle({"run", "payload", "spin", "60"}, by_user(kStranger)).status, 124);
}

TEST_F(SiteSettings, AFullNodeStartsRefusesOrQueues) {
  const std::string node = "[node]\ncpus = 2\nmemory = \"1G\"\n";
  Agent agent({.settings = node});
  agent.detach({"--mem", "768M", "payload", "await", "go"}, by_user(kOwner));
  const RunOptions stranger = by_user(kStranger);
  EXPECT_EQ(agent.bridle({"run", "--slots", "2", "true"}, stranger).status, 0);

  agent.reload(node + "when_full = \"refuse\"\n");
  EXPECT_THAT(agent.bridle({"run", "--slots", "2", "true"}, stranger), IsRefusedFor("the node is full"));
  EXPECT_THAT(agent.bridle({"run", "--mem", "512M", "true"}, stranger), IsRefusedFor("the node is full"));
  EXPECT_EQ(agent.bridle({"run", "--mem", "256M", "true"}, stranger).status, 0);

  agent.reload(node + "when_full = \"wait\"\n");
  EXPECT_THAT(agent.bridle({"run", "--slots", "3", "true"}, stranger), IsRefusedFor("can never fit"));
  RunOptions with_word = stranger;
  with_word.env["WORD"] = "kept";
  const std::string id = agent.detach({"--slots", "2", "--output", "word", "printenv", "WORD"}, with_word);
  agent.crash();
  agent.start();
  EXPECT_EQ(agent.record(id)["state"], "queued");
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(id)["exit_code"], 0);
  EXPECT_EQ(agent.read("word"), "kept\n");
}

TEST_F(SiteSettings, OnlyOldRecordsOfEndedJobsExpire) {
  Agent agent;
  const std::string live = agent.detach({"payload", "hold"});
  const std::string ended = agent.detach({"true"});
  agent.await_end(ended);
  agent.reload("[records]\nkeep = \"1h\"\n");
  EXPECT_EQ(agent.json({"ls", "--all"}).size(), 2);

  agent.reload("[records]\nkeep = \"1s\"\n");
  EXPECT_TRUE(eventually([&] { return agent.json({"ls", "--all"}).size() == 1; }));
  EXPECT_THAT(agent.bridle({"show", ended}), IsRefusedFor("there is no job"));
  EXPECT_EQ(agent.record(live)["state"], "running");
  EXPECT_NE(agent.detach({"true"}), ended);
}

}  // namespace
}  // namespace bridle::test
