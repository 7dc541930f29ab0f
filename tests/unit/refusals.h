#pragma once

#include <gmock/gmock.h>

#include "common/util/result.h"

namespace bridle {

// The error's message, for a matcher that then fails visibly if there was none.
template <typename T>
std::string refusal(const Result<T>& result) {
  return result ? "(accepted)" : result.error().message;
}

// Each row is a text, and a part of the message with which `parse` must refuse it.
inline void expect_refusals(auto parse,
                            std::initializer_list<std::pair<std::string_view, std::string_view>> rows) {
  for (const auto& row : rows) {
    EXPECT_THAT(refusal(parse(row.first)), testing::HasSubstr(std::string(row.second))) << row.first;
  }
}

}  // namespace bridle
