#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "common/text/file_patterns.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/bridle/steps/own_steps.h"
#include "tools/client/output.h"
#include "tools/compat/dialects/slurm.h"
#include "tools/compat/programs/jobs.h"
#include "tools/compat/slurm/allocation.h"
#include "tools/compat/slurm/programs.h"
#include "tools/compat/slurm/slurm_text.h"
#include "tools/compat/slurm/step_tasks.h"

namespace bridle::compat::slurm {
namespace {

Status check_binding(Draft& /*draft*/, const std::string& value) {
  return value.find(':') == std::string::npos
             ? Status()
             : fail("maps and masks name CPUs that the job may not have; use cores or none");
}

constexpr auto kSrunOptions = std::to_array<OptionRow>({
    {"--jobid", "ID", "Runs the step in that job"},
    {"--pty", "", "Task 0 has a terminal"},
    {"-l --label", "", "Puts its task's number before each line"},
    {"-u --unbuffered", "",
     "A lone task's output always comes as it is written, and that of several a line at a time"},
    {"-o --output", "FILE",
     "With Slurm's patterns, %t for a file for each task among them; or none, or one task's number"},
    {"-e --error", "FILE", "Likewise"},
    {"-i --input", "FILE", "Likewise. By default every task has all the input"},
    {"--open-mode", "append|truncate", "Whether the files keep what they hold"},
    {"--export", "ALL|NONE|NAMES", "Which variables the tasks have"},
    {"-E --preserve-env", "", "Leaves the job's SLURM_NTASKS and SLURM_NNODES as they are"},
    {"-K --kill-on-bad-exit", "[=0|1]", "One task's failure ends the others, as it always does under MPI"},
    {"--exact", "", "The tasks keep to slots of their own"},
    {"--overlap --external-launcher", "", "It does not wait for slots that other steps have"},
    {"--whole", "", "It is the default: the tasks may use all the job's slots"},
    {"-r --relative", "N", "Leaves out the job's first N nodes"},
    {"--multi-prog", "", "The command is a file that gives each task its own"},
    {"--mpi", "TYPE", "Every step has both PMIx and PMI",
     [](Draft& /*draft*/, const std::string& type) {
       return type.starts_with("pmi") || type == "none" || type == "list" || type == "openmpi"
                  ? Status()
                  : fail("{} is not pmix, pmi2 or none", quote(type));
     }},
    {"--cpu-bind --cpu_bind", "TYPE",
     "none, or any other word for a task's own cores. Maps and masks are refused", check_binding},
    {"-I --immediate", "[=SECONDS]", "Gives up unless the job starts within that time, or a second"},
    {"-X --disable-status --quit-on-interrupt", "", "It is always so: Ctrl-C goes to the tasks"},
    {"-W --wait", "SECONDS", "0 is the default: the tasks may outlast the first for ever",
     [](Draft& draft, const std::string& value) {
       if (value != "0") {
         draft.notices.emplace_back(
             "--wait has no effect: the tasks may outlast the first, unless it fails and there is -K");
       }
       return Status();
     }},
    accepted("--x11", "[=NODES]", "Bridle does not forward a display"),
    accepted("--resv-ports", "[=N]", "Bridle sets aside no ports"),
    accepted("--slurmd-debug -T --threads --msg-timeout", "N", "Bridle has nothing of the kind"),
    refused("--prolog --epilog --task-prolog --task-epilog", "PROGRAM", "put it in the command"),
    refused("--test-only", "", "use `sbatch --test-only`"),
    refused("--bcast", "[=PATH]", "Bridle copies no files; use a shared directory"),
    refused("--het-group", "N", "a job has the same on each of its nodes"),
});

void report_failure(const std::string& node, const stream::RankEnded& end) {
  const int status = end.wait_status;
  complain(fmt::format("{}: task {}: {}", node, end.rank,
                       WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                           : fmt::format("Exited with exit code {}", WEXITSTATUS(status))));
}

std::optional<std::string> locks_path(const JobBrief& job, std::span<const std::string> environment) {
  const auto scratch = value_in(environment, "BRIDLE_SCRATCH");
  if (scratch && value_in(environment, "BRIDLE_JOB_ID") == job.id.text) {
    return fmt::format("{}/.steps", *scratch);
  }
  const auto path = value_in(environment, kStepLocksVariable);
  return path && value_in(environment, "SLURM_JOB_ID") == serial_of(job.id)
             ? std::optional(std::string(*path))
             : std::nullopt;
}

// `limits` are those of the step itself.
Result<int> run_tasks(const Draft& asked, const JobBrief& job, const std::vector<std::string>& environment,
                      Limits limits) {
  const Given& given = asked.given;
  const auto size = size_step(asked, job, environment);
  if (!size) {
    return fail("Unable to create step for job {}: {}", serial_of(job.id), size.error().message);
  }
  StepLocks locks = TRY(StepLocks::open(locks_path(job, environment)));
  // The step around this one would never make room.
  const bool overlaps = given.has("--overlap") || value_in(environment, "SLURM_STEP_ID") ||
                        value_in(environment, "SLURM_OVERLAP") == "1";
  auto shares = TRY(locks.take(*size, job, overlaps, [&] {
    if (!given.has("--quiet")) {
      remark(fmt::format("Job {} step creation temporarily disabled, retrying (Requested nodes are busy)",
                         serial_of(job.id)));
    }
  }));
  PlannedStep planned =
      TRY(plan_tasks({asked, job, *size, std::move(shares), locks.step_number()}, environment));
  planned.remote.on_failure = {
      given.value("--kill-on-bad-exit")
              .value_or(std::string(value_in(environment, "SLURM_KILL_BAD_EXIT").value_or("0"))) != "0",
      report_failure};
  return cli::run_step({.id = job.id,
                        .command = given.operands,
                        .ranks = RankCounts{.nodes = planned.remote.where.nodes},
                        .limits = std::move(limits)},
                       planned.remote);
}

Result<int> run_in_job(Draft& asked, const JobId& id) {
  std::vector<JobBrief> found = TRY(find_jobs({.ids = {id}}));
  const auto job = std::ranges::find(found, id, &JobBrief::id);
  // A restored job runs before the controller has heard so.
  const bool is_own = cli::starts_own_step({.id = id});
  if (job == found.end() || !(is_own || is_placed(*job)) || job->state == JobState::kEnded) {
    return fail("job {} is not running{}", serial_of(id),
                asked.given.has("--jobid") ? "" : "; unset SLURM_JOB_ID to ask for a new one");
  }
  // A job on one node may also know where it has moved to, from `hostname`.
  if (is_own && (job->nodes.size() > 1 || asked.request.node_choice.among != job->nodes)) {
    job->nodes = TRY(cli::own_nodes(id));
  }
  for (const Use& use : asked.given.uses) {
    const auto of_jobs = allocation_options();
    if (use.origin.empty() && use.row->treatment == Treatment::kTranslated &&
        (use.row->is("--job-name") ||
         std::ranges::any_of(of_jobs, [&](const OptionRow& row) { return &row == use.row; }))) {
      asked.notices.push_back(fmt::format("{} has no effect on a step in a job that exists", use.name));
    }
  }
  std::ranges::for_each(asked.notices, remark);
  std::vector<std::string> environment = asked.request.environment;
  // They describe another job.
  if (value_in(environment, "SLURM_JOB_ID") != serial_of(id)) {
    std::erase_if(environment, [](const std::string& variable) { return variable.starts_with("SLURM_"); });
  }
  const Limits& limits = asked.request.options.limits;
  if (job->memory && limits.memory > job->memory && limits.memory != Bytes::max()) {
    return fail("Unable to create step for job {}: it needs {} of memory on a node, where the job has {}",
                serial_of(id), size_text(*limits.memory), size_text(*job->memory));
  }
  const auto size = size_step(asked, *job, environment);
  const auto memory = asked.shape.memory_per_cpu && size
                          ? std::optional(Bytes{asked.shape.memory_per_cpu->count * size->slots_on(0)})
                          : limits.memory;
  return run_tasks(
      asked, *job, environment,
      {.memory = job->memory && memory >= job->memory ? std::nullopt : memory,
       .wall_time = job->wall_time && limits.wall_time >= job->wall_time ? std::nullopt : limits.wall_time});
}

Result<int> run_in_new_job(const Draft& asked) {
  Draft draft = asked;
  const std::string& program = asked.given.operands.front();
  draft.request.command = asked.given.operands;
  draft.request.options.name = draft.request.options.name.value_or(program.substr(program.rfind('/') + 1));
  set_label(draft, "step-name", *draft.request.options.name);
  Allocation allocation = TRY(Allocation::obtain(draft, false));
  // The job has been cut to its measure.
  Draft step = asked;
  step.shape = {.cpus_per_task = asked.shape.cpus_per_task, .gpus_per_task = asked.shape.gpus_per_task};
  step.request.node_choice = {};
  step.request.options.limits = {};
  const auto status = run_tasks(step, brief_of(allocation.job()), allocation.environment(), {});
  TRY(allocation.release(status.value_or(1)));
  return status;
}

Result<int> srun(const Given& given) {
  if (given.value("--mpi") == "list") {
    return cli::print("MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix\n");
  }
  if (given.operands.empty() || std::ranges::count(given.operands, ":") > 0) {
    return fail("{}", given.operands.empty() ? "it needs a command to run"
                                             : "a step has one command; for several, use --multi-prog");
  }
  Draft draft = TRY(new_draft());
  TRY(apply_options(draft, given.uses));
  draft.given.operands = given.operands;
  const auto& environment = draft.request.environment;
  const auto own = value_in(environment, "BRIDLE_JOB_ID").value_or("");
  const std::string id = given.value("--jobid").value_or(std::string(
      value_in(environment, "SLURM_JOB_ID").value_or(own.starts_with(kClusterPrefix) ? own : "")));
  return id.empty() ? run_in_new_job(draft) : run_in_job(draft, TRY(parse_job_id(id)));
}

}  // namespace

Program srun_program() {
  return {.name = "srun",
          .operands = "CMD...",
          .summary = "Start tasks in this job, or in a new one",
          .options = {size_options(), allocation_options(), kSrunOptions},
          .syntax = Syntax::kOptionsFirst,
          .variables =
              "SLURM_ACCOUNT=--account SLURM_PARTITION=--partition SLURM_QOS=--qos "
              "SLURM_RESERVATION=--reservation SLURM_TIMELIMIT=--time SLURM_LABELIO=--label "
              "SLURM_EXACT=--exact SLURM_CPU_BIND=--cpu-bind SRUN_EXPORT_ENV=--export",
          .action = srun,
          .applies_options = true,
          .misuse_status = 255};
}

}  // namespace bridle::compat::slurm
