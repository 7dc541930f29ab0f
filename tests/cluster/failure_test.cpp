#include <algorithm>

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

// Brief jobs that each leave one line, and on every node one that overruns a limit when it is told to.
class Load {
 public:
  explicit Load(const Lab& lab) : lab_(lab) {
    for (int count = 0; count < 2; ++count) {
      limited_.push_back(lab.running_job({"--slots", "1.5", "--cpu-time", "300ms", "--", "payload", "mark",
                                          "limited", "await", "overrun", "spin", "60"}));
    }
    add();
  }

  void add() {
    for (int count = 0; count < 10; ++count) {
      brief_.push_back(
          lab_.submit({"--slots", "0.25", "--", "sh", "-c", "echo $BRIDLE_JOB_ID >>ran; sleep 0.2"}));
    }
  }

  [[nodiscard]] bool limits_act() const {
    lab_.write("overrun", "");
    return eventually([&] {
      const Args pids = lab_.lines("limited");
      return pids.size() == 2 &&
             std::ranges::none_of(pids, [](const auto& pid) { return is_alive(std::stoi(pid)); });
    });
  }

  void expect_each_ran_once() const {
    for (const std::string& id : limited_) {
      EXPECT_EQ(lab_.await_end(id)["reason"], "cpu-time") << id;
    }
    for (const std::string& id : brief_) {
      EXPECT_EQ(lab_.await_end(id)["exit_code"], 0) << id;
    }
    EXPECT_THAT(lab_.lines("ran"), testing::UnorderedElementsAreArray(brief_));
    EXPECT_EQ(lab_.lines("limited").size(), 2);
    for (const char* node : {"node1", "node2"}) {
      EXPECT_THAT(lab_.json({"ls"}, lab_.on(node)), IsEmpty());
    }
  }

 private:
  const Lab& lab_;
  Args limited_;
  Args brief_;
};

void lose_for_a_while(const std::string& name) {
  const Lab lab;
  Load load(lab);
  lab.crash(name);
  EXPECT_TRUE(load.limits_act());
  lab.start(name);
  ASSERT_TRUE(lab.node_comes_to("node1", "up"));
  load.add();
  load.expect_each_ran_once();
}

TEST(Crashes, OfTheControllerLoseNothing) { lose_for_a_while("controller"); }

TEST(Crashes, OfTheBrokerLoseNothing) { lose_for_a_while("broker"); }

TEST(Crashes, OfAnAgentLoseNothing) {
  const Lab lab;
  Load load(lab);
  lab.crash("node2");
  load.add();
  lab.start("node2");
  EXPECT_TRUE(load.limits_act());
  load.expect_each_ran_once();
}

TEST(Crashes, LeaveNoPreemptedJobFrozen) {
  const Lab lab({.nodes = 1});
  const std::string id =
      lab.running_job({"--slots", "2", "--output", "out", "--", "payload", "count", "50000", "0.01"});
  lab.running_job({"--class", "expedite", "--slots", "2", "--", "payload", "await", "go"});
  ASSERT_TRUE(lab.comes_to(id, "suspended"));
  lab.crash("controller");
  lab.crash("node1");
  lab.write("go", "");
  lab.start("node1");
  lab.start("controller");
  EXPECT_TRUE(lab.grows("out"));
}

// Each in turn, so that every client loses the one that it uses.
TEST(Crashes, OfOneBrokerInThreeStopNothing) {
  const Lab lab({.options = {"--brokers", "3"}});
  Load load(lab);
  EXPECT_TRUE(load.limits_act());
  for (const char* name : {"broker", "broker2", "broker3"}) {
    lab.crash(name);
    lab.submit({"--wait", "--nodes", "2", "--slots", "0.25", "--", "true"});
    lab.start(name);
  }
  load.expect_each_ran_once();
}

TEST(Crashes, LeaveNothingThatDownMisses) {
  const Lab lab({.nodes = 1});
  lab.must({"suspend", lab.running_job({"--", "payload", "hold"})});
  lab.crash("node1");
}

// A network namespace, which lasts as long as this.
class Network {
 public:
  Network() : holder_({"unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && exec sleep 600"}) {
    holder_.await_output("ready");
  }
  [[nodiscard]] pid_t pid() const { return holder_.pid(); }
  [[nodiscard]] Args enter() const { return {"nsenter", fmt::format("--net=/proc/{}/ns/net", pid())}; }
  void shell(const std::string& script) const {
    output_of(run_command(join(enter(), {"sh", "-ec", script})));
  }

 private:
  Process holder_;
};

TEST(Partition, LosesNothing) {
  const Network near;
  const Network far;
  near.shell(fmt::format("ip link add wire type veth peer name wire netns {}", far.pid()));
  near.shell("ip address add 192.0.2.1/24 dev wire; ip link set wire up");
  far.shell("ip address add 192.0.2.2/24 dev wire; ip link set wire up");
  const Lab lab({.options = {"--address", "192.0.2.1"},
                 .settings = {{"controller", "[nodes]\nsilence = \"3s\"\n"}},
                 .wrapper = near.enter()});
  lab.stop("node2");
  lab.start("node2", far.enter());
  lab.submit({"--wait", "--nodes", "2", "--", "true"});
  Load load(lab);

  // Packets vanish, and neither side is told.
  near.shell(
      "nft 'add table ip cut; add chain ip cut in { type filter hook input priority 0; };"
      "add chain ip cut out { type filter hook output priority 0; };"
      "add rule ip cut in iifname wire drop; add rule ip cut out oifname wire drop'");
  load.add();
  EXPECT_TRUE(load.limits_act());
  EXPECT_TRUE(lab.node_comes_to("node2", "down"));
  lab.submit({"--wait", "--", "true"});

  near.shell("nft delete table ip cut");
  EXPECT_TRUE(lab.node_comes_to("node2", "up"));
  load.expect_each_ran_once();
}

}  // namespace
}  // namespace bridle::test
