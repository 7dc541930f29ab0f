
#include "tools/bridle/steps/shell_job.h"
#include "tools/bridle/submission.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> shell(const Invocation& given) {
  Invocation invocation = given;
  if (const char* own = std::getenv("SHELL"); invocation.operands.empty()) {
    invocation.operands = {own != nullptr && *own != '\0' ? own : "/bin/sh"};
  }
  SubmitRequest request = TRY(submit_request(invocation));
  TRY(make_shell_job(request));
  const Accepted accepted = TRY(Client().ask_for<Accepted>(request));
  for (const std::string& notice : accepted.notices) {
    say(notice);
  }
  return attend_shell_job(accepted.id, request);
}

// It needs its terminal, so nothing that would run it again, and a warning would not get past bridle-step.
bool suits_a_shell(const JobOption& option) {
  return !option.name.starts_with("checkpoint") && option.name != "resume" && option.name != "on-limit" &&
         option.name != "on-node-failure" && option.name != "warn";
}

}  // namespace

Command shell_command() {
  return {.name = "shell",
          .operands = "[-- CMD...]",
          .summary = "Queue a job, and give it this terminal when it starts",
          .details =
              "It runs your $SHELL unless you give a command, and the job ends when that does. Enter ~ . "
              "leaves\na shell that does not answer.",
          .max_operands = kAnyNumber,
          .operands_are_a_command = true,
          .options = with_placement_options({}),
          .takes_job_option = suits_a_shell,
          .action = shell,
          .failure_status = kExitRefused};
}

}  // namespace bridle::cli
