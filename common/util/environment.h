// Environments, as lists of NAME=VALUE.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bridle {

std::vector<std::string> own_environment();

std::optional<std::string_view> value_in(std::span<const std::string> environment, std::string_view name);

// `base` with each NAME=VALUE of `changes` set, and each bare NAME unset.
std::vector<std::string> merge_environment(std::vector<std::string> base,
                                           std::span<const std::string> changes);

// Sets each of `defaults` unless the user has. A job's environment notes which of its variables are defaults,
// so that a job which is started from it does not take them for the user's own.
std::vector<std::string> with_defaults(std::vector<std::string> environment,
                                       std::span<const std::string> defaults);
std::vector<std::string> without_defaults(std::vector<std::string> environment);

}  // namespace bridle
