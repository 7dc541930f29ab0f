// From the settings files to the jobs that they govern.

#include <fmt/format.h>
#include <sysexits.h>

#include "tests/host/callers.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class SiteSettings : public OutsideTheVm {};

Json limits_given(const Agent& agent, const Args& options, const RunOptions& caller) {
  return agent.record(agent.detach(join(options, {"--output", "/dev/null", "true"}), caller))["limits"];
}

// What `doctor` finds wrong with the settings.
std::string settings_findings(const Agent& agent, const RunOptions& caller = {}) {
  const Json diagnosis = Json::parse(agent.bridle({"doctor", "--json"}, caller).out);
  std::string findings;
  for (const Json& check : diagnosis.at("checks")) {
    findings += check["name"] == "settings" && check["ok"] == false ? check.dump() : "";
  }
  return findings;
}

Outcome start_by_hand(const Agent& agent) {
  return agent.run(
      {"bridled", "--config", agent.config(), "--state-dir", agent.state(), "--socket", agent.socket()});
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
  EXPECT_THAT(start_by_hand(agent), names_both);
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

TEST_F(SiteSettings, AStartWithAMistakeGoesOnWithTheLastGoodSettings) {
  Agent agent({.settings = "[defaults]\npids = 10\n"});
  agent.reload("[defaults]\npids = 20\n");
  const std::string wrong_certificate =
      "[cluster]\nname = 'n'\nservers = 'localhost:1'\nauthority = '/no/a.pem'\ncertificate = '/no/c.pem'\n"
      "key = '/no/k.pem'\n";
  for (const auto& [text, cause] : {std::pair<std::string, std::string>{"[defaults]\npdis = 30\n", "pdis"},
                                    {"[defaults\n", "not valid TOML"},
                                    {wrong_certificate, "/no/a.pem"}}) {
    const std::string id = agent.detach({"--cpu-time", "100ms", "payload", "await", "go", "spin", "60"});
    agent.crash();
    agent.write(agent.config(), text);
    agent.write("go", "");
    agent.start();
    EXPECT_EQ(agent.await_end(id)["reason"], "cpu-time");
    std::filesystem::remove(agent.path("go"));
    EXPECT_EQ(limits_given(agent, {}, {})["pids"], 20);
    EXPECT_THAT(agent.log(), AllOf(HasSubstr(cause), HasSubstr("the old settings stay in force")));
    EXPECT_THAT(settings_findings(agent), HasSubstr(cause));
  }
  EXPECT_THAT(settings_findings(agent, by_user(kOwner)), AllOf(HasSubstr("mistake"), Not(HasSubstr("/no/"))));

  agent.write(agent.config(), "[defaults]\npids = 30\n");
  EXPECT_THAT(settings_findings(agent), HasSubstr("reload"));
  agent.reload("[defaults]\npids = 30\n");
  EXPECT_EQ(limits_given(agent, {}, {})["pids"], 30);
  EXPECT_EQ(settings_findings(agent), "");
}

TEST_F(SiteSettings, WithNoGoodSettingsKeptAMistakeStillLetsNoLimitLapse) {
  Agent agent;
  const std::string ended = agent.detach({"true"});
  agent.await_end(ended);
  const std::string id = agent.detach({"--cpu-time", "1200ms", "payload", "await", "go", "spin", "60"});
  const std::string idler = agent.detach({"payload", "hold"});
  ASSERT_EQ(agent.stop(), 0);
  std::filesystem::remove(agent.state() + "/last-good-settings");
  agent.write(agent.config(),
              "[records]\nkeep = '1s'\n[idle]\nafter = '500ms'\naction = 'kill'\ndry_rnu = true\n");
  agent.start();
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(id)["reason"], "cpu-time");
  EXPECT_EQ(agent.record(idler)["state"], "running");
  EXPECT_EQ(agent.record(ended)["state"], "ended");
  EXPECT_THAT(settings_findings(agent), AllOf(HasSubstr("dry_rnu"), HasSubstr("no new job starts")));
  EXPECT_EQ(agent.bridle({"doctor"}).status, 1);

  agent.reload("");
  EXPECT_EQ(agent.bridle({"run", "true"}).status, 0);
  output_of(agent.bridle({"kill", idler}));
  agent.await_end(idler);
  ASSERT_EQ(agent.stop(), 0);
  std::filesystem::remove(agent.state() + "/last-good-settings");
  agent.write(agent.config(), "[nod]\n");
  EXPECT_EQ(start_by_hand(agent).status, EX_CONFIG);
  agent.write(agent.config(), "");
}

