// The upgrade of a cluster, one daemon at a time.
#include <csignal>

#include "tests/cluster/lab.h"
#include "tests/upgrade/upgrade.h"

namespace bridle::test {
namespace {

class ReleaseInstallation : public Sandbox {
 public:
  ReleaseInstallation() { install_programs(*this, release_directory()); }

  // A wrapper that puts the release's own tools/cluster, and its programs, in place of the new ones.
  [[nodiscard]] Args cluster_tool() const {
    return {"env",
            "BRIDLE_BIN=" + (root() / "bin").string(),
            "sh",
            "-c",
            R"(shift; exec "$0" "$@")",
            release_directory() / "cluster"};
  }
};

// Two nodes of the release, with banks, a reservation, and a job in each state.
class ClusterUpgrade : public testing::Test {
 protected:
  void SetUp() override {
    new_path_ = lab.complete({}).env.at("PATH");
    lab.set_env("PATH", release.complete({}).env.at("PATH"));
    lab.write("ran", "", 0666);
    make_banks();
    make_jobs();
    lab.must({"reserve", "create", "nightly", "--nodes", "1", "--at", "+12h", "--for", "1h", "--every", "1d",
              "--bank", "physics", "--user", owner_name});
    Args states;
    for (const std::string& id : ids_) {
      states.push_back(records_.emplace_back(lab.record(id))["state"]);
    }
    ASSERT_THAT(states,
                ElementsAre("ended", "checkpointed", "suspended", "running", "held", "queued", "queued"));
    for (const Args& report : {Args{"bank", "ls"},
                               {"reserve", "ls"},
                               {"events", "--rule", "bank"},
                               {"events", "--rule", "permit"}}) {
      reports_[report] = lab.json(report);
    }
    shares_ = shares_of_physics();
    ASSERT_GT(shares_["usage"], 0.19);
  }

  // Jobs must go on while the daemon is away, and when the new one has started.
  void upgrade(const std::string& daemon) {
    lab.stop(daemon);
    expect_jobs_to_go_on();
    lab.start(daemon);
    if (daemon == "node1") {
      lab.set_env("PATH", new_path_);
    }
    expect_jobs_to_go_on();
  }

  void expect_jobs_to_go_on() const {
    for (const char* file : {"ticks.node1", "ticks.node2"}) {
      EXPECT_TRUE(lab.grows(file)) << file;
    }
    EXPECT_THAT(jobs_that_started(lab), UnorderedElementsAre(ended_, saved_, suspended_, running_));
  }

  // It ends on both nodes, whether or not they can tell the controller.
  void end_the_witness() const {
    lab.write("enough", "");
    EXPECT_TRUE(eventually([&] { return lab.exists("left.node1") && lab.exists("left.node2"); }));
  }

  void expect_everything_kept() const {
    for (const char* node : {"node1", "node2"}) {
      ASSERT_TRUE(lab.node_comes_to(node, "up")) << node;
    }
    const Json witness = lab.await_end(witness_);
    EXPECT_EQ(witness["reason"], "exited");
    EXPECT_EQ(witness["exit_code"], 0);
    EXPECT_THAT(lab.lines("witnesses"), UnorderedElementsAre("node1", "node2"));
    for (const Json& job : records_) {
      expect_record_kept(job, lab.record(job["id"]));
    }
    for (const auto& [report, answer] : reports_) {
      expect_kept(answer, lab.json(report), report.front());
    }
    const Json shares = shares_of_physics();
    EXPECT_NEAR(shares["usage"], shares_["usage"], 0.001);
    EXPECT_EQ(shares["shares"], shares_["shares"]);
  }

  void expect_jobs_to_finish() const {
    lab.must({"resume", suspended_}, owner);
    lab.write("go", "");
    lab.must({"release", held_}, owner);
    lab.must({"restore", saved_});
    for (const auto& [id, status] :
         {std::pair(running_, 3), {suspended_, 5}, {held_, 6}, {queued_, 8}, {dependent_, 0}, {saved_, 0}}) {
      EXPECT_EQ(lab.await_end(id)["exit_code"], status) << id;
    }
    EXPECT_EQ(lab.read("saved"), whole_count(lab));
    EXPECT_THAT(jobs_that_started(lab), testing::UnorderedElementsAreArray(ids_));
  }

  void expect_banks_to_hold() const {
    EXPECT_THAT(refusal(lab.bridle({"submit", "--wall-time", "3h", "--", "true"}, owner)),
                HasSubstr("'job-time'"));
    const std::string id = lab.submit({"--class", "expedite", "--", "true"}, owner);
    EXPECT_THAT(join(ids_, {witness_}), testing::Not(testing::Contains(id)));
    EXPECT_EQ(lab.await_end(id)["bank"], "arts");
  }

  void expect_steps_once_the_broker_is_updated() const {
    output_of(lab.run({"bridle-controller", "update-brokers", lab.file("setup")}));
    lab.signal("broker", SIGHUP);
    EXPECT_EQ(lab.must({"shell", "--node", "node2", "--slots", "0.25", "--", "echo", "hello"}, owner),
              "hello");
  }

