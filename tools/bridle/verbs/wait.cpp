#include "common/text/record_text.h"
#include "tools/bridle/command.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> wait_for_job(const Invocation& invocation) {
  const WaitRequest request{{invocation.operands.front()}};
  const JobRecord record = TRY(Client().ask_for<JobReply>(request, {.patience = std::nullopt})).record;
  for (const std::string& line : end_explanation(record)) {
    say(line);
  }
  if (record.reason == EndReason::kExited && !record.exit_code) {
    say(job_title(record) + " has ended, but its exit status is not known");
  }
  if (invocation.has("json")) {
    TRY(print_json(record));
  }
  return exit_status(record);
}

}  // namespace

Command wait_command() {
  return {.name = "wait",
          .operands = "ID",
          .summary = "Wait for a job to end, and exit as 'run' would",
          .details = "Interrupting the wait leaves the job running.",
          .min_operands = 1,
          .max_operands = 1,
          .options = {{"json", "", "Print the final record"}},
          .action = wait_for_job,
          .failure_status = kExitRefused};
}

}  // namespace bridle::cli
