#include "common/text/advice.h"

#include <gmock/gmock.h>

#include "common/text/array_text.h"
#include "common/text/efficiency_text.h"
#include "common/text/unit_text.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// It used all of its 4 slots, and most of its 4G and of its 4 hours.
JobRecord fitting_job() {
  return {{.id = {"c1"}, .limits = {.slots = Cpus::whole(4), .memory = mebibytes(4096), .wall_time = 4h}},
          {.state = JobState::kEnded, .reason = EndReason::kExited, .exit_code = 0, .started_at = Time()},
          {.usage = {.cpu = 12h, .wall = 3h, .sampled = {.peak_memory = mebibytes(3000)}, .cpu_wait = 1min}}};
}

std::vector<std::string> options_advised(const JobRecord& record) {
  std::vector<std::string> options;
  for (const Advice& advice : advice_for(record)) {
    options.push_back(advice.option + " " + advice.value);
  }
  return options;
}

TEST(Advice, IsToAskForLessOnlyAfterASuccess) {
  JobRecord job = fitting_job();
  EXPECT_THAT(options_advised(job), IsEmpty());
  EXPECT_EQ(efficiency_of(job).time, 0.75);
  job.usage = {.cpu = 1s, .wall = 1s, .sampled = {.peak_memory = mebibytes(3)}};
  EXPECT_THAT(options_advised(job), ElementsAre("--slots 1", "--mem 80M", "--wall-time 2m"));
  EXPECT_EQ(cpu_verdict(job), CpuVerdict::kWasteful);
  job.exit_code = 1;
  EXPECT_THAT(options_advised(job), IsEmpty());
}

TEST(Advice, IsToAskForMoreOfWhatRanOutOrNearlyDid) {
  JobRecord job = fitting_job();
  job.usage.sampled.peak_memory = mebibytes(4000);
  EXPECT_THAT(options_advised(job), ElementsAre("--mem 5G"));
  job.reason = EndReason::kMemory;
  EXPECT_THAT(options_advised(job), ElementsAre("--mem 8G"));
  job.reason = EndReason::kWallTime;
  EXPECT_THAT(options_advised(job), IsEmpty()) << "it was a stop time";
  job.usage.wall = 4h;
  EXPECT_THAT(options_advised(job), ElementsAre("--wall-time 8h"));
}

TEST(Advice, ForFewerSlotsComesWithTheTimeThatThoseMayNeed) {
  JobRecord job = fitting_job();
  job.usage.cpu = 2h;
  EXPECT_THAT(options_advised(job), ElementsAre("--slots 1", "--wall-time 6h"));
}

TEST(Advice, GoesByTheLastRunOfAJobThatStartedOver) {
  JobRecord job = fitting_job();
  job.started_over = {.cpu = 12h, .wall = 3h};
  job.usage.cpu = 24h;
  job.usage.wall = 6h;
  EXPECT_EQ(efficiency_of(job).time, 0.75);
  EXPECT_THAT(options_advised(job), IsEmpty());
}

TEST(Advice, LeavesRoomForMappedFiles) {
  JobRecord job = fitting_job();
  job.usage.cache = mebibytes(3000);
  job.usage.sampled = {.peak_memory = mebibytes(4),
                       .largest_process = ProcessUsage{.memory = mebibytes(400)}};
  EXPECT_THAT(options_advised(job), ElementsAre("--mem 512M"));
  job.limits.memory = mebibytes(420);
  EXPECT_THAT(options_advised(job), IsEmpty());
  job.usage.sampled.counters = {.major_faults = 50'000, .read = mebibytes(20'000)};
  EXPECT_THAT(options_advised(job), ElementsAre("--mem 896M"));
}

