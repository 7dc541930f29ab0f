#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "common/util/files.h"
#include "controller/simulate/summary.h"
#include "tests/unit/refusals.h"

namespace bridle::simulator {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr std::string_view kShortLog =
    "; Computer: one of four processors\n"
    "1 0 -1 100 3 -1 -1 -1 -1 -1 -1 1 1 -1 -1 -1 -1 -1\n"
    "2 1 -1 50 -1 -1 -1 4 60 -1 1 2 1 -1 -1 -1 -1 -1\n"
    "3 2 -1 10 1 9.5 -1 -1 500 -1 1 3 2 -1 -1 -1 -1 -1\n"
    "4 3 -1 20 1 -1 -1 -1 -1 -1 1 -1 -1 -1 -1 -1 -1 -1\n"
    "5 200 -1 0 4 -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n";

std::string replayed_in_order(std::string_view text) {
  Trace trace = parse_trace(text, 4);
  replay(trace.jobs, {4, 4}, {.priority = {0, 0, 0, 0}});
  return format_trace(trace);
}

std::string with_each(char letter, std::string_view replacement) {
  std::string text;
  for (const char each : kShortLog) {
    text += each == letter ? replacement : std::string_view(&each, 1);
  }
  return text;
}

TEST(Simulator, FillsInTheWaitsOfFirstComeFirstServedWithBackfill) {
  const std::string written = replayed_in_order(kShortLog);
  std::vector<std::string_view> third_words;
  for (const std::string_view line : split(written, "\n")) {
    third_words.push_back(split(line).at(2));
  }
  EXPECT_THAT(third_words, ElementsAre("one", "0", "99", "148", "0", "0"));

  Trace trace = parse_trace(kShortLog, 4);
  replay(trace.jobs, {4, 4}, {.priority = {0, 0, 0, 0}});
  const Summary summary = summarise(trace.jobs, {4, 4, {{"1", 2}}});
  EXPECT_THAT(summary.waits,
              FieldsAre(5, 49.4, 0, 148, 148, testing::DoubleEq((1 + 2.98 + 15.8 + 1 + 1) / 5)));
  EXPECT_DOUBLE_EQ(summary.utilisation, 530.0 / 800);
  EXPECT_DOUBLE_EQ(summary.banks.front().used, 500.0 / 530);
  EXPECT_EQ(summary.banks.front().entitled, 0.5);
  EXPECT_THAT(summary_chart(summary),
              testing::AllOf(HasSubstr("94.3% used"), testing::Not(HasSubstr("nan"))));
}

TEST(Simulator, ReadsTracesAsTheyArePublished) {
  const std::string expected = replayed_in_order(kShortLog);
  for (const std::string& text :
       {with_each('\n', "\r\n"), with_each('\n', "\r"), "\xEF\xBB\xBF" + std::string(kShortLog),
        std::string(kShortLog.substr(0, kShortLog.size() - 1))}) {
    EXPECT_EQ(replayed_in_order(text), expected);
  }
  EXPECT_THAT(replayed_in_order(with_each(' ', "\t ")),
              testing::EndsWith(expected.substr(expected.find('\n'))));

  const std::string path = fmt::format("{}trace-{}.swf.gz", testing::TempDir(), getpid());
  ASSERT_TRUE(write_text_file(path, kShortLog));
  EXPECT_THAT(read_file(path).value(), testing::StartsWith("\x1f\x8b"));
  EXPECT_EQ(read_text_file(path).value(), kShortLog);
  std::filesystem::resize_file(path, 60);
  EXPECT_THAT(refusal(read_text_file(path)), HasSubstr("unexpected end"));
  std::filesystem::remove(path);
}

TEST(Simulator, NamesEachRowThatItCannotUseAndKeepsIt) {
  const std::string text = std::string(kShortLog) +
                           "6 5 7 -1 1 -1 -1 -1 -1 -1 5 1 1 -1 -1 -1 -1 -1\n"
                           "7 5 -1 9 8 -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n"
                           "8 5 -1 9 -1 -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n"
                           "9 5 -1 nan 1 -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n"
                           "10 5 -1\n";
  EXPECT_THAT(parse_trace(text, 4).unusable,
              ElementsAre(FieldsAre(7, "its run time is unknown"), FieldsAre(8, HasSubstr("8 processors")),
                          FieldsAre(9, HasSubstr("processors is unknown")),
                          FieldsAre(10, HasSubstr("field 4")), FieldsAre(11, HasSubstr("3 fields"))));
  EXPECT_THAT(replayed_in_order(text),
              testing::AllOf(HasSubstr("\n6 5 -1 -1 1 "), HasSubstr("; Unreadable: 10 5 -1\n")));
}

TEST(SimulatorProperties, UnderSaturationBanksGetTheirSharesToWithinThreePoints) {
  for (unsigned seed = 1; seed <= 4; ++seed) {
    std::mt19937 random(seed);
    const auto any = [&](int64_t least, int64_t most) {
      return std::uniform_int_distribution(least, most)(random);
    };
    const Machine machine{
        16, seed % 2 == 0 ? 16 : 4, {{"1", any(20, 60)}, {"2", any(20, 60)}, {"3", any(20, 60)}}};
    std::vector<TraceJob> jobs;
    // Each bank asks for the whole machine.
    for (int64_t number = 0; number < 450; ++number) {
      const Duration run = std::chrono::minutes(any(10, 60));
      jobs.push_back({.submitted = number * 2min,
                      .run = run,
                      .requested = run * any(1, 2),
                      .cpus = any(1, 4),
                      .user = std::to_string(any(1, 2)),
                      .group = std::to_string(1 + number % 3)});
    }
    replay(jobs, machine, {});
    for (const BankOutcome& bank : summarise(jobs, machine).banks) {
      EXPECT_NEAR(bank.used_when_contended.value(), bank.entitled, 0.03) << "seed " << seed;
    }
  }
}

std::optional<std::string> job_log(const std::string& name) {
  const char* folder = secure_getenv("BRIDLE_JOB_LOGS");
  const auto text = read_text_file(std::filesystem::path(folder != nullptr ? folder : "/nonexistent") / name);
  return text ? std::optional(*text) : std::nullopt;
}

// Every job must start, and the machine never be overfilled.
void replay_whole_log(const std::string& name, int64_t machine_cpus, size_t jobs) {
  const auto log = job_log(name);
  if (!log) {
    GTEST_SKIP() << "BRIDLE_JOB_LOGS names no folder that holds " << name;
  }
  Trace trace = parse_trace(*log, machine_cpus);
  ASSERT_EQ(trace.jobs.size(), jobs);
  replay(trace.jobs, {machine_cpus, machine_cpus}, {});
  std::multimap<Duration, int64_t> changes;
  for (const TraceJob& job : trace.jobs) {
    ASSERT_GE(job.wait.value(), Duration::zero());
    changes.emplace(job.submitted + *job.wait + job.run, -job.cpus);
  }
  for (const TraceJob& job : trace.jobs) {
    changes.emplace(job.submitted + *job.wait, job.cpus);
  }
  int64_t busy = 0;
  for (const auto& [time, cpus] : changes) {
    ASSERT_LE(busy += cpus, machine_cpus);
  }
}

// The cleaned log of NASA's iPSC/860, by Bill Nitzberg, from the Parallel Workloads Archive.
TEST(Simulator, ReplaysTheWholeNasaLog) { replay_whole_log("NASA-iPSC-1993-3.1-cln.swf.gz", 128, 18239); }

// From Lublin and Feitelson's model of a workload.
TEST(Simulator, ReplaysTheWholeLublinLog) { replay_whole_log("lublin_256.swf.gz", 256, 10000); }

TEST(Simulator, TheDefaultsBeatFirstComeFirstServedOnTheLublinLog) {
  const auto log = job_log("lublin_256.swf.gz");
  if (!log) {
    GTEST_SKIP() << "BRIDLE_JOB_LOGS names no folder that holds it";
  }
  const auto waits_under = [&](const PrioritySettings& priority) {
    Trace trace = parse_trace(*log, 256);
    replay(trace.jobs, {256, 256}, {.priority = priority});
    return summarise(trace.jobs, {256, 256}).waits;
  };
  const auto ours = waits_under({});
  const auto in_order =
      waits_under({.fair_share = 0, .aging = 0, .choice = 0, .backfills_shortest_first = false});
  EXPECT_LT(ours.mean, in_order.mean);
  EXPECT_LT(ours.slowdown, in_order.slowdown * 0.75);
  EXPECT_LT(ours.longest, in_order.longest * 1.5);
}

}  // namespace
}  // namespace bridle::simulator
