#include "common/text/record_text.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <nlohmann/json.hpp>

#include "tools/bridle/views/explanation.h"
#include "tools/bridle/views/jobs_table.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr Time kNoon = std::chrono::sys_days(std::chrono::year(2031) / 5 / 4) + 12h;
constexpr const char* kHostile = "a\x1b[2J\n\x7f\xc2\x9b\xff\"z";

JobRecord running_job() {
  JobRecord record{{.id = {"7"}, .user = "ada", .uid = 1000, .command = {"make", "-j4"}}};
  record.state = JobState::kRunning;
  record.submitted_at = kNoon;
  record.started_at = kNoon;
  record.usage = {.cpu = 2s, .wall = 4s, .memory = mebibytes(50)};
  record.usage.sampled.processes = 3;
  record.usage.sampled.peak_memory = mebibytes(60);
  return record;
}

JobRecord ended_job(EndReason reason, std::optional<int> exit_code, std::optional<int> signal = {}) {
  JobRecord record = running_job();
  record.state = JobState::kEnded;
  record.reason = reason;
  record.exit_code = exit_code;
  record.signal = signal;
  return record;
}

bool is_plain_ascii(const std::string& text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

TEST(RecordJson, HasThePublicNamesUnitsAndNulls) {
  JobRecord record = ended_job(EndReason::kCpuTime, std::nullopt, SIGKILL);
  record.limits = {.cpus = Cpus{500}, .memory = mebibytes(200), .cpu_time = 1500ms};
  record.limits.rlimits = {{RLIMIT_NOFILE, 64, kUnlimitedCount}};
  record.events = {
      {kNoon, EventKind::kEnd, Rule::kCpuTime, "it ran out", {}, {{"limit_bytes", 4096}, {"by", {}, "ada"}}}};
  const json parsed = json::parse(record_json(record));
  const json expected = json::parse(R"({
    "id": "7", "name": null, "user": "ada", "command": ["make", "-j4"], "class": "normal", "bank": null,
    "nodes": [], "state": "ended", "reason": "cpu-time", "exit_code": null, "signal": 9,
    "submitted_at": "2031-05-04T12:00:00.000000Z", "ended_at": null, "cpu_seconds": 2, "user_seconds": null,
    "system_seconds": null, "wall_seconds": 4, "suspended_seconds": null, "memory_bytes": 52428800,
    "peak_memory_bytes": 62914560, "processes": 3, "minor_faults": null, "major_faults": null,
    "voluntary_switches": null, "involuntary_switches": null, "read_bytes": null, "write_bytes": null,
    "oom_victim": null, "live_processes": [], "redacted": false,
    "limits": {"cpus": 0.5, "slots": null, "cores": null, "memory_bytes": 209715200, "swap_bytes": null,
               "pids": null, "io_rate_bytes": null, "rlimits": {"nofile": {"soft": 64, "hard": null}},
               "cpu_time_seconds": 1.5, "wall_time_seconds": null, "stop_at": null, "grace_seconds": null,
               "gpus": null, "devices": []},
    "events": [{"time": "2031-05-04T12:00:00.000000Z", "action": "end", "rule": "cpu-time", "advice": null,
                "dry_run": false, "lifts": null,
                "message": "it ran out", "evidence": {"limit_bytes": 4096, "by": "ada"}}]})");
  for (const auto& field : expected.items()) {
    EXPECT_EQ(parsed.at(field.key()), field.value()) << field.key();
  }
  EXPECT_TRUE(parsed["events"][0]["evidence"]["limit_bytes"].is_number_integer());
}

TEST(RecordJson, ARedactedRecordHasNoCommand) {
  JobRecord record = running_job();
  record.name = "secret";
  record.redacted = true;
  const json parsed = json::parse(record_json(record));
  EXPECT_TRUE(parsed.at("command").is_null());
  EXPECT_TRUE(parsed.at("name").is_null());
}

TEST(Views, UsersTextStaysText) {
  JobRecord record = ended_job(EndReason::kMemory, 0);
  record.name = record.user = record.command[1] = kHostile;
  record.directory = kHostile;
  record.usage.sampled.oom_victim = {.pid = 9, .name = kHostile};
  record.live_processes = {{.pid = 9, .name = kHostile}};
  const Open<Rule> rule(kHostile);
  record.events = {{kNoon, EventKind::kEnd, rule, kHostile, kHostile},
                   {kNoon, EventKind::kNotice, rule, kHostile}};
  const std::vector records{record, record};
  const UsageReport report{{{.key = kHostile}}};
  JobsTable table(true);
  table.add(record);
  for (const std::string& text :
       {jobs_json(records), std::move(table).text({}), job_details(record),
        usage_table(report, UsageGrouping::kCommand), usage_json(report, UsageGrouping::kCommand),
        usage_csv(report, UsageGrouping::kCommand), fmt::to_string(fmt::join(explain(record, kNoon), ""))}) {
    EXPECT_TRUE(is_plain_ascii(text)) << text;
  }
  EXPECT_EQ(json::parse(jobs_json(records))[1]["name"], "a\x1b[2J\n\x7f\u009b\ufffd\"z");
  EXPECT_EQ(jobs_json({}), "[]\n");
}

TEST(Views, CsvLeavesUnknownFiguresEmptyAndDefusesFormulas) {
  const UsageReport report{{{.key = "=1+1,x", .jobs = 2, .cpu = 1500ms, .peak_memory = Bytes{4096}}}};
  EXPECT_THAT(
      usage_csv(report, UsageGrouping::kCommand),
      AllOf(testing::StartsWith("command,jobs,"),
            testing::EndsWith("\n\"'=1+1,x\",2,0,1.500000,,4096,,,,,,,,,0,,,,0,0.000000,0,0.000000\n")));
}

