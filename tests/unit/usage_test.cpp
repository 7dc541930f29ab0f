// Sums of usage over periods, in both databases.
#include <gmock/gmock.h>

#include "common/store/usage_query.h"
#include "common/text/unit_text.h"
#include "tests/support/checked.h"
#include "tests/unit/either_store.h"
#include "tools/bridle/usage_source.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;
using test::checked;
using testing::ElementsAre;

constexpr Time kDay1 = std::chrono::sys_days(std::chrono::year(2024) / 5 / 1);

class UsageOfPeriods : public test::EitherStore {
 protected:
  static JobRecord ended_job(Duration start, Duration end, Duration cpu) {
    return {{.name = "secret",
             .user = "ada",
             .uid = 1000,
             .limits = {.slots = Cpus::whole(2), .gpus = 1},
             .submitted_at = kDay1},
            {.state = JobState::kEnded,
             .reason = EndReason::kExited,
             .exit_code = 0,
             .started_at = kDay1 + start,
             .ended_at = kDay1 + end},
            {.usage = {.cpu = cpu, .wall = end - start}}};
  }

  JobId add(JobRecord record) {
    checked(store.add(record, "", std::nullopt, [] { return std::string(); }));
    checked(record.ended_at ? store.retire(record.id) : Status());
    return record.id;
  }

  UsageReport sum(const UsageRequest& request) {
    return checked(sum_usage(store.reader(), request, context));
  }

  // In hours, for each of four days.
  std::vector<double> daily(std::optional<Duration> UsageRow::*figure) {
    std::vector<double> hours(4);
    for (const UsageRow& row :
         sum({.by = UsageGrouping::kDay, .edges = {kDay1, kDay1 + 24h, kDay1 + 48h, kDay1 + 72h}}).rows) {
      hours.at(std::stoi(row.key)) = std::round(to_seconds((row.*figure).value_or(0s))) / 3600;
    }
    return hours;
  }

  controller::ClusterStore store = open_store();
  UsageContext context{.id_prefix = "c", .now = kDay1 + 80h};
};
INSTANTIATE_TEST_SUITE_P(Both, UsageOfPeriods, test::both_stores(), test::name_of_store);

TEST_P(UsageOfPeriods, FollowsAJobsHistoryAndCountsItWhenItEnds) {
  JobRecord job = ended_job(18h, 54h, 18h);
  job.history = {{kDay1 + 24h, 12h}, {kDay1 + 48h, 12h}};
  add(job);
  EXPECT_THAT(daily(&UsageRow::wall), ElementsAre(6, 24, 6, 0));
  EXPECT_THAT(daily(&UsageRow::cpu), ElementsAre(12, 0, 6, 0));
  EXPECT_THAT(daily(&UsageRow::requested_cpu), ElementsAre(12, 48, 12, 0));
  EXPECT_THAT(daily(&UsageRow::gpu), ElementsAre(6, 24, 6, 0));
  const UsageRow first = sum({.until = kDay1 + 24h}).rows.at(0);
  const UsageRow rest = sum({.since = kDay1 + 24h}).rows.at(0);
  EXPECT_EQ(std::tuple(first.jobs, first.running, first.started, first.waited), std::tuple(0, 1, 1, 18h));
  EXPECT_EQ(std::tuple(rest.jobs, rest.running, rest.started), std::tuple(1, 0, 0));
  EXPECT_THAT(sum({.since = kDay1 + 55h}).rows, testing::IsEmpty());
  EXPECT_EQ(sum({.by = UsageGrouping::kDay}).earliest, kDay1 + 18h);
}

TEST_P(UsageOfPeriods, PutsNothingWhereAJobWasSavedOrSuspended) {
  JobRecord job = ended_job(20h, 75h, 8h);
  job.usage.wall = 8h;
  job.usage.suspended = 21h;
  job.attempts = {{kDay1 + 20h, kDay1 + 22h, {}, "checkpointed"}, {kDay1 + 48h, kDay1 + 75h, {}, "exited"}};
  job.events = {{kDay1 + 51h, EventKind::kSuspend, Rule::kOwner},
                {kDay1 + 72h, EventKind::kResume, Rule::kOwner}};
  add(job);
  EXPECT_THAT(daily(&UsageRow::wall), ElementsAre(2, 0, 3, 3));
  EXPECT_THAT(daily(&UsageRow::cpu), ElementsAre(2, 0, 3, 3));
}

TEST_P(UsageOfPeriods, CountsEachJobOnceOverSeveralPages) {
  add(ended_job(1h, 2h, 1s));
  // Seven end at each moment.
  checked(store.database().run(R"(
      WITH RECURSIVE copies(number) AS (SELECT 2 UNION ALL SELECT number + 1 FROM copies WHERE number < 25000)
      INSERT INTO jobs (id, uid, "user", part, ended_at_usec)
      SELECT number, uid, "user", part, ended_at_usec + number / 7 FROM copies, jobs)"));
  EXPECT_EQ(sum({}).rows.at(0).jobs, 25'000);
}

TEST_P(UsageOfPeriods, TakesARunningJobAsItIsNow) {
  JobRecord job = ended_job(70h, 70h, 0h);
  job.state = JobState::kRunning;
  job.ended_at.reset();
  context.running[add(job)] = {.cpu = 5h, .wall = 10h};
  EXPECT_THAT(daily(&UsageRow::cpu), ElementsAre(0, 0, 1, 4));
  EXPECT_EQ(sum({}).rows.at(0).running, 1);
}

TEST_P(UsageOfPeriods, ShowsAReaderNoOneElsesNamesOrUseOutsideJobs) {
  add(ended_job(1h, 2h, 1min));
  checked(add_outside_use(store.database(), {{"ada", 3s}, {"bob", 1s}}));
  checked(add_outside_use(store.database(), {{"ada", 4s}}));
  context.now = time_now();
  EXPECT_EQ(sum({.user = "ada"}).rows.at(0).outside_cpu, 7s);
  EXPECT_EQ(sum({.user = "1000"}).idlest.at(0).title, "secret");
  context = {.id_prefix = "c", .viewer = 1001, .viewer_name = "bob"};
  const UsageReport seen = sum({});
  EXPECT_EQ(seen.rows.at(0).outside_cpu, std::nullopt);
  EXPECT_EQ(seen.rows.at(1).outside_cpu, 1s);
  EXPECT_EQ(seen.idlest.at(0).title, std::nullopt);
  EXPECT_THAT(sum({.by = UsageGrouping::kCommand}).rows, testing::IsEmpty());
}

TEST(CalendarEdges, AreMidnightsEvenWhereTheClocksSkipOne) {
  setenv("TZ", "America/Santiago", 1);  // they went from 24:00 to 01:00 on 8 September 2024
  const Time start = std::chrono::sys_days(std::chrono::year(2024) / 9 / 7) + 12h;
  std::vector<std::string> days;
  for (const Time edge : cli::calendar_edges({start, start + 48h}, UsageGrouping::kDay)) {
    days.push_back(format_local_time(edge));
  }
  EXPECT_THAT(days,
              ElementsAre("2024-09-07 00:00:00 -04", "2024-09-08 01:00:00 -03", "2024-09-09 00:00:00 -03"));
  EXPECT_EQ(format_local_time(cli::calendar_edges({start, start + 720h}, UsageGrouping::kMonth).at(1)),
            "2024-10-01 00:00:00 -03");
  unsetenv("TZ");
}

}  // namespace
}  // namespace bridle
