#pragma once

#include "common/text/option_table.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"

// These fill in a row of the table of job options from the member that the option sets.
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
  option.limit = kScalar.member;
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

template <typename Enum>
Status apply_word(std::optional<Enum>& value, std::string_view text) {
  for (const std::string_view word : words_of(Enum{})) {
    if (same_word(trim(text), word)) {
      value = from_word<Enum>(word);
      return {};
    }
  }
  return fail("{} is not one of {}", quote(text), fmt::join(words_of(Enum{}), ", "));
}

// An option that takes one of an enum's words.
template <auto kMember>
constexpr JobOption choice(JobOption option) {
  option.apply = [](JobOptions& options, std::string_view text) {
    return apply_word(options.sharing.*kMember, text);
  };
  option.show_sharing = [](const Sharing& sharing) {
    const auto& value = sharing.*kMember;
    return value ? std::vector{std::string(word_for(*value))} : std::vector<std::string>();
  };
  return option;
}

// An option that takes no value.
template <std::optional<bool> Sharing::*kMember>
constexpr JobOption flag(JobOption option) {
  option.apply = [](JobOptions& options, std::string_view text) {
    options.sharing.*kMember = text != "false";
    return Status();
  };
  option.show_sharing = [](const Sharing& sharing) {
    return std::vector<std::string>((sharing.*kMember).value_or(false) ? 1 : 0);
  };
  return option;
}

}  // namespace bridle
