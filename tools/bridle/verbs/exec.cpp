#include <thread>

#include "common/util/files.h"
#include "tools/bridle/command.h"
#include "tools/bridle/job_request.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> exec_on_node(ExecRequest request) {
  request.token = TRY(random_token());
  Client client;
  for (Backoff quiet;; std::this_thread::sleep_for(quiet.next_pause())) {
    Reply reply = TRY(client.ask(request, {.patience = std::nullopt}));
    if (const auto* refusal = std::get_if<Refusal>(&reply)) {
      say(refusal->message);
      return refusal->exit_status;
    }
    const ExecOutput read = TRY(Client::answer_in<ExecOutput>(std::move(reply)));
    if (read.exit_status) {
      return *read.exit_status;
    }
    TRY(print(read.output));
    std::ignore = write_all(STDERR_FILENO, read.error);
    request.output_read += std::ssize(read.output);
    request.error_read += std::ssize(read.error);
    quiet = read.output.empty() && read.error.empty() ? quiet : Backoff();
  }
}

Result<int> exec_in_job(const Invocation& invocation) {
  const auto& words = invocation.operands;
  if (!invocation.has("node")) {
    return misuse("exec needs --node NODE, one of the job's nodes");
  }
  return exec_on_node({.id = {words.front()},
                       .node = *invocation.value("node"),
                       .command = {words.begin() + 1, words.end()}});
}

Result<int> remote_shell(const Invocation& invocation) {
  const char* job = std::getenv("BRIDLE_JOB_ID");
  if (job == nullptr) {
    return fail("rsh is for use inside a job; from outside, use 'bridle exec ID --node NODE -- CMD'");
  }
  const auto& words = invocation.operands;
  return exec_on_node(
      {.id = {job},
       .node = words.front(),
       .command = {"/bin/sh", "-c", fmt::format("{}", fmt::join(words.begin() + 1, words.end(), " "))}});
}

}  // namespace

Command exec_command() {
  return {.name = "exec",
          .operands = "ID --node NODE -- CMD...",
          .summary = "Run a command inside a job, on one of its nodes",
          .details =
              "It has the job's directory, environment and limits, and no input. Its output and exit "
              "status\ncome back. It goes on if this command is interrupted, and ends with the job.",
          .min_operands = 2,
          .max_operands = kAnyNumber,
          .options = {{"node", "NODE", "Where to run it"}},
          .action = exec_in_job,
          .failure_status = kExitRefused};
}

Command rsh_command() {
  return {.name = "rsh",
          .operands = "NODE WORDS...",
          .summary = "The same from inside the job, in the manner of ssh, for mpirun",
          .details = "mpirun --hostfile $BRIDLE_HOSTFILE --mca plm_rsh_agent 'bridle rsh' PROGRAM",
          .min_operands = 2,
          .max_operands = kAnyNumber,
          .operands_are_a_command = true,
          .action = remote_shell,
          .failure_status = kExitRefused};
}

}  // namespace bridle::cli
