#include <sys/random.h>

#include <array>
#include <csignal>

#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/foreground/foreground.h"
#include "tools/bridle/foreground/relayed.h"
#include "tools/bridle/job_request.h"
#include "tools/bridle/paths.h"
#include "tools/bridle/slurm.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> run_detached(RunRequest request) {
  request.environment = environment_for_job();
  if (!request.paths.output) {
    request.default_output_directory = TRY(current_directory());
  }
  Reply reply = TRY(Client().ask(request));
  if (const auto* refusal = std::get_if<Refusal>(&reply)) {
    say(refusal->message);
    return refusal->exit_status;
  }
  return print_accepted(TRY(Client::answer_in<Accepted>(std::move(reply))));
}

Result<int> run_checkpointable(const Invocation& invocation, RunRequest request) {
  RelayOptions options{.summary = invocation.has("summary")};
  if (const auto name = invocation.value("vacate-on")) {
    const auto signal = parse_signal(*name);
    if (!signal || signal == SIGKILL || signal == SIGSTOP) {
      return fail("--vacate-on: {}", signal ? *name + " cannot be caught; choose another, such as USR1"
                                            : signal.error().message);
    }
    options.vacate_on = *signal;
  }
  request.environment = environment_for_job();
  const auto outcome = TRY(run_relayed(std::move(request), options));
  if (const auto* refusal = std::get_if<Refusal>(&outcome)) {
    say(refusal->message);
    return refusal->exit_status;
  }
  const auto& record = std::get<JobRecord>(outcome);
  if (record.state == JobState::kCheckpointed && invocation.has("requeue")) {
    TRY(requeue_slurm_job());
  }
  return exit_status(record);
}

Result<int> run(const Invocation& invocation) {
  TRY(validate(invocation.job));
  const bool stays_for_checkpoints = invocation.has("vacate-on") || invocation.has("requeue");
  const bool checkpointable = stays_for_checkpoints || asks_for_checkpoints(invocation.job.sharing);
  RunRequest request = TRY(job_request(invocation, checkpointable || invocation.has("detach")));
  if (auto& by = request.options.sharing.saving.by; checkpointable) {
    by = by.value_or(SavedBy::kCriu);
  }
  TRY(fit_into_slurm_job(invocation, request));
  if (invocation.has("detach")) {
    return stays_for_checkpoints
               ? fail("--vacate-on and --requeue need a `bridle run` that stays; leave out --detach")
               : run_detached(std::move(request));
  }
  if (checkpointable) {
    return run_checkpointable(invocation, std::move(request));
  }
  ForegroundOptions options;
  options.paths = {invocation.value("input"), invocation.value("output"), invocation.value("error"),
                   invocation.value("report")};
  options.directory = invocation.value("chdir");
  options.summary = invocation.has("summary");
  return run_in_foreground(request, environment_for_job(), options);
}

}  // namespace

Command run_command() {
  Command command{
      .name = "run",
      .operands = "CMD...",
      .summary = "Run a job under limits",
      .details =
          "The limits cover CMD and all its descendants. The exit status is the job's own, or 124 if a\n"
          "time limit ended it, 137 for its memory limit, 143 for 'bridle kill', 125 if Bridle refused\n"
          "or failed, 126 if CMD cannot be run, 127 if it was not found, and 159 if it was vacated.",
      .min_operands = 1,
      .max_operands = kAnyNumber,
      .operands_are_a_command = true,
      .takes_job_option = [](const JobOption& /*option*/) { return true; },
      .action = run,
      .failure_status = kExitRefused};
  command.options = {
      {"detach", "", "Run in the background, and print the job's id", "d"},
      {"output", "FILE", "Where standard output goes (with --detach: bridle-ID.out)", "o"},
      {"error", "FILE", "Where standard error goes (default: with the output)"},
      {"input", "FILE", "Where standard input comes from"},
      {"chdir", "DIR", "The job's working directory"},
      {"report", "FILE", "Where the final JSON record goes"},
      {"vacate-on", "SIG", "Checkpoint and stop the job when this command gets SIG"},
      {"vacate-ahead", "DUR", "Under Slurm, do so this long before the batch job's end"},
      {"requeue", "", "Under Slurm, requeue the batch job afterwards"},
      {"summary", "", "Say what a foreground job used, even if it ends by itself"},
  };
  return command;
}

}  // namespace bridle::cli
