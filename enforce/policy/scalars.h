#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "common/model/limits.h"
#include "common/text/option_table.h"
#include "common/text/unit_text.h"
#include "common/util/result.h"

// The limits that are one value each, and so are all compared in the same way.
namespace bridle {

template <typename T>
struct ScalarLimit {
  std::string_view option;
  std::optional<T> Limits::*member;
  bool is_grant = false;

  std::optional<T>& in(Limits& limits) const { return limits.*member; }
  [[nodiscard]] const std::optional<T>& in(const Limits& limits) const { return limits.*member; }
  // Absent counts as unlimited.
  [[nodiscard]] T bound(const Limits& limits) const { return in(limits).value_or(unlimited_value<T>()); }
  // As on a job, where unlimited is absent.
  void set(Limits& limits, T value) const {
    in(limits) = value == unlimited_value<T>() ? std::nullopt : std::optional(value);
  }
};

constexpr ScalarLimit<Cpus> kSlotsLimit{.option = "slots", .member = &Limits::slots, .is_grant = true};

// Stops at the first error.
Status for_each_scalar(auto&& visit) {
  for (const JobOption& option : job_options()) {
    if (option.limit) {
      const auto visit_member = [&]<typename T>(std::optional<T> Limits::*member) -> Status {
        return visit(ScalarLimit<T>{option.name, member, option.is_grant});
      };
      TRY(std::visit(visit_member, *option.limit));
    }
  }
  return {};
}

// An empty list stands for every core.
bool within_cores(const CoreList& cores, const CoreList& bound);
Status check_stop_time(const Limits& asked, Time now);

}  // namespace bridle