TEST_F(SiteSettings, ADamagedCertificateLetsNoLimitLapse) {
  Agent agent;
  const std::string id = agent.detach({"--cpu-time", "100ms", "payload", "await", "go", "spin", "60"});
  agent.write("damaged.pem", "-----BEGIN");
  agent.write(agent.config(),
              fmt::format("[cluster]\nname = 'n'\nservers = 'localhost:1'\nauthority = '{0}'\n"
                          "certificate = '{0}'\nkey = '{0}'\n",
                          agent.path("damaged.pem")));
  agent.restart();
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(id)["reason"], "cpu-time");
  EXPECT_THAT(agent.log(), HasSubstr("damaged.pem"));
  EXPECT_THAT(agent.bridle({"doctor"}).out, HasSubstr("out of its cluster"));
}

TEST_F(SiteSettings, CheckReloadAndDoctorNameWhateverDoesNotExist) {
  const std::string settings = R"(
    [access]
    operators = ["root", 61001, "@root", "absent-operator", "@absent-operators"]
    devices = "absent-gpu-user"
    expedite = "@absent-forecasters"
    [defaults]
    device = "/dev/absent-default"
    [[limits]]
    users = ["absent-student"]
    [[limits]]
    groups = ["absent-class", "0"]
    [devices]
    gpus = ["/dev/full", "/dev/absent-gpu"]
    managed = ["/dev/absent-default", "/etc/passwd"]
    [login]
    uids = "61900-61901"
    cpus = 1
    dry_run = true
    exempt_users = "absent-admin"
    exempt_groups = "absent-admins"
    [notify]
    command = ["/absent/notifier", "argument"]
  )";
  const auto expect_all_named = [](const std::string& said) {
    for (const char* finding :
         {"bridled.toml:3: [access] operators: there is no user 'absent-operator'",
          "group 'absent-operators'", "user 'absent-gpu-user'", "group 'absent-forecasters'",
          "[defaults] device: there is no device", "user 'absent-student'", "group 'absent-class'",
          "goes by the name 'root'", "device '/dev/absent-gpu'", "device '/etc/passwd'",
          "user 'absent-admin'", "group 'absent-admins'", "program '/absent/notifier'"}) {
      EXPECT_THAT(said, HasSubstr(finding));
    }
    for (const char* present : {"user 'root'", "group 'root'", "61001", "/dev/full", "argument"}) {
      EXPECT_THAT(said, Not(HasSubstr(present)));
    }
  };
  Agent agent;
  expect_all_named(agent.reload(settings));
  expect_all_named(settings_findings(agent));
  const Outcome checked = agent.run({"bridled", "--check", "--config", agent.config()});
  EXPECT_EQ(checked.status, 1);
  expect_all_named(checked.err);
}

TEST_F(SiteSettings, AStartWaitsForNeitherTheUserDatabaseNorADevice) {
  Agent agent(
      {.settings = "[access]\noperators = 'ada'\n[devices]\ngpus = '/dev/absent-gpu'\n", .start = false});
  agent.preload(fmt::format(R"(#include <errno.h>
    #include <unistd.h>
    int getpwnam_r(const char* name, void* entry, char* buffer, size_t size, void** found) {{
      while (access("{}", F_OK) != 0) usleep(10000);
      *found = 0;
      return EAGAIN;
    }})",
                            agent.path("timed-out")));
  agent.start();
  EXPECT_EQ(agent.json({"ls"}).size(), 0);
  agent.write("timed-out", "");
  EXPECT_TRUE(
      eventually([&] { return agent.log().find("no device '/dev/absent-gpu'") != std::string::npos; }));
  EXPECT_THAT(agent.log(), HasSubstr("cannot look up the user ada"));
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
