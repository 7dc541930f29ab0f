#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/model/job_options.h"
#include "common/text/rlimits.h"
#include "common/util/result.h"

namespace bridle {

template <typename... Types>
using LimitMember = std::variant<std::optional<Types> Limits::*...>;

// A row of the one table of job options. It says how an option is read from the command line and the
// settings, how it is shown, and how it is limited.
struct JobOption {
  std::string_view name;        // "cpu-time"; in the settings, "cpu_time"
  std::string_view value_name;  // "DUR"; empty for a flag, whose text is "true" or "false"
  std::string_view help;
  bool repeats = false;
  bool changeable = false;   // by `bridle set`
  bool has_ceiling = false;  // in [[limits]]
  // More of it is more for the job, and none of it is not "unlimited". So a ceiling never supplies its value.
  bool is_grant = false;
  // Its error does not name the option.
  Status (*apply)(JobOptions& options, std::string_view text) = nullptr;
  // Whether what `options` has for it is in range. Its error does not name the option either. Null if any
  // value is.
  Status (*check)(const JobOptions& options) = nullptr;
  // What `limits` has for it, a text for each use of the option. Null if the option is not a limit.
  std::vector<std::string> (*show)(const Limits& limits) = nullptr;
  // The same for an option that `bridle show` lists under "Sharing".
  std::vector<std::string> (*show_sharing)(const Sharing& sharing) = nullptr;
  // Of a limit that is one value. Ceilings, a caller's own limits and `bridle set` compare these.
  std::optional<LimitMember<Cpus, Bytes, int64_t, Duration, Time>> limit;
};

std::span<const JobOption> job_options();

// The range checks that `apply` makes, for options that arrive over the socket. Its error names the option.
Status validate(const JobOptions& options);

// Each limit that is present, as its option would give it: {"mem", "200M"}.
std::vector<std::pair<std::string_view, std::string>> describe(const Limits& limits);

}  // namespace bridle
