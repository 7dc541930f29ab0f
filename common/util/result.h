#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>

namespace bridle {

// The message names what was tried, on what, why it failed and, where there is one, the remedy.
struct Error {
  std::string message;
  int code = 0;  // an errno value, where the system gave one
};

template <typename T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;
using Failure = tl::unexpected<Error>;

template <typename... Args>
[[nodiscard]] Failure fail(fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{fmt::format(format, std::forward<Args>(args)...)});
}

[[nodiscard]] Failure fail_with_code(int code, std::string_view attempt);

// "<attempt>: <the text of errno>"
template <typename... Args>
[[nodiscard]] Failure fail_errno(fmt::format_string<Args...> attempt, Args&&... args) {
  const int code = errno;
  return fail_with_code(code, fmt::format(attempt, std::forward<Args>(args)...));
}

inline void unwrap(Status&& /*status*/) {}

template <typename T>
T unwrap(Result<T>&& result) {
  return *std::move(result);
}

}  // namespace bridle

// The value of a Result; on an error, returns it from the enclosing function. Keep it out of braced
// initialisers, where an early return would skip destructors.
#define TRY(...)                                                 \
  ({                                                             \
    auto tried_result = (__VA_ARGS__);                           \
    if (!tried_result) {                                         \
      return ::bridle::Failure(std::move(tried_result.error())); \
    }                                                            \
    ::bridle::unwrap(std::move(tried_result));                   \
  })
