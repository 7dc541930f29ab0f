// Drives the controller's rounds with no broker. The test plays its one node.
#include "controller/rounds/rounds.h"

#include <gmock/gmock.h>

#include "controller/api/api.h"
#include "controller/rounds/reports.h"
#include "controller/rounds/resync.h"
#include "tests/support/checked.h"

namespace bridle::controller {
namespace {

using test::checked;

struct TestController {
  TestController(const std::string& path, SendMessage publish)
      : store(checked(ClusterStore::open(path))), cluster{log,  settings,           store,
                                                          loop, std::move(publish), "session"} {
    checked(recover(cluster));
    begin_resync(cluster);
  }

  Log log{false};
  ControllerSettings settings;
  ClusterStore store;
  EventLoop loop = checked(EventLoop::create());
  Cluster cluster;
  Api api{cluster};
};

class Rounds : public testing::Test {
 protected:
  Rounds() : path(mkdtemp(directory.data()) + std::string("/cluster.db")) { restart(); }

  ~Rounds() override {
    controller.reset();
    std::filesystem::remove_all(directory);
  }

  void restart() {
    controller.emplace(
        path, [this](const std::string& /*node*/, const std::shared_ptr<const ClusterMessage>& message) {
          // Another connection sees only what is committed.
          committed_jobs = number("SELECT count(*) FROM jobs");
          if (const auto* orders = std::get_if<Orders>(message.get())) {
            std::ranges::copy(orders->assignments, std::back_inserter(assignments));
          } else if (const auto* response = std::get_if<RpcResponse>(message.get())) {
            reply = response->reply;
          }
        });
    beat();
  }

  void in_round(const std::function<void()>& work) {
    controller->cluster.next_plan = {};
    run_round(controller->cluster, work);
    checked(controller->store.status());
  }

  void report(const Report& said) {
    in_round([&] { on_report(controller->cluster, "n1", said); });
  }
  void beat() { report({.offer = offer, .controller_session = 0}); }

  void ask(const std::string& request_number, const Request& request) {
    in_round([&] { on_request(controller->api, "n1", {request_number, {1000, "ada"}, request}); });
  }

  void submit(const std::string& token, const JobOptions& options = {}) {
    ask(token, SubmitRequest{.token = token, .options = options, .command = {"true"}, .directory = "/"});
    ASSERT_TRUE(reply && std::holds_alternative<Accepted>(*reply));
  }

  [[nodiscard]] int64_t number(const char* query) const {
    return checked(checked(Database::open_read_only(path)).integer(query)).value_or(0);
  }

  std::string directory = "/tmp/bridle-unit.XXXXXX";
  std::string path;
  Offer offer{.instance = "one", .runs_jobs = true, .cpus = Cpus::whole(2)};
  std::vector<Assignment> assignments;
  std::optional<Reply> reply;
  int64_t committed_jobs = 0;
  std::optional<TestController> controller;
};

TEST_F(Rounds, CommitAJobBeforeTheySpeakOfItAndRecordItsAttempt) {
  submit("a");
  EXPECT_EQ(committed_jobs, 1);
  ASSERT_EQ(assignments.size(), 1);
  const JobRecord end{
      {},
      {.state = JobState::kEnded, .reason = EndReason::kExited, .exit_code = 0, .started_at = time_now()}};
  report({.parts = {{assignments.front().desired.id, 1, end}}});
  EXPECT_TRUE(checked(controller->store.record({"c1"})).value().has_succeeded());
  EXPECT_EQ(number("SELECT count(*) FROM attempts WHERE job = 1 AND nodes = 'n1' AND outcome = 'exited'"), 1);
}

TEST_F(Rounds, RepeatALostOrderAfterARestartAndTakeARepeatedRequestOnce) {
  submit("a");
  submit("a");
  restart();
  beat();
  submit("a");
  ASSERT_EQ(assignments.size(), 2);
  EXPECT_EQ(assignments.back().desired.id, assignments.front().desired.id);
  EXPECT_EQ(committed_jobs, 1);
}

TEST_F(Rounds, StartNoTwoJobsOnTheSameCore) {
  offer.cores = {0, 1};
  beat();
  submit("a", {.limits = {.cores = {0}}});
  submit("b", {.limits = {.cores = {0}}});
  ASSERT_EQ(assignments.size(), 1);
  EXPECT_THAT(controller->cluster.jobs.at({"c2"})->waiting_for,
              testing::Contains(testing::HasSubstr("--cores 0")));
}

TEST_F(Rounds, CountOnJustAsMuchOfANodesOwnLowerClassesAsAJobNeeds) {
  offer.local_cpus = Cpus::whole(2);
  offer.preemptible = {{JobClass::kStandby, Cpus::whole(2)}};
  beat();
  submit("a", {.sharing = {.job_class = JobClass::kStandby}});
  EXPECT_THAT(assignments, testing::IsEmpty());
  submit("b");
  ASSERT_EQ(assignments.size(), 1);
  EXPECT_EQ(assignments.front().desired.id.job.text, "c2");
}

}  // namespace
}  // namespace bridle::controller
