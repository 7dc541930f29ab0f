// Drives the controller's rounds with no broker. The test plays its one node.
#include "controller/rounds/rounds.h"

#include <gmock/gmock.h>

#include <csignal>

#include "controller/api/api.h"
#include "controller/rounds/gathering.h"
#include "controller/rounds/reports.h"
#include "controller/rounds/resync.h"
#include "tests/support/checked.h"
#include "tests/support/waiting.h"
#include "tests/unit/either_store.h"

namespace bridle::controller {
namespace {

using test::checked;

struct TestController {
  TestController(ClusterStore its_store, SendMessage publish)
      : store(std::move(its_store)), cluster{log, settings, store, loop, std::move(publish), "session"} {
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

class Rounds : public test::EitherStore {
 protected:
  Rounds() { restart(); }

  void restart() {
    controller.reset();
    controller.emplace(open_store(), [this](const std::string& /*node*/,
                                            const std::shared_ptr<const ClusterMessage>& message) {
      // Another connection sees only what is committed.
      committed_jobs = number("SELECT count(*) FROM jobs");
      if (const auto* orders = std::get_if<Orders>(message.get())) {
        std::ranges::copy(orders->assignments, std::back_inserter(assignments));
        wants_heartbeat |= orders->wants_heartbeat;
      } else if (const auto* request = std::get_if<RpcRequest>(message.get())) {
        relayed.push_back(request->number);
      } else if (const auto* response = std::get_if<RpcResponse>(message.get())) {
        reply = response->reply;
      }
    });
    reader = checked(controller->store.reader()());
    beat();
  }

  void in_round(const std::function<void()>& work) {
    controller->cluster.next_plan = {};
    run_round(controller->cluster, work);
    checked(controller->store.status());
  }

  void report(Report said) {
    said.number = ++reports;
    in_round([&] { on_report(controller->cluster, "n1", said); });
  }
  void beat() { report({.offer = offer, .sent = time_now(), .controller_session = 0}); }

  void ask(const std::string& request_number, const Request& request) {
    in_round([&] { on_request(controller->api, "n1", {request_number, {1000, "ada"}, request}); });
  }

  void submit(const std::string& token, const JobOptions& options = {}) {
    ask(token, SubmitRequest{.token = token, .options = options, .command = {"true"}, .directory = "/"});
    ASSERT_TRUE(reply && std::holds_alternative<Accepted>(*reply));
  }

  [[nodiscard]] int64_t number(const char* query) const {
    return checked(reader->integer(query)).value_or(0);
  }

  // All in one round.
  void submit_many(int count, uid_t uid, const Limits& limits, bool as_chain = false) {
    in_round([&] {
      for (int index = 0; index < count; ++index) {
        const std::string token = fmt::format("job{}", controller->cluster.highest_id);
        SubmitRequest work{
            .token = token, .options = {.limits = limits}, .command = {"true"}, .directory = "/"};
        work.after.resize(as_chain ? 1 : 0,
                          {After::kOk, {fmt::format("c{}", controller->cluster.highest_id)}});
        on_request(controller->api, "n1", {token, {uid, std::to_string(uid)}, work});
      }
    });
  }

  void tell(const Assignment& part, JobState state) {
    JobRecord record{{}, {.state = state, .started_at = time_now()}};
    if (state == JobState::kEnded) {
      std::tie(record.reason, record.exit_code) = std::pair(EndReason::kExited, 0);
    }
    report({.parts = {{part.desired.id, part.desired.generation, record}}});
  }

  void run_loop_until(const std::function<bool()>& condition) {
    ASSERT_TRUE(test::eventually([&] {
      const Watch pause =
          controller->loop.after(std::chrono::milliseconds(5), [&] { controller->loop.quit(); });
      return checked(controller->loop.run()), condition();
    }));
  }

  [[nodiscard]] std::vector<std::string> started() const {
    std::vector<std::string> ids;
    std::ranges::transform(assignments, std::back_inserter(ids),
                           [](const Assignment& each) { return each.desired.id.job.text; });
    return ids;
  }

  std::unique_ptr<Database> reader;
  int64_t reports = 0;
  bool wants_heartbeat = false;
  std::vector<std::string> relayed;
  Offer offer{.instance = "one", .runs_jobs = true, .cpus = Cpus::whole(2)};
  std::vector<Assignment> assignments;
  std::optional<Reply> reply;
  int64_t committed_jobs = 0;
  std::optional<TestController> controller;
};
INSTANTIATE_TEST_SUITE_P(Both, Rounds, test::both_stores(), test::name_of_store);

TEST_P(Rounds, CommitAJobBeforeTheySpeakOfItAndRecordItsAttempt) {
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

TEST_P(Rounds, RepeatALostOrderAfterARestartAndTakeARepeatedRequestOnce) {
  submit("a");
  submit("a");
  restart();
  beat();
  submit("a");
  ASSERT_EQ(assignments.size(), 2);
  EXPECT_EQ(assignments.back().desired.id, assignments.front().desired.id);
  EXPECT_EQ(committed_jobs, 1);
}

TEST_P(Rounds, StartNoTwoJobsOnTheSameCore) {
  offer.cores = {0, 1};
  beat();
  submit("a", {.limits = {.cores = {0}}});
  submit("b", {.limits = {.cores = {0}}});
  ASSERT_EQ(assignments.size(), 1);
  EXPECT_THAT(controller->cluster.jobs.at({"c2"})->waiting_for,
              testing::Contains(testing::HasSubstr("--cores 0")));
}

TEST_P(Rounds, CountOnJustAsMuchOfANodesOwnLowerClassesAsAJobNeeds) {
  offer.local_cpus = Cpus::whole(2);
  offer.preemptible = {{JobClass::kStandby, Cpus::whole(2)}};
  beat();
  submit("a", {.sharing = {.job_class = JobClass::kStandby}});
  EXPECT_THAT(assignments, testing::IsEmpty());
  submit("b");
  ASSERT_EQ(assignments.size(), 1);
  EXPECT_EQ(assignments.front().desired.id.job.text, "c2");
}

TEST_P(Rounds, SeeOnlyTheFrontOfALongQueueAndStillStartJobsInOrder) {
  offer.cpus = Cpus::whole(20);
  beat();
  submit_many(150, 1000, {});
  submit_many(150, 1000, {.slots = Cpus::whole(2)});
  ASSERT_EQ(assignments.size(), 20);
  EXPECT_EQ(started().back(), "c20");
  offer.cpus = Cpus::whole(40);
  beat();
  EXPECT_EQ(started().back(), "c40");
  in_round([] {});
  controller->cluster.needs_plan = true;
  in_round([] {});
  in_round([&] { EXPECT_LT(requests_of(controller->cluster).facts.size(), 50); });
}

TEST_P(Rounds, SurveyTheRestForTheirPlacesAndForOneThatFits) {
  offer.memory = mebibytes(2000);
  beat();
  submit_many(1, 1000, {.memory = mebibytes(700), .wall_time = std::chrono::hours(9)});
  submit_many(200, 1000, {.memory = mebibytes(1900), .wall_time = std::chrono::hours(1)});
  submit_many(1, 1000, {.memory = mebibytes(1100), .wall_time = std::chrono::hours(1)});
  const auto shown = [&](const std::string& id) {
    ask("show " + std::to_string(++reports), ShowRequest{{id}});
    return std::get<JobReply>(reply.value()).record.queueing.value();
  };
  EXPECT_THAT(shown("c150").conditions, testing::Contains(testing::HasSubstr("memory")));
  in_round([&] { do_upkeep(controller->cluster); });
  run_loop_until([&] { return !controller->cluster.survey.is_under_way; });
  EXPECT_EQ(shown("c150").position, 149);
  in_round([&] { do_upkeep(controller->cluster); });
  EXPECT_THAT(started(), testing::ElementsAre("c1", "c202"));
}

TEST_P(Rounds, FollowAChainLinkByLinkAndCancelWhatIsLeftOfIt) {
  submit("first");
  submit_many(450, 1000, {}, true);
  tell(assignments.at(0), JobState::kEnded);
  EXPECT_THAT(started(), testing::ElementsAre("c1", "c2"));
  ask("kill", KillRequest{{"c3"}});
  run_loop_until([&] { return controller->cluster.jobs.size() == 1; });
  EXPECT_EQ(number("SELECT count(*) FROM jobs WHERE reason = 'cancelled'"), 449);
}

TEST_P(Rounds, AskForAWholeHeartbeatOnlyAfterALostReportOrOrder) {
  const auto is_asked_for = [&] {
    wants_heartbeat = false;
    report({.sent = time_now()});
    return wants_heartbeat;
  };
  beat();
  EXPECT_FALSE(is_asked_for());
  ++reports;
  EXPECT_TRUE(is_asked_for());
  EXPECT_TRUE(is_asked_for());
  beat();
  submit("a");
  EXPECT_TRUE(is_asked_for());
  tell(assignments.at(0), JobState::kRunning);
  EXPECT_FALSE(is_asked_for());
}

TEST_P(Rounds, TakeARequestOnceThoughItIsRepeatedToTheNextController) {
  submit("a");
  tell(assignments.at(0), JobState::kRunning);
  const Report heartbeat{.offer = offer,
                         .sent = time_now(),
                         .controller_session = 0,
                         .parts = {{assignments.at(0).desired.id, 1, {{}, {.state = JobState::kRunning}}}}};
  for (int term = 0; term < 2; ++term) {
    controller->settings.access.operator_nodes = {"n1"};
    in_round([&] {
      on_request(controller->api, "n1", {"bank", {0, "root"}, BankRequest{.bank = "physics"}});
    });
    EXPECT_TRUE(std::holds_alternative<Done>(reply.value()));
    ask("signal", SignalRequest{{"c1"}, SIGUSR1});
    restart();
    report(heartbeat);
  }
  ASSERT_EQ(relayed.size(), 2);
  EXPECT_EQ(relayed.front(), relayed.back());
}

}  // namespace
}  // namespace bridle::controller
