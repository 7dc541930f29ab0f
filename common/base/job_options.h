#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/limits.h"
#include "common/base/result.h"
#include "common/base/rlimits.h"
#include "common/base/sharing.h"

namespace bridle {

// What can be asked for a job on the command line and in the site's [defaults] alike.
struct JobOptions {
  std::optional<std::string> name;
  Limits limits;
  std::vector<std::string> environment;  // NAME=VALUE, from --env
  Sharing sharing;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("limits", self.limits);
    field("environment", self.environment);
    field("sharing", self.sharing);
  }
};

// The one table of job options, from which the command line and the settings are both read.
struct JobOption {
  std::string_view name;        // "cpu-time"; in the settings, "cpu_time"
  std::string_view value_name;  // "DUR"; empty for a flag, whose text is "true" or "false"
  std::string_view help;
  bool repeats = false;
  bool changeable = false;   // by `bridle set`
  bool has_ceiling = false;  // in [[limits]]
  // Its error does not name the option.
  Status (*apply)(JobOptions& options, std::string_view text) = nullptr;
  // Whether what `options` has for it is in range. Its error does not name the option either. Null if any
  // value is.
  Status (*check)(const JobOptions& options) = nullptr;
  // What `limits` has for it, a text for each use of the option. Null if the option is not a limit.
  std::vector<std::string> (*show)(const Limits& limits) = nullptr;
};

std::span<const JobOption> job_options();

// The range checks that `apply` makes, for options that arrive over the socket. Its error names the option.
Status validate(const JobOptions& options);

// Each limit that is present, as its option would give it: {"mem", "200M"}.
std::vector<std::pair<std::string_view, std::string>> describe(const Limits& limits);

}  // namespace bridle
