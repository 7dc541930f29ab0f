#include <sys/stat.h>

#include <filesystem>

#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/command_line.h"
#include "tools/bridle/job_request.h"
#include "tools/bridle/option_values.h"
#include "tools/bridle/paths.h"
#include "tools/bridle/script.h"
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

Result<Dependency> parse_dependency(std::string_view text) {
  const size_t colon = text.find(':');
  const auto kind = colon == std::string_view::npos ? After::kOk : from_word<After>(text.substr(0, colon));
  if (!kind) {
    return fail("--after: {} is not [ok|fail|any|start:]ID", quote(text));
  }
  return Dependency{*kind, {std::string(text.substr(colon + 1))}};
}

Status take_queue_options(const Invocation& invocation, SubmitRequest& request) {
  for (const std::string& item : listed(invocation, "after")) {
    request.after.push_back(TRY(parse_dependency(item)));
  }
  request.features = listed(invocation, "feature");
  request.wishes = TRY(queue_wishes(invocation));
  const auto nodes = parse_count(invocation.value("nodes").value_or("1"));
  if (!nodes || *nodes < 1 || *nodes == kUnlimitedCount) {
    return fail("--nodes: {}", nodes ? "it must be a number from 1" : nodes.error().message);
  }
  request.nodes = *nodes;
  request.begin = TRY(parsed(invocation, "begin", [](std::string_view text) {
    return parse_time(text, time_now(), Tense::kFuture);
  }));
  request.each_node = invocation.has("each-node");
  request.held = invocation.has("hold");
  request.interactive = invocation.has("wait");
  return {};
}

Result<int> submit(const Invocation& typed) {
  std::optional<Script> script;
  if (!typed.has_separator) {
    const std::string& path = typed.operands.front();
    script = TRY(access(path.c_str(), F_OK) == 0
                     ? read_script(path)
                     : fail("there is no script {}; to submit a command, put -- before it", quote(path)));
  }
  const Invocation invocation = script ? TRY(with_directives(typed, *script)) : typed;
  TRY(validate(invocation.job));
  const RunRequest job = TRY(job_request(invocation, true));
  SubmitRequest request{.token = job.token,
                        .options = job.options,
                        .command = job.command,
                        .directory = job.directory,
                        .paths = job.paths,
                        .environment = own_environment(),
                        .umask = umask(0)};
  request.script = script ? std::optional(script->text) : std::nullopt;
  request.default_output_directory = TRY(current_directory());
  // The node looks for the script's own file from the job's directory.
  if (script && request.directory != request.default_output_directory) {
    request.command.front() = std::filesystem::path(TRY(current_directory())) / request.command.front();
  }
  TRY(take_queue_options(invocation, request));
  const Accepted accepted = TRY(Client().ask_for<Accepted>(request));
  TRY(print_accepted(accepted));
  return request.interactive ? wait_command().action({.operands = {accepted.id.text}}) : 0;
}

}  // namespace

Command submit_command() {
  return {.name = "submit",
          .operands = "SCRIPT | -- CMD...",
          .summary = "Queue a job with the cluster's controller, and print its id",
          .details =
              "The job has this directory and environment. A script is copied, and may begin with lines "
              "of\noptions such as '#BRIDLE --mem 4G'. Limits are for each node.",
          .min_operands = 1,
          .max_operands = kAnyNumber,
          .operands_are_a_command = true,
          .options = with_queue_options(
              {{"nodes", "N", "How many nodes it needs (default: 1)", "N"},
               {"each-node", "", "Run the command on each of them, and not only the first"},
               {"feature", "NAME", "Only nodes with this feature"},
               {"after", "[ok|fail|any|start:]ID", "Wait for another job"},
               {"begin", "TIME", "Not before then"},
               {"hold", "", "Not before 'bridle release'"},
               {"wait", "", "Wait for its end, and exit as 'run' would"},
               {"output", "FILE", "Where standard output goes (default: bridle-ID.out)", "o"},
               {"error", "FILE", "Where standard error goes (default: with the output)"},
               {"input", "FILE", "Where standard input comes from"},
               {"chdir", "DIR", "The job's working directory"},
               {"report", "FILE", "Where the final JSON record of its first node goes"}}),
          .takes_job_option = [](const JobOption& option) { return option.name != "resume"; },
          .action = submit,
          .failure_status = kExitRefused};
}

}  // namespace bridle::cli
