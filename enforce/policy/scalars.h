#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "common/base/limits.h"
#include "common/base/result.h"
#include "common/base/unit_text.h"

// The limits that are one value each, and so are all compared in the same way.
namespace bridle {

template <typename T>
struct ScalarLimit {
  std::string_view option;
  std::optional<T> Limits::*member;
  // More of it is more for the job, and none of it is not "unlimited". So a bound never supplies its value.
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
  TRY(visit(ScalarLimit<Cpus>{"cpus", &Limits::cpus}));
  TRY(visit(kSlotsLimit));
  TRY(visit(ScalarLimit<Bytes>{"mem", &Limits::memory}));
  TRY(visit(ScalarLimit<Bytes>{"swap", &Limits::swap}));
  TRY(visit(ScalarLimit<int64_t>{"pids", &Limits::pids}));
  TRY(visit(ScalarLimit<Bytes>{"io-rate", &Limits::io_rate}));
  TRY(visit(ScalarLimit<Duration>{"cpu-time", &Limits::cpu_time}));
  TRY(visit(ScalarLimit<Duration>{"wall-time", &Limits::wall_time}));
  TRY(visit(ScalarLimit<Time>{"stop-at", &Limits::stop_at}));
  TRY(visit(ScalarLimit<Duration>{.option = "grace", .member = &Limits::grace, .is_grant = true}));
  return visit(ScalarLimit<int64_t>{.option = "gpus", .member = &Limits::gpus, .is_grant = true});
}

// An empty list stands for every core.
bool within_cores(const CoreList& cores, const CoreList& bound);
Status check_stop_time(const Limits& asked, Time now);

}  // namespace bridle
