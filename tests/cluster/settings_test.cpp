// Mistakes in the settings of a cluster's daemons.

#include <sysexits.h>

#include <csignal>

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

TEST(ClusterSettings, DaemonsThatStartWithAMistakeGoOnWithTheLastGoodSettings) {
  const Lab lab({.nodes = 1});
  const std::string id = lab.running_job({"--", "payload", "await", "go", "exit", "7"});
  for (const char* name : {"controller", "node1"}) {
    lab.stop(name);
    lab.configure(name, "[acess]\n");
    lab.start(name);
    EXPECT_TRUE(eventually([&] { return lab.log(name).find("old settings stay") != std::string::npos; }));
    EXPECT_THAT(lab.log(name), HasSubstr("'acess'"));
  }
  lab.write("go", "");
  EXPECT_EQ(lab.await_end(id)["exit_code"], 7);
  EXPECT_EQ(lab.await_end(lab.submit({"--", "true"}))["exit_code"], 0);
  EXPECT_THAT(lab.must({"doctor"}),
              AllOf(HasSubstr("controller.d/test.toml:1"), HasSubstr("node1.d/test.toml:1")));

  const Outcome first =
      lab.run({"bridle-controller", "--config", lab.file("controller.toml"), "--state-dir", "new"});
  EXPECT_EQ(first.status, EX_CONFIG) << first;
  EXPECT_THAT(first.err, HasSubstr("'acess'"));
}

TEST(ClusterSettings, ANodeWithNoGoodSettingsRejoinsOnceTheyAreCorrected) {
  const Lab lab({.nodes = 1});
  const std::string id = lab.running_job({"--", "payload", "await", "go", "exit", "7"});
  lab.stop("node1");
  std::filesystem::remove(lab.file("node1.state/last-good-settings"));
  lab.configure("node1", "[cluster]\nkey = '/no/key.pem'\n");
  lab.start("node1");
  lab.write("go", "");
  EXPECT_TRUE(eventually([&] { return lab.json({"ls"}).empty(); }));
  lab.configure("node1", "");
  lab.signal("node1", SIGHUP);
  ASSERT_TRUE(lab.node_comes_to("node1", "up"));
  EXPECT_EQ(lab.await_end(id)["exit_code"], 7);
}

TEST(ClusterSettings, CheckReloadAndDoctorNameWhoeverDoesNotExist) {
  const Lab lab({.nodes = 1});
  EXPECT_THAT(lab.must({"doctor"}), testing::ContainsRegex("controller +the settings are valid"));
  lab.write(lab.file("controller.d/zones.toml"), R"(
    [access]
    operators = ["absent-operator"]
    expedite = ["@absent-forecasters"]
    [[domain]]
    name = "all"
    users = ["absent-in-domain"]
    groups = ["absent-domain-group"]
    [[region]]
    name = "one"
    nodes = "node1"
    users = ["absent-in-region"]
    groups = ["absent-region-group"])");
  const auto names_all =
      AllOf(HasSubstr("user 'absent-operator'"), HasSubstr("group 'absent-forecasters'"),
            HasSubstr("user 'absent-in-domain'"), HasSubstr("group 'absent-domain-group'"),
            HasSubstr("user 'absent-in-region'"), HasSubstr("group 'absent-region-group'"));
  EXPECT_THAT(refusal(lab.run({"bridle-controller", "--check", "--config", lab.file("controller.toml")})),
              names_all);
  lab.signal("controller", SIGHUP);
  ASSERT_TRUE(eventually([&] { return lab.log("controller").find("reloaded") != std::string::npos; }));
  EXPECT_THAT(lab.log("controller"), names_all);
  EXPECT_THAT(lab.must({"doctor"}), names_all);
}

}  // namespace
}  // namespace bridle::test