TEST(Advice, TellsAJobThatWasHeldBackFromAWastefulOne) {
  JobRecord job = fitting_job();
  job.usage.cpu = 3h;
  job.usage.cpu_wait = 9h;
  EXPECT_THAT(cpu_verdict_text(job), HasSubstr("starved: it had work for 4.00 CPUs and got 1.00"));
  EXPECT_THAT(options_advised(job), IsEmpty());
  job.limits.cores = {0};
  EXPECT_THAT(cpu_verdict_text(job), HasSubstr("throttled by its --cores"));
  job.limits.cores.clear();
  job.events = {{.action = EventKind::kThrottle, .rule = Rule::kCpuOffender}};
  EXPECT_THAT(cpu_verdict_text(job), HasSubstr("throttled by the cpu-offender rule"));
  EXPECT_THAT(options_advised(job), IsEmpty());
  job.events.clear();
  job.limits.slots = Cpus::whole(1);
  EXPECT_EQ(cpu_verdict(job), CpuVerdict::kCrowded);
  EXPECT_THAT(options_advised(job), ElementsAre("--slots 4"));
  job.limits.cpus = Cpus::whole(1);
  EXPECT_THAT(options_advised(job), ElementsAre("--cpus 4"));
}

TEST(Advice, CountsIdleNodesAndGpusAndKeepsTheSlotsOfTheBusiestNode) {
  JobRecord job = fitting_job();
  job.node_count = 3;
  job.node_usage = {{"n1", 3h, 12h}, {"n2", 3h, 1s}, {"n3", 3h, 0s}};
  job.limits.gpus = 4;
  job.usage.gpu = {.sampled = 12h, .busy = 2h};
  EXPECT_THAT(options_advised(job), ElementsAre("--nodes 1", "--gpus 1"));
  EXPECT_NEAR(efficiency_of(job).cpu.value(), 1.0 / 3, 1e-9);
}

TEST(Advice, AlwaysParsesAndLeavesRoom) {
  JobRecord job = fitting_job();
  job.limits = {.memory = kLargestSize, .wall_time = kLongestDuration};
  for (int64_t size = 1; size < int64_t{1} << 44; size = size * 3 + 1) {
    job.usage = {.wall = Duration(size), .sampled = {.peak_memory = Bytes{size}}};
    const auto advice = advice_for(job);
    ASSERT_EQ(advice.size(), 2);
    EXPECT_GE(parse_size(advice[0].value).value().count, size + size / 4);
    EXPECT_GE(parse_duration(advice[1].value).value().count(), size + size / 2);
  }
}

TEST(Advice, ForAnArrayCountsEveryStretchOfATaskThatWentOnFromCheckpoints) {
  JobRecord array = fitting_job();
  array.sharing.saving.by = SavedBy::kCriu;
  JobRecord task = array;
  task.id = task_id(array.id, 0);
  task.usage.wall = 8h + 1min;
  task.usage.cpu = 32h + 4min;
  task.uncharged = {.cpu = 32h, .wall = 8h};
  task.restored_cpu = 32h;
  array.array.emplace().tasks = parse_indexes("0").value();
  count_task(array.array->used, task);
  EXPECT_EQ(from_seconds(array.array->used.wall.most()), 8h + 1min);
  EXPECT_THAT(options_advised(array), IsEmpty());
}

TEST(Advice, ForAnArraySuitsItsLargestTaskAndNamesItsOutliers) {
  JobRecord array = fitting_job();
  ArrayStatus& status = array.array.emplace();
  status.tasks = parse_indexes("0-99").value();
  for (int64_t index = 0; index < 100; ++index) {
    JobRecord task = fitting_job();
    task.id = task_id(array.id, index);
    const Duration wall = index == 7 ? 1h : index == 50 ? 40min : 5min + 1s * index;
    task.usage = {.cpu = 4 * wall, .wall = wall, .sampled = {.peak_memory = mebibytes(200 + index)}};
    count_task(status.used, task);
  }
  const auto lines = spread_lines(status);
  EXPECT_EQ(outliers_text(array.id, lines.at(0)), "c1_7 (1h), c1_50 (40m)");
  EXPECT_THAT(lines.at(2).outliers, IsEmpty());
  EXPECT_THAT(options_advised(array), ElementsAre("--mem 384M", "--wall-time 1h30m"));
  array.exit_code = 1;
  EXPECT_THAT(options_advised(array), IsEmpty());
}

}  // namespace
}  // namespace bridle
