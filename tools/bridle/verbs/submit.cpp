#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "tools/bridle/caught_signals.h"
#include "tools/bridle/command.h"
#include "tools/bridle/command_line.h"
#include "tools/bridle/paths.h"
#include "tools/bridle/script.h"
#include "tools/bridle/submission.h"
#include "tools/bridle/waiting_for_jobs.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<Invocation> parse_submission(std::vector<std::string> words,
                                    const std::vector<std::string>& operands) {
  words.insert(words.begin(), "submit");
  words.emplace_back("--");
  words.insert(words.end(), operands.begin(), operands.end());
  const auto line = TRY(parse_command_line(words));
  const auto* call = std::get_if<Call>(&line);
  if (call == nullptr || call->invocation.operands != operands) {
    return fail("it has a word that is no option; write options as on the command line, such as --mem 4G");
  }
  return call->invocation;
}

// The command line has the last word.
Result<Invocation> with_directives(const Invocation& invocation, const Script& script) {
  std::vector<std::string> words;
  for (const auto& directive : script.directives) {
    if (const auto alone = parse_submission(directive.words, invocation.operands); !alone) {
      return fail("{}:{}: {}", invocation.operands.front(), directive.line, alone.error().message);
    }
    words.insert(words.end(), directive.words.begin(), directive.words.end());
  }
  for (const auto& [name, value] : invocation.given) {
    words.push_back(fmt::format("--{}={}", name, value));
  }
  const auto options = options_of(submit_command());
  for (std::string& word : words) {
    const auto flag = std::ranges::find_if(options, [&](const Option& option) {
      return option.value_name.empty() && word == fmt::format("--{}=true", option.name);
    });
    word = flag == options.end() ? word : fmt::format("--{}", flag->name);
  }
  return parse_submission(words, invocation.operands);
}

Result<Script> script_named(const std::string& path) {
  return path == "-" || access(path.c_str(), F_OK) == 0
             ? read_script(path)
             : fail("there is no script {}; to submit a command, put -- before it", quote(path));
}

// Only Ctrl-C cancels it. A job should outlive a connection that drops.
Result<int> wait_or_cancel(const JobId& id) {
  Client client(wait_unless_interrupted);
  const auto record = await_end(client, id);
  if (const auto signal = record ? std::nullopt : take_caught_signal()) {
    cancel_and_die(id, *signal);
  }
  return record.map([](const JobRecord& ended) { return exit_status(ended); });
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
  Invocation invocation = script ? TRY(with_directives(typed, *script)) : typed;
  const bool is_piped = script && typed.operands.front() == "-";
  invocation.operands.front() = is_piped ? "stdin" : invocation.operands.front();
  SubmitRequest request = TRY(submit_request(invocation));
  request.script = script ? std::optional(script->text) : std::nullopt;
  request.interactive = invocation.has("wait");
  // The node looks for the script's own file from the job's directory.
  if (script && request.directory != request.default_output_directory) {
    request.command.front() =
        std::filesystem::path(request.default_output_directory) / request.command.front();
  }
  // From before the job exists, so that none is left behind.
  catch_signals(request.interactive ? std::vector{SIGINT} : std::vector<int>());
  const Accepted accepted = TRY(Client().ask_for<Accepted>(request));
  TRY(print_accepted(accepted));
  return request.interactive ? wait_or_cancel(accepted.id) : 0;
}

}  // namespace

Command submit_command() {
  return {.name = "submit",
          .operands = "[SCRIPT | -- CMD...]",
          .summary = "Queue a job with the cluster's controller, and print its id",
          .details =
              "The job has this directory and environment. A script is copied, and may begin with lines "
              "of\noptions such as '#BRIDLE --mem 4G'. Limits are for each node. With no SCRIPT, or with -, "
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
