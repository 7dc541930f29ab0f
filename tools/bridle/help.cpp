#include "tools/bridle/help.h"

#include "tools/bridle/views/table.h"

namespace bridle::cli {
namespace {

constexpr std::string_view kSpellings = R"(
A SIZE is 512M, 1.5g or 2GiB, all binary. A DUR is 90s, 250ms, 1h30m or 01:30:00.
Either may be "unlimited". A TIME is 17:00, +2h or ISO 8601.
)";

}  // namespace

std::string synopsis(const Command& command) {
  return fmt::format("bridle {}{}{}{}{}", command.name, options_of(command).empty() ? "" : " [OPTIONS]",
                     command.operands == "CMD..." ? " [--]" : "", command.operands.empty() ? "" : " ",
                     command.operands);
}

std::string command_help(const Command& command) {
  Table table;
  for (const Option& option : options_of(command)) {
    const std::string letter = option.letter.empty() ? "" : fmt::format("-{}, ", option.letter);
    table.add({fmt::format("{}--{} {}", letter, option.name, option.value_name), std::string(option.help)});
  }
  table.add({"-h, --help", "Print this help"});
  return fmt::format("Usage: {}\n\n{}.\n{}{}\nOptions:\n{}{}", synopsis(command), command.summary,
                     command.details, command.details.empty() ? "" : "\n", table.text("  "),
                     command.takes_job_option != nullptr ? kSpellings : "");
}

std::string general_help() {
  Table table;
  for (const Command& command : commands()) {
    if (!command.summary.empty()) {
      table.add({std::string(command.name), std::string(command.summary)});
    }
  }
  return fmt::format(R"(Usage: bridle COMMAND [OPTIONS] [ARGUMENTS]

Runs jobs under limits, measures all their processes, and says why it ended them.

Commands:
{}
Examples:
  bridle run --mem 2G --cpu-time 10m -- make -j4
  id=$(bridle run --detach --wall-time 8h -- ./simulate)
  bridle why "$id"

'bridle COMMAND --help' describes a command, and 'bridle --version' prints the version.
BRIDLE_SOCKET names the agent's socket. The manual is bridle(1).
)",
                     table.text("  "));
}

}  // namespace bridle::cli
