#include <algorithm>
#include <array>
#include <span>
#include <thread>
#include <utility>

#include "tools/client/output.h"
#include "tools/compat/slurm/job_fields.h"
#include "tools/compat/slurm/programs.h"
#include "tools/compat/slurm/selection.h"
#include "tools/compat/slurm/slurm_text.h"

namespace bridle::compat::slurm {
namespace {

constexpr auto kSqueueOptions = std::to_array<OptionRow>({
    {"-j --jobs --job", "[=IDS]", "Only these jobs"},
    {"-u --user --users", "USERS", "Only theirs"},
    {"--me", "", "Only yours"},
    {"-n --name", "NAMES", "Only those of these names"},
    {"-p --partition --partitions", "QUEUES", "Only those in these queues"},
    {"-A --account", "BANKS", "Only those of these banks"},
    {"-w --nodelist", "NODES", "Only those on these nodes"},
    {"-q --qos", "NAMES", "Only those that asked for one of these"},
    {"-R --reservation", "NAME", "Only those that asked for it"},
    {"-t --states", "STATES", "Only those in these states, or all. Ended jobs are listed for five minutes"},
    {"-r --array", "", "A line for each waiting task"},
    {"-o --format", "FORMAT", "By letters, as in %.18i"},
    {"-O --Format", "FIELDS", "By names, as in jobid:.18"},
    {"-l --long", "", "With the state's name and the time limit"},
    {"--start", "", "The waiting jobs, with their estimated starts"},
    {"-S --sort", "FIELDS", "Their order"},
    {"-h --noheader", "", "No heading"},
    {"-i --iterate", "SECONDS", "Again and again"},
    {"-a --all --hide --sibling --array-unique", "", "No queue is hidden"},
    accepted("--noconvert", "", "sizes have their usual units"),
    refused("-s --steps", "[=IDS]", "sacct lists the steps that have ended"),
    refused("-L --licenses", "NAMES", "Bridle does not count licences"),
});

Result<Layout> layout_for(const Given& given) {
  const auto names = names_of(job_fields());
  // The command line's choice comes after the environment's.
  for (auto use = given.uses.rbegin(); use != given.uses.rend(); ++use) {
    if (use->row->is("--Format") || use->row->is("--format")) {
      return use->row->is("--Format") ? parse_names(use->value, names) : parse_letters(use->value, names);
    }
  }
  return parse_letters(given.has("--start")  ? "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
                       : given.has("--long") ? "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
                                             : "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R",
                       names);
}

Result<std::vector<JobBrief>> chosen_jobs(const Given& given) {
  JobFilter filter = TRY(filter_from(given));
  filter.ids = TRY(parse_job_ids(given.operands));
  std::ranges::copy(TRY(parse_job_ids(given.all("--jobs"))), std::back_inserter(filter.ids));
  const auto states = TRY(parse_states(given.has("--states")  ? given.list("--states")
                                       : given.has("--start") ? std::vector<std::string>{"PD"}
                                                              : std::vector<std::string>{"PD", "R", "S"}));
  const auto is_wanted = [&](std::string_view state) { return std::ranges::count(states, state) > 0; };
  const std::array ends{"COMPLETED",     "FAILED",    "CANCELLED", "TIMEOUT",
                        "OUT_OF_MEMORY", "PREEMPTED", "NODE_FAIL"};
  std::vector<JobBrief> jobs = TRY(queue_entries(filter, std::ranges::any_of(ends, is_wanted)));
  if (jobs.empty() && filter.ids.size() == 1 && TRY(find_jobs({.ids = filter.ids})).empty()) {
    return fail("Invalid job id specified: there is no job {}",
                filter.ids.front().text.substr(kClusterPrefix.size()));
  }
  const auto kinds = given.list("--qos");
  const auto reservation = given.value("--reservation");
  std::erase_if(jobs, [&](const JobBrief& job) {
    return !is_wanted(state_of(job).name) || (reservation && label_of(job, "reservation") != reservation) ||
           (!kinds.empty() && std::ranges::count(kinds, label_of(job, "qos").value_or("normal")) == 0);
  });
  for (size_t at = 0, count = given.has("--array") ? jobs.size() : 0; at < count; ++at) {
    if (jobs[at].array) {
      const std::vector<int64_t> indexes = std::exchange(jobs[at].array, std::nullopt)->waiting.members();
      for (const int64_t index : std::span(indexes).subspan(1)) {
        jobs.push_back(task_of(jobs[at], index));
      }
      jobs[at].id = task_id(jobs[at].id, indexes.front());
    }
  }
  return jobs;
}

// By queue, then the waiting before the running, and those in the order in which they are to start.
std::vector<const JobBrief*> in_usual_order(const std::vector<JobBrief>& jobs) {
  std::vector<
      std::tuple<std::string_view, std::string_view, int64_t, std::pair<uint64_t, int64_t>, const JobBrief*>>
      keys;
  keys.reserve(jobs.size());
  for (const JobBrief& job : jobs) {
    keys.emplace_back(job.queue ? std::string_view(*job.queue) : "", state_of(job).code,
                      job.position.value_or(kUnlimitedCount), order_of(job.id), &job);
  }
  std::ranges::sort(keys);
  std::vector<const JobBrief*> rows(keys.size());
  std::ranges::transform(keys, rows.begin(), [](const auto& key) { return std::get<const JobBrief*>(key); });
  return rows;
}

Result<int> squeue(const Given& given) {
  const Layout layout = TRY(layout_for(given));
  const auto order = TRY(
      parse_sort(given.value("--sort").value_or(given.has("--start") ? "S" : ""), names_of(job_fields())));
  const std::chrono::seconds interval(TRY(parse_whole(given.value("--iterate").value_or("0"), 0)));
  const bool has_heading = !given.has("--noheader");
  for (;; std::this_thread::sleep_for(interval)) {
    const std::vector<JobBrief> jobs = TRY(chosen_jobs(given));
    std::vector<const JobBrief*> rows = in_usual_order(jobs);
    sort_rows(rows, job_fields(), order);
    const bool has_date = has_heading && (given.has("--long") || interval.count() > 0);
    TRY(cli::print((has_date ? format_moment(time_now(), "%a %b %d %T %Y\n") : "") +
                   render(layout, job_fields(), rows, has_heading) + (interval.count() > 0 ? "\n" : "")));
    if (interval.count() == 0) {
      return 0;
    }
  }
}

}  // namespace

Program squeue_program() {
  return {.name = "squeue",
          .operands = "[IDS]",
          .summary = "List the jobs that wait or run",
          .options = {kSqueueOptions, cluster_options()},
          .variables =
              "SQUEUE_ACCOUNT=--account SQUEUE_ARRAY=--array SQUEUE_FORMAT=--format SQUEUE_FORMAT2=--Format "
              "SQUEUE_NAMES=--name SQUEUE_PARTITION=--partition SQUEUE_SORT=--sort SQUEUE_STATES=--states "
              "SQUEUE_USERS=--user",
          .action = squeue,
          .fields = [] { return describe(names_of(job_fields())); }};
}

}  // namespace bridle::compat::slurm