TEST(Views, OnlyAnEssentialCheckStopsJobs) {
  Diagnosis diagnosis{.checks = {{.name = "swap", .detail = "no accounting", .remedy = "boot with it"}}};
  EXPECT_TRUE(can_run_jobs(diagnosis));
  EXPECT_THAT(diagnosis_text(diagnosis), HasSubstr("remedy: boot with it"));
  diagnosis.checks[0].essential = true;
  EXPECT_FALSE(can_run_jobs(diagnosis));
  EXPECT_EQ(json::parse(diagnosis_json(diagnosis))["ok"], false);
}

TEST(Table, AlignsByDisplayWidth) {
  Table table("lrl");
  table.add({"日本語", "1", "wide"});
  table.add({"e\u0301", "22", "combining"});
  table.add({"a\tb", "333", ""});
  EXPECT_EQ(table.text(),
            "日本語    1  wide\n"
            "e\u0301        22  combining\n"
            "a\\tb    333\n");
}

TEST(Table, CutsTheLastColumnBetweenCharacters) {
  Table table;
  table.add({"12", "一二三四五六七八九十一二三"});
  EXPECT_EQ(table.text("", 24), "12  一二三四五六七八...\n");
}

TEST(ExitStatus, FollowsTheReasonBeforeTheProcess) {
  EXPECT_EQ(exit_status(ended_job(EndReason::kExited, 3)), 3);
  EXPECT_EQ(exit_status(ended_job(EndReason::kSignaled, {}, SIGSEGV)), 139);
  EXPECT_EQ(exit_status(ended_job(EndReason::kCpuTime, 0)), 124);
  EXPECT_EQ(exit_status(ended_job(EndReason::kWallTime, 0)), 124);
  EXPECT_EQ(exit_status(ended_job(EndReason::kMemoryPressure, {}, SIGKILL)), 124);
  EXPECT_EQ(exit_status(ended_job(EndReason::kMemory, 0)), 137);
  EXPECT_EQ(exit_status(ended_job(EndReason::kCancelled, 0)), 143);
  EXPECT_EQ(exit_status(ended_job(EndReason::kLaunchFailed, 127)), 127);
  EXPECT_EQ(exit_status(ended_job(EndReason::kLaunchFailed, 1)), 125);
  EXPECT_EQ(exit_status(ended_job(EndReason::kNodeFailure, {})), 125);
  EXPECT_EQ(exit_status(ended_job(EndReason::kExited, {})), 125);
  EXPECT_EQ(exit_status(ended_job(EndReason::kExited, {}), 42), 42);
}

TEST(Explanation, AnEndGivesLimitUsageProcessAndOption) {
  JobRecord record = ended_job(EndReason::kMemory, 0);
  record.name = "build";
  record.usage.sampled.oom_victim = {.pid = 99, .name = "cc1plus", .memory = mebibytes(55)};
  record.events = {{kNoon, EventKind::kEnd, Rule::kMem, "it reached its memory limit of 60M",
                    "to allow more, raise --mem"},
                   {kNoon, EventKind::kEnd, Rule::kRequest, "it was cancelled"}};
  EXPECT_THAT(
      end_explanation(record),
      ElementsAre("job 7 (build) was ended: it reached its memory limit of 60M",
                  "it used 2s of CPU time and a peak of 60M of memory in 4s, with 3 processes",
                  "the kernel killed cc1plus (pid 99), which held 55M", "to allow more, raise --mem"));
}

TEST(Explanation, AJobThatEndsByItselfIsExplainedOnlyOnRequest) {
  JobRecord record = ended_job(EndReason::kExited, 124);
  record.usage.leftover_processes = 2;
  EXPECT_THAT(end_explanation(record), IsEmpty());
  EXPECT_THAT(explain(record, kNoon), ElementsAre("job 7 ended by itself, with exit status 124",
                                                  HasSubstr("2s of CPU"), HasSubstr("left 2 others")));
}

TEST(Explanation, ARunningJobShowsItsDistanceFromEachLimit) {
  JobRecord record = running_job();
  EXPECT_THAT(explain(record, kNoon), Contains("it has no time or memory limit"));
  record.limits = {.cpus = Cpus{500}, .memory = mebibytes(200), .cpu_time = 5s, .stop_at = kNoon + 1h};
  record.events = {{kNoon, EventKind::kNotice, Rule::kPids, "a fork failed", "raise --pids"}};
  EXPECT_THAT(explain(record, kNoon),
              AllOf(Contains("CPU time: 2s of 5s (40%), so 3s is left (--cpu-time)"),
                    Contains("memory: 50M of 200M (25%), so 150M is left (--mem)"),
                    Contains(HasSubstr("must stop in 1h")), Contains("it is held to --cpus 0.5"),
                    Contains("note: a fork failed; raise --pids"), Not(Contains(HasSubstr("no time")))));
}

TEST(Explanation, AQueuedJobGivesTheLatestCause) {
  JobRecord record{{.id = {"8"}, .submitted_at = kNoon}};
  record.events = {{kNoon, EventKind::kQueue, Rule::kWhenFull, "it needs 4 slots"},
                   {kNoon, EventKind::kQueue, Rule::kWhenFull, "it needs 1G of memory", "ask for less"}};
  EXPECT_THAT(explain(record, kNoon + 5s),
              ElementsAre("job 8 has been waiting for 5s: it needs 1G of memory", "ask for less"));
}

}  // namespace
}  // namespace bridle::cli
