#include <algorithm>
#include <array>
#include <csignal>

#include "tools/compat/slurm/programs.h"
#include "tools/compat/slurm/selection.h"
#include "tools/compat/slurm/slurm_text.h"

namespace bridle::compat::slurm {
namespace {

constexpr auto kScancelOptions = std::to_array<OptionRow>({
    {"-u --user", "USER", "Only that user's"},
    {"--me", "", "Only yours"},
    {"-n --name --jobname", "NAME", "Only those of that name"},
    {"-p --partition", "QUEUE", "Only those in that queue"},
    {"-A --account", "BANK", "Only those of that bank"},
    {"-w --nodelist", "NODES", "Only those on these nodes"},
    {"-t --state", "STATE", "Only those in that state"},
    {"-q --qos", "NAME", "Only those that asked for it"},
    {"-R --reservation", "NAME", "Only those that asked for it"},
    {"--wckey", "KEY", "Only those that have it"},
    {"-s --signal", "SIG", "Sends it to the commands of the job's steps. KILL cancels the job with no grace"},
    {"-b --batch", "", "To the script instead"},
    {"-f --full", "", "To all the job's processes"},
    {"-Q --quiet --ctld", "", "It never says that a job had ended already"},
    accepted("-H --hurry", "", "there are no burst buffers to empty"),
    refused("-i --interactive", "", "list the jobs with squeue first"),
});

// The ids themselves, unless a filter narrows them. An array's waiting tasks are named apart from the others.
Result<std::vector<JobId>> victims_of(const Given& given, bool only_running) {
  JobFilter filter = TRY(filter_from(given));
  filter.ids = TRY(parse_job_ids(given.operands));
  const std::array narrowing{"--user",     "--me",    "--name", "--partition",   "--account",
                             "--nodelist", "--state", "--qos",  "--reservation", "--wckey"};
  // A variable that turned out empty must not stand for everything.
  const bool is_narrowed = std::ranges::any_of(narrowing, [&](std::string_view name) {
    return name == "--me" ? given.has(name) : !given.list(name).empty();
  });
  if (filter.ids.empty() && (!is_narrowed || !given.operands.empty())) {
    return fail("No job identification provided");
  }
  const auto states = TRY(parse_states(given.list("--state")));
  const bool is_by_task = !states.empty() || !filter.nodes.empty() || !filter.ids.empty() || only_running;
  std::vector<JobId> ids;
  for (const JobBrief& job : TRY(find_jobs(filter))) {
    const auto has_label = [&](const char* name, const char* usual) {
      const auto wanted = given.value(fmt::format("--{}", name));
      return !wanted || label_of(job, name).value_or(usual) == wanted;
    };
    if (job.state == JobState::kEnded || (only_running && !is_placed(job)) ||
        (!states.empty() && std::ranges::count(states, state_of(job).name) == 0) ||
        !has_label("qos", "normal") || !has_label("reservation", "") || !has_label("wckey", "")) {
      continue;
    }
    const bool is_whole = !is_by_task || (states.empty() && std::ranges::count(filter.ids, job.id) > 0);
    if (!job.array || is_whole) {
      ids.push_back(job.id);
    } else if (!job.array->waiting.empty()) {
      ids.push_back(TRY(parse_job_id(id_text(job))));
    }
  }
  return ids;
}

Result<int> scancel(const Given& given) {
  if (std::ranges::any_of(given.operands,
                          [](const std::string& id) { return id.find('.') != std::string::npos; })) {
    return fail(
        "one step cannot be cancelled by its number; signal its srun, or use --signal for all the job's "
        "steps");
  }
  const int signal = given.has("--signal") ? TRY(parse_signal(*given.value("--signal"))) : 0;
  if (signal == 0 || signal == SIGKILL) {
    return act_on(TRY(victims_of(given, false)),
                  KillRequest{.grace = signal == 0 ? std::nullopt : std::optional(Duration(0))});
  }
  const bool to_all = given.has("--full");
  return act_on(TRY(victims_of(given, true)), SignalRequest{.signal = signal,
                                                            .first_only = !to_all && given.has("--batch"),
                                                            .steps_only = !to_all && !given.has("--batch")});
}

}  // namespace

Program scancel_program() {
  return {.name = "scancel",
          .operands = "[ID...]",
          .summary = "Cancel jobs, or signal them",
          .options = {kScancelOptions, cluster_options()},
          .variables =
              "SCANCEL_ACCOUNT=--account SCANCEL_BATCH=--batch SCANCEL_FULL=--full SCANCEL_NAME=--name "
              "SCANCEL_PARTITION=--partition SCANCEL_STATE=--state SCANCEL_USER=--user",
          .action = scancel};
}

}  // namespace bridle::compat::slurm
