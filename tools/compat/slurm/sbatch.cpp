#include <utility>

#include "common/text/file_patterns.h"
#include "tools/bridle/script_options.h"
#include "tools/client/client.h"
#include "tools/client/output.h"
#include "tools/compat/dialects/slurm.h"
#include "tools/compat/programs/batch.h"
#include "tools/compat/programs/jobs.h"
#include "tools/compat/slurm/programs.h"

namespace bridle::compat::slurm {
namespace {

Result<int> sbatch(const Given& given) {
  const auto line = given.value("--wrap");
  if (line && !given.operands.empty()) {
    return fail("--wrap takes the whole command, so put it in quotes");
  }
  Draft draft = TRY(draft_from(
      given, batch_dialect(), line ? std::optional(fmt::format("#!/bin/sh\n:\n{}\n", *line)) : std::nullopt));
  if (!line && draft.given.has("--wrap")) {
    return fail("the script has --wrap, which would leave it unused");
  }
  draft.request.dry_run = draft.given.has("--test-only");
  const bool waits = draft.given.has("--wait") || std::exchange(draft.request.interactive, false);
  const auto id = submit_batch(draft, batch_dialect(), [&](const JobId& made) {
    const bool is_bare = draft.given.has("--parsable");
    return draft.request.dry_run || (!is_bare && draft.given.has("--quiet"))
               ? ""
               : fmt::format("{}{}\n", is_bare ? "" : "Submitted batch job ", number_of(made));
  });
  if (!id) {
    return Failure(Error{"Batch job submission failed: " + id.error().message, id.error().code});
  }
  if (draft.request.dry_run) {
    remark(fmt::format("the job would be accepted, for {} with {} on each",
                       counted(draft.request.nodes, "node"),
                       counted(slots_of(draft.request.options.limits), "CPU")));
    return 0;
  }
  if (!waits) {
    return 0;
  }
  const JobRecord ended =
      TRY(cli::Client().ask_for<JobReply>(WaitRequest{*id}, {.patience = std::nullopt})).record;
  int highest = ended.has_succeeded() ? 0 : 1;
  for (const JobRecord& each :
       ended.array ? TRY(find_records({.ids = {*id}}, std::nullopt)) : std::vector{ended}) {
    highest = std::max(highest, each.reason == EndReason::kExited ? each.exit_code.value_or(1) : 0);
  }
  return highest;
}

}  // namespace

Program sbatch_program() {
  return {.name = "sbatch",
          .operands = "[SCRIPT [ARG...]]",
          .summary = "Queue a script, and print its id",
          .options = batch_dialect().options,
          .syntax = Syntax::kOptionsFirst,
          .variables =
              "SBATCH_ACCOUNT=--account SBATCH_ARRAY_INX=--array SBATCH_CONSTRAINT=--constraint "
              "SBATCH_CPUS_PER_GPU=--cpus-per-gpu SBATCH_ERROR=--error "
              "SBATCH_EXCLUSIVE=--exclusive SBATCH_EXPORT=--export SBATCH_GPUS=--gpus "
              "SBATCH_GPUS_PER_NODE=--gpus-per-node SBATCH_GPUS_PER_TASK=--gpus-per-task SBATCH_GRES=--gres "
              "SBATCH_INPUT=--input SBATCH_JOB_NAME=--job-name SBATCH_MEM_PER_CPU=--mem-per-cpu "
              "SBATCH_MEM_PER_GPU=--mem-per-gpu SBATCH_MEM_PER_NODE=--mem SBATCH_NO_REQUEUE=--no-requeue "
              "SBATCH_OPEN_MODE=--open-mode SBATCH_OUTPUT=--output SBATCH_OVERCOMMIT=--overcommit "
              "SBATCH_PARTITION=--partition SBATCH_QOS=--qos SBATCH_REQUEUE=--requeue "
              "SBATCH_RESERVATION=--reservation SBATCH_SIGNAL=--signal SBATCH_TIMELIMIT=--time "
              "SBATCH_WAIT=--wait SBATCH_WCKEY=--wckey",
          .action = sbatch,
          .applies_options = true,
          .misuse_status = 255};
}

}  // namespace bridle::compat::slurm
