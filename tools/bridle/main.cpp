
#include "tools/bridle/command_line.h"
#include "tools/client/output.h"
#include "tools/client/own_process.h"

namespace bridle::cli {
namespace {

int status_of(const Result<int>& outcome, int failure_status) {
  if (!outcome) {
    say(outcome.error().message);
  }
  return outcome.value_or(failure_status);
}

int obey(std::span<const std::string> words) {
  const auto parsed = parse_command_line(words);
  if (!parsed) {
    return misuse(parsed.error().message);
  }
  if (const auto* call = std::get_if<Call>(&*parsed)) {
    return status_of(call->command.action(call->invocation), call->command.failure_status);
  }
  return status_of(print(std::get<std::string>(*parsed)), 1);
}

}  // namespace
}  // namespace bridle::cli

int main(int argc, char** argv) try {
  bridle::cli::hold_closed_standard_streams();
  std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  // For launchers that take a remote shell only as one word.
  if (argc > 0 && std::string_view(argv[0]).ends_with("/rsh")) {
    words.insert(words.begin(), "rsh");
  }
  return bridle::cli::obey(words);
} catch (const std::exception& error) {
  return bridle::cli::misuse(error.what());
}
