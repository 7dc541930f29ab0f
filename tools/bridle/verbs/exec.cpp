// The verbs that run a step in a job: exec, rsh and launch.
#include <fmt/ranges.h>

#include "common/text/unit_text.h"
#include "tools/bridle/option_values.h"
#include "tools/bridle/steps/remote_step.h"

namespace bridle::cli {
namespace {

Result<JobId> own_job(std::string_view verb) {
  const char* id = std::getenv("BRIDLE_JOB_ID");
  if (id == nullptr || !std::string_view(id).starts_with(kClusterPrefix)) {
    return fail(
        "{} is for use inside a job of 'bridle submit' or 'bridle shell'; from outside, use 'bridle exec ID "
        "-- CMD'",
        verb);
  }
  return JobId{id};
}

Result<int> exec_in_job(const Invocation& invocation) {
  const auto& words = invocation.operands;
  return run_step({.id = {words.front()},
                   .node = invocation.value("node").value_or(""),
                   .command = {words.begin() + 1, words.end()}},
                  {.has_terminal = invocation.has("pty")});
}

Result<int> remote_shell(const Invocation& invocation) {
  const auto& words = invocation.operands;
  const JobId job = TRY(own_job("rsh"));
  return run_step(
      {.id = job,
       .node = words.front(),
       .command = {"/bin/sh", "-c", fmt::format("{}", fmt::join(words.begin() + 1, words.end(), " "))}},
      {.is_for_launcher = true});
}

Result<int> launch(const Invocation& invocation) {
  RankCounts counts;
  counts.tasks = TRY(parsed(invocation, "tasks", parse_count));
  counts.tasks_per_node = TRY(parsed(invocation, "tasks-per-node", parse_count));
  const JobId job = TRY(own_job("launch"));
  return run_step({.id = job, .command = invocation.operands, .ranks = counts},
                  {.label = invocation.has("label")});
}

}  // namespace

Command exec_command() {
  return {.name = "exec",
          .operands = "ID -- CMD...",
          .summary = "Run a command inside a job, on one of its nodes",
          .details =
              "It has the job's directory, environment and limits. It gets this command's input and "
              "signals,\nand its output and exit status come back.",
          .min_operands = 2,
          .max_operands = kAnyNumber,
          .options = {{"node", "NODE", "Where to run it (default: the job's first node)"},
                      {"pty", "", "Give it a terminal, as a shell or an editor needs", "t"}},
          .action = exec_in_job,
          .failure_status = kExitRefused};
}

Command rsh_command() {
  return {.name = "rsh",
          .operands = "NODE WORDS...",
          .summary = "Inside a job, run a shell line on one of its nodes, in the manner of ssh",
          .details = "mpirun and mpiexec use it by themselves.",
          .min_operands = 2,
          .max_operands = kAnyNumber,
          .operands_are_a_command = true,
          .action = remote_shell,
          .failure_status = kExitRefused};
}

Command launch_command() {
  return {.name = "launch",
          .operands = "-- CMD...",
          .summary = "Inside a job, start ranks on its nodes, for MPI or not",
          .details =
              "Each has this directory and environment, with BRIDLE_RANK, BRIDLE_LOCAL_RANK and "
              "BRIDLE_TASKS.\nRank 0 gets the input. If one fails, the others are ended.",
          .min_operands = 1,
          .max_operands = kAnyNumber,
          .operands_are_a_command = true,
          .options = {{"tasks", "N", "How many ranks (default: one for each slot)", "n"},
                      {"tasks-per-node", "N", "How many on each node (default: spread evenly)"},
                      {"label", "", "Put its rank before each line of output", "l"}},
          .action = launch,
          .failure_status = kExitRefused};
}

}  // namespace bridle::cli
