#pragma once

#include <stdexcept>
#include <system_error>

#include "common/util/result.h"

namespace bridle::test {

template <typename T>
T checked(Result<T> result) {
  if (!result) {
    throw std::runtime_error(result.error().message);
  }
  return unwrap(std::move(result));
}

// The result of a system call that must not fail.
inline int checked(int result, const char* call) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), call);
  }
  return result;
}

}  // namespace bridle::test
