#pragma once

#include <fmt/core.h>

#include <cstdlib>
#include <string_view>

#include "common/util/result.h"
#include "common/util/text.h"

namespace bridle {

// libFuzzer saves the input when a target aborts.
inline void require(bool holds, std::string_view property) {
  if (!holds) {
    fmt::print(stderr, "It does not hold that {}\n", property);
    std::abort();
  }
}

// Whether `result` is a value. If it is a refusal, checks that it is fit to show.
template <typename T>
bool accepted(const Result<T>& result) {
  if (!result) {
    const std::string& message = result.error().message;
    require(!message.empty() && message == printable(message), "a refusal is one printable line");
  }
  return result.has_value();
}

}  // namespace bridle
