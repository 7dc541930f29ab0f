#include <sys/random.h>

#include <array>

#include "tools/bridle/client.h"
#include "tools/bridle/command.h"
#include "tools/bridle/foreground/foreground.h"
#include "tools/bridle/output.h"
#include "tools/bridle/paths.h"

namespace bridle::cli {
namespace {

Result<std::string> random_token() {
  std::array<uint64_t, 2> bits{};
  if (getentropy(bits.data(), sizeof(bits)) != 0) {
    return fail_errno("cannot get random bytes");
  }
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

std::vector<std::string> own_environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

Result<RunRequest> make_request(const Invocation& invocation) {
  const bool spawn = invocation.has("detach");
  RunRequest request{.spawn = spawn, .options = invocation.job, .command = invocation.operands};
  request.token = TRY(random_token());
  const auto directory = TRY(absolute_path(invocation, "chdir", spawn));
  request.directory = directory ? *directory : TRY(current_directory());
  request.paths.input = TRY(absolute_path(invocation, "input", spawn));
  request.paths.output = TRY(absolute_path(invocation, "output", spawn));
  request.paths.error = TRY(absolute_path(invocation, "error", spawn));
  request.paths.report = TRY(absolute_path(invocation, "report", spawn));
  return request;
}

Result<int> run_detached(RunRequest request) {
  request.environment = own_environment();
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

Result<int> run(const Invocation& invocation) {
  TRY(validate(invocation.job));
  RunRequest request = TRY(make_request(invocation));
  if (request.spawn) {
    return run_detached(std::move(request));
  }
  ForegroundOptions options;
  JobPaths::fields(options.paths, [&](const char* name, auto& path) { path = invocation.value(name); });
  options.directory = invocation.value("chdir");
  options.summary = invocation.has("summary");
  return run_in_foreground(request, own_environment(), options);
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
          "or failed, 126 if CMD cannot be run and 127 if it was not found.",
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
      {"summary", "", "Say what a foreground job used, even if it ends by itself"},
  };
  return command;
}

}  // namespace bridle::cli
