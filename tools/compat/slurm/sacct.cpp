#include <fmt/ranges.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/text/record_text.h"
#include "common/util/files.h"
#include "tools/client/output.h"
#include "tools/compat/dialects/slurm.h"
#include "tools/compat/slurm/accounting_fields.h"
#include "tools/compat/slurm/programs.h"
#include "tools/compat/slurm/selection.h"
#include "tools/compat/slurm/slurm_text.h"

namespace bridle::compat::slurm {
namespace {

constexpr auto kSacctOptions = std::to_array<OptionRow>({
    {"-j --jobs", "IDS", "Only these jobs or steps, however old"},
    {"-u --user --uid", "USERS", "Only theirs; the default is yours, or for root all"},
    {"-a --allusers", "", "Everyone's"},
    {"--name", "NAMES", "Only those of these names"},
    {"-r --partition", "QUEUES", "Only those in these queues"},
    {"-A --account --accounts", "BANKS", "Only those of these banks"},
    {"-N --nodelist", "NODES", "Only those on these nodes"},
    {"-s --state", "STATES", "Only those that are now in these states"},
    {"-S --starttime", "TIME", "Only those that had not ended by then; the default is midnight"},
    {"-E --endtime", "TIME", "Only those that had been submitted by then"},
    {"-X --allocations", "", "No lines for steps"},
    {"-o --format --fields", "FIELDS", "As in JobID,JobName%30"},
    {"-b --brief", "", "The id, state and exit status"},
    {"-l --long", "", "Most of the fields"},
    {"--units", "K|M|G|T", "Of sizes"},
    {"--noconvert", "", "Sizes in kilobytes"},
    {"-e --helpformat", "", "Lists the fields"},
    {"-L --allclusters --array", "", "There is one cluster"},
    accepted("-D --duplicates", "", "a job that has run again has one record"),
    accepted("-T --truncate", "", "times are shown whole"),
    refused("-B --batch-script --env-vars -c --completion", "",
            "the record has neither script nor environment"),
    refused(
        "-g --group --gid -q --qos -W --wckeys -i --nnodes -I --ncpus -k --timelimit-min -K --timelimit-max",
        "LIST", "print that field with --format, and filter the lines"),
});

std::optional<uid_t> canceller_of(const JobRecord& record) {
  const Event* end = record.reason == EndReason::kCancelled ? end_event(record) : nullptr;
  for (const Fact& fact : end != nullptr ? end->evidence : std::vector<Fact>()) {
    if (fact.name == "by_user" && fact.text) {
      const passwd* other = fact.text == record.user ? nullptr : getpwnam(fact.text->c_str());
      return fact.text == record.user ? record.uid
             : other != nullptr       ? other->pw_uid
                                      : to_number<uid_t>(*fact.text);
    }
  }
  return std::nullopt;
}

// Its waiting tasks, and those that were cancelled as they waited.
void add_array_rows(const AccountingRow& whole, std::vector<AccountingRow>& rows) {
  for (const bool is_cancelled : {false, true}) {
    AccountingRow row{whole.job, std::nullopt, {}, is_cancelled ? whole.cancelled_by : std::nullopt};
    row.job.state = is_cancelled ? JobState::kEnded : JobState::kQueued;
    row.job.reason = is_cancelled ? std::optional(EndReason::kCancelled) : std::nullopt;
    row.job.array->waiting = is_cancelled ? whole.job.array->withdrawn : whole.job.array->waiting;
    if (const IndexSet& tasks = row.job.array->waiting; is_cancelled && tasks.size() == 1) {
      row.job = task_of(row.job, *tasks.next());
      row.job.started_at.reset();
      rows.push_back(std::move(row));
    } else if (!tasks.empty()) {
      rows.push_back(std::move(row));
    }
  }
}

AccountingRow step_row(const AccountingRow& whole, const WholeStep& step, size_t number) {
  const StepRecord& totals = step.totals;
  AccountingRow row{
      whole.job, std::to_string(number), {.cpu = totals.cpu, .sampled = {.peak_memory = totals.peak_memory}}};
  JobBrief& job = row.job;
  const std::string program = totals.command.substr(0, totals.command.find(' '));
  job.name = label_of(job, "step-name").value_or(program.substr(program.rfind('/') + 1));
  job.state = JobState::kEnded;
  job.signal = totals.exit_status > kExitSignalBase ? std::optional(totals.exit_status - kExitSignalBase)
                                                    : std::nullopt;
  job.reason = totals.reason.value_or(job.signal ? EndReason::kCancelled : EndReason::kExited);
  job.exit_code = totals.exit_status;
  job.nodes = step.nodes;
  job.node_count = std::ssize(step.nodes);
  job.submitted_at = totals.started_at.value_or(job.submitted_at);
  std::tie(job.started_at, job.ended_at) = std::tie(totals.started_at, totals.ended_at);
  job.wall = job.ended_at.value_or(job.submitted_at) - job.submitted_at;
  return row;
}

// The script's line has what the other steps have not.
void add_step_rows(const JobRecord& record, const AccountingRow& whole, std::vector<AccountingRow>& rows) {
  std::vector<WholeStep> steps = whole_steps(record);
  std::ranges::stable_sort(steps, {}, [](const WholeStep& step) { return step.totals.started_at; });
  if (record.output && is_placed(whole.job)) {
    AccountingRow& batch = rows.emplace_back(whole);
    batch.step = batch.job.name = "batch";
    batch.job.nodes.resize(batch.job.node_count = 1);
    const std::string_view code = state_of(whole.job).code;
    batch.job.reason =
        code == "TO" || code == "PR" || code == "NF" ? EndReason::kCancelled : batch.job.reason;
    for (const WholeStep& step : steps) {
      batch.usage.cpu = std::max(
          batch.usage.cpu.value_or(Duration(0)) - step.totals.cpu.value_or(Duration(0)), Duration(0));
    }
  }
  for (size_t number = 0; number < steps.size(); ++number) {
    rows.push_back(step_row(whole, steps[number], number));
  }
}

// Slurm's last task has the array's own number, and Snakemake watches an array by that.
void number_last_task(const JobRecord& array, const JobFilter& filter, std::vector<AccountingRow>& rows) {
  if (filter.ids.empty() || std::ranges::count(filter.ids, array.id) > 0) {
    const JobId last =
        task_id(array.id, std::ranges::max(array.array->tasks.ranges, {}, &IndexRange::last).last);
    for (auto row = rows.rbegin(); row != rows.rend() && array_of(row->job.id) == array.id; ++row) {
      row->has_arrays_number = row->job.id == last;
    }
  }
}

// "12.batch" names only that step.
void keep_named_steps(const Given& given, std::vector<AccountingRow>& rows) {
  const std::string lists = fmt::format("{}", fmt::join(given.all("--jobs"), ","));
  const auto named = split(lists, ",");
  if (lists.find('.') != std::string::npos) {
    std::erase_if(rows, [&](const AccountingRow& row) {
      const std::string id = id_text(row.job);
      return std::ranges::count(named, id) + std::ranges::count(named, id + "." + row.step.value_or("")) == 0;
    });
  }
}

Result<std::vector<AccountingRow>> chosen_rows(const Given& given) {
  JobFilter filter = TRY(filter_from(given));
  filter.ids = TRY(parse_job_ids(given.all("--jobs")));
  if (given.has("--allusers")) {
    filter.users.clear();
  } else if (filter.users.empty() && filter.ids.empty() && geteuid() != 0) {
    filter.users = {std::to_string(geteuid())};
  }
  const Time since = TRY(parse_date(
      given.value("--starttime").value_or(filter.ids.empty() ? "today" : "1970-01-02"), Tense::kPast));
  const Time until =
      given.has("--endtime") ? TRY(parse_date(*given.value("--endtime"), Tense::kPast)) : Time::max();
  const auto states =
      TRY(parse_states(given.has("--state") ? given.list("--state") : std::vector<std::string>{"all"}));
  std::vector<AccountingRow> rows;
  for (const JobRecord& record : TRY(find_records(filter, since))) {
    const AccountingRow whole{brief_of(record), std::nullopt, record.usage, canceller_of(record),
                              record.restarts};
    const auto is_unwanted = [&](const AccountingRow& row) {
      return std::ranges::count(states, state_of(row.job).name) == 0;
    };
    if (record.submitted_at > until || record.ended_at.value_or(since) < since) {
      continue;
    }
    if (record.array) {
      const auto first = std::ssize(rows);
      add_array_rows(whole, rows);
      rows.erase(std::remove_if(rows.begin() + first, rows.end(), is_unwanted), rows.end());
      number_last_task(record, filter, rows);
    } else if (!is_unwanted(whole)) {
      rows.push_back(whole);
      if (!given.has("--allocations")) {
        add_step_rows(record, whole, rows);
      }
    }
  }
  keep_named_steps(given, rows);
  return rows;
}

Result<int> sacct(const Given& given) {
  if (given.has("--helpformat")) {
    return cli::print(describe(accounting_fields()) + "\n");
  }
  if (!given.operands.empty()) {
    return fail("it takes no operand; name jobs with -j");
  }
  std::vector<std::string> formats;
  for (const Use& use : given.uses) {
    if (use.row->is("--format") && use.origin.empty()) {
      formats.push_back(use.value);
    }
  }
  const std::string format =
      !formats.empty()       ? fmt::format("{}", fmt::join(formats, ","))
      : given.has("--brief") ? "JobID,State,ExitCode"
      : given.has("--long")
          ? "JobID,JobIDRaw,JobName,Partition,MaxRSS,AveRSS,AveCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode,"
            "ReqMem,MaxDiskRead,MaxDiskWrite,ReqTRES,AllocTRES"
          : given.value("--format").value_or("JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode");
  const auto unit = given.has("--units") || given.has("--noconvert")
                        ? std::optional(TRY(parse_size("1" + given.value("--units").value_or("K"))))
                        : std::nullopt;
  std::vector<AccountingRow> rows = TRY(chosen_rows(given));
  for (AccountingRow& row : rows) {
    row.size_unit = unit;
  }
  return cli::print(TRY(report(given, format, accounting_fields(), rows)));
}

}  // namespace

Program sacct_program() {
  return {.name = "sacct",
          .summary = "List jobs and their steps, ended ones too",
          .options = {kSacctOptions, report_options(), cluster_options()},
          .variables = "SACCT_FORMAT=--format",
          .action = sacct,
          .fields = [] { return describe(accounting_fields()); }};
}

}  // namespace bridle::compat::slurm