  const ReleaseInstallation release;
  Lab lab{{.settings = {{"controller", "[nodes]\nsilence = '3s'\n"}}, .wrapper = release.cluster_tool()}};
  const RunOptions owner = lab.on("node1", kOwner);
  const std::string owner_name = std::to_string(kOwner);

 private:
  static constexpr const char* kWitness = R"(
    echo $BRIDLE_NODE >>witnesses
    until [ -e enough ]; do echo >>ticks.$BRIDLE_NODE; sleep 0.1; done
    touch left.$BRIDLE_NODE)";

  void make_banks() const {
    for (const Args& change :
         {Args{"add", "science", "--shares", "3", "--gpu-time", "5h"},
          {"add", "physics", "--parent", "science", "--shares", "2"},
          {"add", "arts"},
          {"grant", "physics", owner_name, "--shares", "4"},
          {"grant", "arts", owner_name, "--default"},
          {"grant", "science", std::to_string(kStranger), "--coordinator"},
          {"limit", "science", "--running", "20"},
          {"limit", "arts", "--each-user", "--job-time", "2h"},
          {"limit", "arts", "--user", owner_name, "--queued", "9"},
          {"permit", "arts", owner_name, "--expedite", "--exempt", "running", "--for", "1d"}}) {
      lab.must(join({"bank"}, change));
    }
  }

  std::string submit(const Args& args, const RunOptions& caller = {}) {
    return ids_.emplace_back(lab.submit(join({"--slots", "0.25", "--wall-time", "1h"}, args), caller));
  }

  std::string start(const Args& args, const RunOptions& caller = {}) {
    std::string id = submit(args, caller);
    EXPECT_TRUE(eventually([&] { return std::ranges::count(jobs_that_started(lab), id) > 0; }));
    return id;
  }

  void make_jobs() {
    ended_ = start(join({"--bank", "physics", "--name", "done", "--mem", "100M"},
                        noting_its_start({"spin", "0.2", "exit", "7"})),
                   owner);
    lab.await_end(ended_);
    saved_ = start(counting_to("saved"));
    await_count(lab, "saved");
    lab.must({"checkpoint", "--vacate", saved_});
    suspended_ = start(noting_its_start({"await", "go", "exit", "5"}), owner);
    lab.must({"suspend", suspended_}, owner);
    running_ = start(noting_its_start({"await", "go", "exit", "3"}), owner);
    EXPECT_TRUE(lab.comes_to(suspended_, "suspended") && lab.comes_to(running_, "running"));
    witness_ =
        lab.running_job(join({"--slots", "0.25", "--wall-time", "1h", "--nodes", "2", "--each-node", "--"},
                             {"sh", "-c", kWitness}));
    held_ = submit(join({"--hold", "--priority", "high"}, noting_its_start({"exit", "6"})), owner);
    dependent_ = submit(join({"--after", "fail:" + running_}, noting_its_start({"exit", "0"})), owner);
    lab.write("script", "#BRIDLE --nodes 2\necho $BRIDLE_JOB_ID >>ran\nexit $1\n");
    queued_ = submit({"--slots", "2", "script", "8"}, owner);
    std::filesystem::remove(lab.path("script"));
  }

  [[nodiscard]] Json shares_of_physics() const {
    const std::vector<Json> rows = lab.json({"share"});
    const auto row = std::ranges::find_if(
        rows, [&](const Json& each) { return each["bank"] == "physics" && each["user"] == owner_name; });
    return row == rows.end() ? Json::object() : *row;
  }

  std::string new_path_;
  Args ids_;
  std::string ended_;
  std::string saved_;
  std::string suspended_;
  std::string running_;
  std::string held_;
  std::string dependent_;
  std::string queued_;
  std::string witness_;  // it runs on both nodes, and shows that it does
  std::vector<Json> records_;
  std::map<Args, Json> reports_;
  Json shares_;
};

TEST_F(ClusterUpgrade, WithTheControllerFirst) {
  upgrade("controller");
  upgrade("node1");
  EXPECT_TRUE(eventually([&] {
    return lab.bridle({"nodes"}).err.find("node2: it speaks protocol 1") != std::string::npos;
  })) << lab.bridle({"nodes"});
  end_the_witness();
  lab.stop("node2");
  lab.start("node2");
  expect_everything_kept();
  expect_jobs_to_finish();
  expect_banks_to_hold();
  expect_steps_once_the_broker_is_updated();
}

TEST_F(ClusterUpgrade, WithTheAgentsFirst) {
  upgrade("node1");
  upgrade("node2");
  EXPECT_TRUE(eventually([&] {
    return lab.bridle({"doctor"}).out.find("the controller speaks protocol 1") != std::string::npos;
  }));
  end_the_witness();
  lab.stop("controller");
  lab.start("controller");
  expect_everything_kept();
  expect_jobs_to_finish();
  expect_banks_to_hold();
}

}  // namespace
}  // namespace bridle::test
