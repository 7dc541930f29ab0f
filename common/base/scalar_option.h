#pragma once

#include "common/base/job_options.h"
#include "common/base/unit_text.h"

// Makes a row of the table of job options from a limit's member, parser and range.
namespace bridle {

// A limit that is one value, and the values that it may have.
template <typename T>
struct Scalar {
  std::optional<T> Limits::*member;
  Result<T> (*parse)(std::string_view);
  T least;
  T most;
  bool may_be_zero = false;
  bool may_be_unlimited = true;
};

template <typename T>
Failure too_small(const Scalar<T>& scalar, T value) {
  std::string hint;
  if (value == T{} && scalar.may_be_unlimited) {
    hint = "; for no limit, write unlimited";
  } else if constexpr (std::is_same_v<T, Bytes>) {
    hint = value.count > 0
               ? fmt::format("; a bare number is bytes, so did you mean {0}M or {0}G?", value.count)
               : "";
  }
  return fail("{} is under the least possible, {}{}", format_exactly(value), format_exactly(scalar.least),
              hint);
}

template <typename T>
Status check_range(const Scalar<T>& scalar, T value) {
  if (value == unlimited_value<T>()) {
    return scalar.may_be_unlimited
               ? Status()
               : fail("it cannot be unlimited; the most is {}", format_exactly(scalar.most));
  }
  if (value > scalar.most) {
    return fail("{} is over the most possible, {}", format_exactly(value), format_exactly(scalar.most));
  }
  if (value < scalar.least && !(scalar.may_be_zero && value == T{})) {
    return too_small(scalar, value);
  }
  return {};
}

template <const auto& kScalar>
constexpr JobOption scalar(JobOption option) {
  option.apply = [](JobOptions& options, std::string_view text) {
    return kScalar.parse(text).and_then([&](auto value) {
      return check_range(kScalar, value).map([&] { options.limits.*kScalar.member = value; });
    });
  };
  option.check = [](const JobOptions& options) {
    const auto& value = options.limits.*kScalar.member;
    return value ? check_range(kScalar, *value) : Status();
  };
  option.show = [](const Limits& limits) {
    const auto& value = limits.*kScalar.member;
    return value ? std::vector{format_exactly(*value)} : std::vector<std::string>();
  };
  return option;
}

}  // namespace bridle
