// Real reboots, under a node's own jobs and a cluster's. tools/test runs Reboot1, reboots cleanly, runs
// Reboot2, cuts the power, and runs Reboot3.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/vm/site.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

// Each boot goes on with what the last has left.
class AcrossBoots : public Site {
 protected:
  static void TearDownTestSuite() {}
  void TearDown() override {
    if (HasFailure()) {
      printf("%s", as_root("journalctl --boot all --unit 'bridle*' --lines 60").out.c_str());
    }
  }

  // Jobs are known by name, since only the disk outlasts a boot.
  static void start(const std::string& verb, const std::string& name, const std::string& arguments) {
    output_of(as_user(
        "owner", fmt::format("bridle {0} --name {1} --output {1}.out {2} >{1}.id", verb, name, arguments)));
  }
  static std::string id_of(const std::string& name) { return must(fmt::format("cat ~owner/{}.id", name)); }
  static std::string output(const std::string& name) {
    return as_root(fmt::format("cat ~owner/{}.out", name)).out;
  }

  static testing::AssertionResult comes_to(const std::string& name, std::string_view state) {
    const std::string id = id_of(name);
    const bool reached = eventually(
        [&] {
          const Outcome shown = as_root("bridle show --json " + id);
          return shown.status == 0 && Json::parse(shown.out)["state"] == state;
        },
        Seconds(10));
    return testing::AssertionResult(reached) << as_root("bridle show " + id);
  }

  static void expect_to_count_on(const std::string& name) {
    ASSERT_TRUE(comes_to(name, "running"));
    const size_t before = output(name).size();
    ASSERT_TRUE(eventually([&] { return output(name).size() > before; }));
    const std::string text = output(name);
    EXPECT_EQ(text,
              as_root(fmt::format("/usr/local/bin/payload count {} 0", std::ranges::count(text, '\n'))).out)
        << name;
  }

  static void make_cluster() {
    must("dpkg --install /opt/build/bridle-controller_*.deb");
    do_as_told(must("bridle-controller init /root/rebooted --server 127.0.0.1 --node node1"),
               {"127.0.0.1", "the controller", "node1"});
    must("rm /etc/bridle/bridled.d/compute-node.toml && systemctl reload bridled");
    ASSERT_TRUE(eventually([] { return as_root("bridle nodes | grep ' up '").status == 0; }, Seconds(10)));
  }
};

constexpr const char* kCounts = "--slots 0.5 --checkpoint criu -- payload count 50000 0.2";

class Reboot1 : public AcrossBoots {};

TEST_F(Reboot1, JobsRunAndWait) {
  must(R"(printf '[node]\ncpus = 3\nwhen_full = "wait"\n' >/etc/bridle/bridled.d/room.toml)");
  make_cluster();
  start("submit", "clustered", kCounts);
  ASSERT_TRUE(comes_to("clustered", "running"));
  start("run --detach", "criu", kCounts);
  start("run --detach", "signal", R"(--checkpoint signal -- sh -c 'test $BRIDLE_RESTARTS = 0 || exec cat saved
    trap "echo 42 >saved; exit 159" TSTP; echo ready; while :; do sleep 0.2; done')");
  start("run --detach", "plain", "-- payload hold");
  start("run --detach", "queued", "-- echo ran");
  EXPECT_TRUE(comes_to("queued", "queued"));
  EXPECT_TRUE(eventually([] { return !output("signal").empty() && !output("criu").empty(); }));
}

class Reboot2 : public AcrossBoots {};

TEST_F(Reboot2, AfterACleanRebootSavedAndQueuedJobsGoOn) {
  must("systemctl start ssh");
  expect_to_count_on("criu");
  expect_to_count_on("clustered");
  EXPECT_TRUE(comes_to("signal", "ended"));
  EXPECT_EQ(output("signal"), "ready\n42\n");
  EXPECT_TRUE(comes_to("queued", "ended"));
  EXPECT_EQ(output("queued"), "ran\n");
  EXPECT_EQ(record(id_of("plain"))["reason"], "node-failure");
  EXPECT_THAT(must("bridle why " + id_of("plain")), HasSubstr("the host was shut down"));
}

// Nothing is synced but the test's own notes.
TEST_F(Reboot2, JobsHavePeriodicImages) {
  start("submit", "periodic", fmt::format("--checkpoint-every 5s {}", kCounts));
  ASSERT_TRUE(eventually([] { return record(id_of("periodic"))["checkpoint"]["generation"].is_number(); }));
  start("run --detach", "plain", "-- payload hold");
  start("run --detach", "queued", "-- echo ran");
  EXPECT_TRUE(comes_to("queued", "queued"));
  must("sync ~owner/*.id");
}

class Reboot3 : public AcrossBoots {};

TEST_F(Reboot3, AfterAPowerCutJobsGoOnFromTheirImages) {
  for (const char* name : {"periodic", "clustered", "criu"}) {
    expect_to_count_on(name);
  }
  EXPECT_EQ(record(id_of("periodic"))["restarts"], 1);
  EXPECT_EQ(record(id_of("plain"))["reason"], "node-failure");
  EXPECT_TRUE(comes_to("queued", "ended"));
  EXPECT_EQ(record(id_of("queued"))["exit_code"], 0);
}

}  // namespace
}  // namespace bridle::test
