
#include <utility>

#include "tools/bridle/script_options.h"
#include "tools/bridle/steps/shell_job.h"
#include "tools/bridle/waiting_for_jobs.h"
#include "tools/client/output.h"
#include "tools/compat/dialects/environments.h"
#include "tools/compat/dialects/pbs.h"
#include "tools/compat/pbs/pbs_text.h"
#include "tools/compat/pbs/programs.h"
#include "tools/compat/programs/batch.h"

namespace bridle::compat::pbs {
namespace {

Result<int> run_shell(Draft& draft, const std::vector<std::string>& command) {
  draft.script.reset();
  draft.request.command = command.empty() ? std::vector{own_account().shell} : command;
  TRY(cli::make_shell_job(draft.request));
  const Accepted accepted = TRY(cli::submit_draft(draft, dialect(), remark));
  const std::string id = id_text(accepted.id, false);
  TRY(cli::print(fmt::format("qsub: waiting for job {} to start\n", id)));
  const int status = TRY(cli::attend_shell_job(accepted.id, draft.request));
  TRY(cli::print(fmt::format("\nqsub: job {} completed\n", id)));
  return status;
}

// After "--" come a program and its arguments, in place of a script.
Result<int> qsub(const Given& given) {
  const bool has_command = given.has_separator && !given.operands.empty();
  if (!has_command && given.operands.size() > 1) {
    return misused(
        "options come before the script, which takes no arguments; pass values with -v, or put -- before a "
        "command");
  }
  const bool has_no_script = has_command || (given.has("-I") && given.operands.empty());
  Draft draft =
      TRY(draft_from(given, dialect(), has_no_script ? std::optional<std::string>("") : std::nullopt));
  if (draft.given.has("-I")) {
    return run_shell(draft, has_command ? given.operands : std::vector<std::string>());
  }
  if (has_command) {
    draft.script.reset();
    draft.request.command = given.operands;
  }
  const bool waits = std::exchange(draft.request.interactive, false);
  const JobId id = TRY(submit_batch(draft, dialect(), [&](const JobId& made) {
    return draft.given.has("-z") ? "" : id_text(made, draft.request.array.has_value()) + "\n";
  }));
  if (!waits) {
    return 0;
  }
  cli::Client client;
  return exit_status_of(brief_of(TRY(cli::await_end(client, id)))) & 0xff;
}

}  // namespace

Program qsub_program() {
  return {.name = "qsub",
          .operands = "[SCRIPT | -- CMD...]",
          .summary = "Queue a script, and print its id",
          .options = dialect().options,
          .syntax = Syntax::kOptionsFirst,
          .variables = "PBS_ACCOUNT=-A",
          .action = qsub,
          .applies_options = true,
          .misuse_status = 2};
}

}  // namespace bridle::compat::pbs
