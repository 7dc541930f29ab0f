#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/text/option_table.h"
#include "common/util/result.h"

// Each verb describes itself in plain data, from which parsing, help and completion all follow.
namespace bridle::cli {

struct Option {
  std::string_view name;
  // Empty for a flag. Completion knows FILE, PATH, DIR, ID, SIG and choices such as "user|command".
  std::string_view value_name;
  std::string_view help;
  std::string_view letter;
};

constexpr Option kJsonOption{"json", "", "Print JSON"};

// What the user typed after the verb.
struct Invocation {
  std::vector<std::string> operands;
  std::map<std::string_view, std::string> values;  // by the option's name
  JobOptions job;                                  // from every option that has a job option's name
  bool has_separator = false;                      // "--" came before the operands
  std::vector<std::pair<std::string_view, std::string>> given;  // every use of an option

  [[nodiscard]] bool has(std::string_view option) const { return values.contains(option); }
  [[nodiscard]] std::optional<std::string> value(std::string_view option) const {
    const auto found = values.find(option);
    return found == values.end() ? std::nullopt : std::optional(found->second);
  }
};

constexpr size_t kAnyNumber = std::numeric_limits<size_t>::max();

struct Command {
  std::string_view name;
  std::string_view operands;  // "SIG ID..."
  std::string_view summary;   // empty for a hidden verb
  std::string_view details;
  size_t min_operands = 0;
  size_t max_operands = 0;
  // The first operand ends our options: it and the rest are another program's.
  bool operands_are_a_command = false;
  std::vector<Option> options;
  bool (*takes_job_option)(const JobOption& option) = nullptr;
  // Returns the exit status. An error is printed, and the status is then `failure_status`.
  Result<int> (*action)(const Invocation& invocation) = nullptr;
  int failure_status = 1;
};

std::vector<Command> commands();
// The verb's own options, and then the job options that it takes.
std::vector<Option> options_of(const Command& command);

// In verbs/.
Command adopt_command();
Command checkpoint_command();
Command checkpoints_command();
Command restore_command();
Command requeue_command();
Command purge_command();
Command complete_command();
Command doctor_command();
Command drain_command();
Command undrain_command();
Command events_command();
Command pardon_command();
Command top_command();
Command kill_command();
Command left_command();
Command ls_command();
Command run_command();
Command set_command();
Command show_command();
Command signal_command();
Command suspend_command();
Command resume_command();
Command usage_command();
Command report_command();
Command submit_command();
Command hold_command();
Command release_command();
Command migrate_command();
Command exec_command();
Command rsh_command();
Command launch_command();
Command shell_command();
Command logs_command();
Command queues_command();
Command nodes_command();
Command bank_command();
Command share_command();
Command reserve_command();
Command wait_command();
Command why_command();

}  // namespace bridle::cli
