#include "tests/cluster/failover_lab.h"

#include <csignal>

namespace bridle::test {
namespace {

// A bank cannot be added twice, so a request that a new leader carried out again would fail.
constexpr const char* kUser = R"sh(
  for ((turn = 0; ; turn++)); do
    [[ ! -e enough ]] || exit 0
    id=$(bridle submit --slots 0.1 -o /dev/null -- sh -c 'echo $BRIDLE_JOB_ID >>ran; sleep 0.2') && echo "$id" >>accepted &&
      bridle bank add "bank-$0-$turn" && bridle bank rm "bank-$0-$turn" && { ((turn % 3)) || bridle wait "$id"; } || exit
  done)sh";

}  // namespace

FailoverLab::FailoverLab() : JointLab(2, {}, {"--controllers", "2"}) {
  for (const std::string node : {"node1", "node2"}) {
    RunOptions options = on(node);
    options.timeout = Seconds(3600);
    users_.emplace_back(Args{"bash", "-c", kUser, node}, complete(options));
  }
}

std::string FailoverLab::leader() const {
  Json node;
  if (!eventually([&] {
        const Outcome listed = bridle({"nodes", "--json"});
        return listed.status == 0 && (node = Json::parse(listed.out).at(0))["standbys"].size() == 1;
      })) {
    throw std::runtime_error("there is no leader with a standby");
  }
  return node["controller"];
}

std::string FailoverLab::sql(const std::string& query) const {
  return output_of(run({"psql", "-XAtc", query, lines(file("postgres.address")).at(0)}));
}

void FailoverLab::set_cable(const std::string& controller, bool is_in) const {
  output_of(run(inside("hub", is_in ? Args{"ip", "link", "set", controller, "master", "hub"}
                                    : Args{"ip", "link", "set", controller, "nomaster"})));
}

Seconds FailoverLab::fail_over(Failover way) {
  const std::string old = leader();
  let_pass(0.5);
  const size_t logged = log(old).size();
  if (way == Failover::kDatabaseRestart) {
    // Either a crash or a clean stop.
    signal("postgres", random() % 2 == 0 ? SIGQUIT : SIGINT);
    stop("postgres");
    start("postgres");
  }
  const auto began = std::chrono::steady_clock::now();
  if (way == Failover::kPartition) {
    set_cable(old, false);
  } else if (way != Failover::kDatabaseRestart) {
    way == Failover::kKill ? crash(old) : signal(old, SIGSTOP);
  }
  must({"submit", "--wait", "--slots", "0.1", "-o", "/dev/null", "--", "true"});
  const Seconds outage = std::chrono::steady_clock::now() - began;
  let_pass(0.5);
  if (way == Failover::kKill) {
    start(old);
    return outage;
  }
  way == Failover::kPartition ? set_cable(old, true) : signal(old, SIGCONT);
  EXPECT_TRUE(eventually([&] { return log(old).find("no longer the leader", logged) != std::string::npos; }));
  return outage;
}

size_t FailoverLab::expect_nothing_lost_or_doubled() {
  write("enough", "");
  for (Process& user : users_) {
    const Outcome outcome = user.wait();
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
  EXPECT_TRUE(eventually([&] { return must({"ls", "--quiet"}).empty(); })) << must({"ls"});
  EXPECT_EQ(output_of(shell("sort ran >ran.sorted; sort accepted | diff - ran.sorted | head")), "");
  EXPECT_EQ(sql("SELECT count(*) FROM job_records WHERE exit_code IS DISTINCT FROM 0"), "0");
  EXPECT_EQ(sql("SELECT count(*) FROM job_attempts WHERE attempt > 1"), "0");
  EXPECT_EQ(sql("SELECT count(*) FROM job_records WHERE program = 'sh'"),
            std::to_string(lines("accepted").size()));
  return lines("accepted").size();
}

}  // namespace bridle::test
