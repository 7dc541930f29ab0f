#include <sys/stat.h>

#include <filesystem>

#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "tools/bridle/caught_signals.h"
#include "tools/bridle/command.h"
#include "tools/bridle/paths.h"
#include "tools/bridle/script_options.h"
#include "tools/bridle/submission.h"
#include "tools/bridle/waiting_for_jobs.h"
#include "tools/client/client.h"
#include "tools/client/output.h"
#include "tools/compat/dialects/dialects.h"

namespace bridle::cli {
namespace {

using compat::Script;

Result<Script> script_named(const std::string& path) {
  return path == "-" || access(path.c_str(), F_OK) == 0
             ? compat::read_script(path)
             : fail("there is no script {}; to submit a command, put -- before it", quote(path));
}

Result<int> report(const Accepted& accepted, bool waits) {
  TRY(print_accepted(accepted));
  return waits ? wait_or_cancel(accepted.id).map([](const JobRecord& ended) { return exit_status(ended); })
               : 0;
}

// From before the job exists, so that none is left behind.
void prepare_to_wait(const SubmitRequest& request) {
  catch_signals(request.interactive ? std::vector{SIGINT} : std::vector<int>());
}

Result<int> submit_in_dialect(const Invocation& typed, const Script& script,
                              const std::vector<const compat::Dialect*>& dialects) {
  if (dialects.size() > 1) {
    return fail(
        "the script has both {} and {} lines, so it is not clear which to follow; remove one kind, or use "
        "that system's own command, such as sbatch or qsub",
        dialects[0]->rules.prefix, dialects[1]->rules.prefix);
  }
  compat::Draft draft = TRY(compat::new_draft());
  draft.script = script;
  TRY(read_into(draft, *dialects.front(), typed));
  if (draft.given.has("-I") || draft.given.has("--wrap")) {
    return fail("the script asks for -I or --wrap, which would leave it unused");
  }
  draft.request.interactive |= draft.given.has("--wait");
  draft.request.dry_run = draft.given.has("--test-only");
  prepare_to_wait(draft.request);
  const Accepted accepted =
      TRY(submit_draft(draft, *dialects.front(), [](std::string_view notice) { say(notice); }));
  return draft.request.dry_run ? 0 : report(accepted, draft.request.interactive);
}

// Another system's lines that stand too late to count.
void remark_on_stray_directives(const Script& script) {
  if (script.text.starts_with("#$ -") || script.text.find("\n#$ -") != std::string::npos) {
    say("the script's #$ lines are Grid Engine's, and are not read; give their options as #BRIDLE lines");
  }
  for (const compat::Dialect* dialect : compat::all_dialects()) {
    if (const auto found = compat::directives_in(script, dialect->rules);
        found && !found->passed_over.empty()) {
      say(fmt::format("{}. {} does not read it", found->passed_over.front(), dialect->system));
    }
  }
}

Result<int> submit(const Invocation& given) {
  Invocation typed = given;
  if (typed.operands.empty() && (typed.has_separator || isatty(STDIN_FILENO) != 0)) {
    return misuse(
        "'submit' needs a command to run: a script, a script on standard input, or -- CMD; see 'bridle "
        "submit --help'");
  }
  typed.operands.resize(std::max<size_t>(typed.operands.size(), 1), "-");
  const auto script =
      typed.has_separator ? std::nullopt : std::optional(TRY(script_named(typed.operands.front())));
  if (const auto dialects = script ? compat::dialects_in(*script) : std::vector<const compat::Dialect*>();
      !dialects.empty()) {
    return submit_in_dialect(typed, *script, dialects);
  }
  if (script) {
    remark_on_stray_directives(*script);
  }
  Invocation invocation = script ? TRY(with_directives(typed, *script)) : typed;
  const bool is_piped = script && typed.operands.front() == "-";
  invocation.operands.front() = is_piped ? "stdin" : invocation.operands.front();
  SubmitRequest request = TRY(submit_request(invocation));
  request.script = script ? std::optional(script->runnable_text()) : std::nullopt;
  request.interactive = invocation.has("wait");
  // The node looks for the script's own file from the job's directory.
  if (script && request.directory != request.default_output_directory) {
    request.command.front() =
        std::filesystem::path(request.default_output_directory) / request.command.front();
  }
  prepare_to_wait(request);
  return report(TRY(Client().ask_for<Accepted>(request)), request.interactive);
}

}  // namespace

Command submit_command() {
  return {.name = "submit",
          .operands = "[SCRIPT | -- CMD...]",
          .summary = "Queue a job with the cluster's controller, and print its id",
          .details =
              "The job has this directory and environment. A script is copied, and may begin with lines "
              "of\noptions such as '#BRIDLE --mem 4G', or those of Slurm, PBS, LSF or LCRM.\nLimits are for "
              "each node. With no SCRIPT, or with -, "
              "it is read\nfrom standard input. "
              "In the name of a file, %j is the id, %A the array's id, %a the index, %x the\nname, %u the "
              "user and %N the node.",
          .max_operands = kAnyNumber,
          .operands_are_a_command = true,
          .options = with_placement_options(
              {{"array", "RANGE", "A task for each index, as in 1-100:2,200; add %10 for at most 10 at once",
                "a"},
               {"each-node", "", "Run the command on each of its nodes, and not only the first"},
               {"hold", "", "Not before 'bridle release'"},
               {"wait", "", "Wait for its end, and exit as 'run' would. Ctrl-C cancels the job"},
               {"output", "FILE", "Where standard output goes (default: bridle-%j.out)", "o"},
               {"error", "FILE", "Where standard error goes (default: with the output)"},
               {"input", "FILE", "Where standard input comes from"},
               {"report", "FILE", "Where the final JSON record of its first node goes"}}),
          .takes_job_option = [](const JobOption& option) { return option.name != "resume"; },
          .action = submit,
          .failure_status = kExitRefused};
}

}  // namespace bridle::cli
