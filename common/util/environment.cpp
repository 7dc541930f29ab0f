#include "common/util/environment.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace bridle {
namespace {

// It has a digest of each variable with its value, so one that the user has changed since is the user's.
constexpr std::string_view kDefaultsNote = "BRIDLE_DEFAULTS";

std::string_view name_of(std::string_view variable) { return variable.substr(0, variable.find('=')); }

std::string digest_of(std::string_view variable) {
  return fmt::format("{:x}:", static_cast<uint32_t>(std::hash<std::string_view>()(variable)));
}

bool is_noted(std::string_view note, std::string_view variable) {
  return note.find(":" + digest_of(variable)) != std::string_view::npos;
}

}  // namespace

std::vector<std::string> own_environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

std::optional<std::string_view> value_in(std::span<const std::string> environment, std::string_view name) {
  for (const std::string_view variable : environment) {
    if (variable.size() > name.size() && name_of(variable) == name) {
      return variable.substr(name.size() + 1);
    }
  }
  return std::nullopt;
}

std::vector<std::string> merge_environment(std::vector<std::string> base,
                                           std::span<const std::string> changes) {
  for (const std::string& change : changes) {
    std::erase_if(
        base, [name = name_of(change)](const std::string& variable) { return name_of(variable) == name; });
    if (change.find('=') != std::string::npos) {
      base.push_back(change);
    }
  }
  return base;
}

std::vector<std::string> with_defaults(std::vector<std::string> environment,
                                       std::span<const std::string> defaults) {
  std::string note(value_in(environment, kDefaultsNote).value_or(":"));
  std::vector<std::string> changes;
  for (const std::string& variable : defaults) {
    const auto present = value_in(environment, name_of(variable));
    if (!present || is_noted(note, fmt::format("{}={}", name_of(variable), *present))) {
      changes.push_back(variable);
      note += is_noted(note, variable) ? "" : digest_of(variable);
    }
  }
  if (!changes.empty()) {
    changes.push_back(fmt::format("{}={}", kDefaultsNote, note));
  }
  return merge_environment(std::move(environment), changes);
}

std::vector<std::string> without_defaults(std::vector<std::string> environment) {
  if (const std::string note(value_in(environment, kDefaultsNote).value_or("")); !note.empty()) {
    std::erase_if(environment, [&](const std::string& variable) {
      return name_of(variable) == kDefaultsNote || is_noted(note, variable);
    });
  }
  return environment;
}

}  // namespace bridle
