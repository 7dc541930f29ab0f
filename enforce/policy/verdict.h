#pragma once

#include <optional>

#include "common/base/job_record.h"

namespace bridle {

enum class Action {
  kNotice,
  kEnd,
  kRequeue,
  kSuspend,
  kResume,
  kWarn,
  kThrottle,
  kUnthrottle,
  kCheckpoint,
  kVacate
};
constexpr auto words_of(Action /*tag*/) {
  return std::to_array<std::string_view>({"notice", "end", "requeue", "suspend", "resume", "warn", "throttle",
                                          "unthrottle", "checkpoint", "vacate"});
}

// What a policy wants done to a job, and why. The agent carries it out and records it as an event.
struct Verdict {
  JobId job;  // empty for a remark about the whole host
  Action action = Action::kNotice;
  std::string rule;
  std::string message;
  std::optional<std::string> advice;
  std::vector<Fact> evidence;
  // For kEnd and kRequeue.
  EndReason reason = EndReason::kCancelled;
  std::optional<Duration> grace;  // where shorter than the job's own
  // For kSuspend and kResume.
  Hold hold = Hold::kOwner;
  // For kThrottle.
  Cpus cap;

  // For kVacate.
  bool comes_back = false;            // without being asked to, once `hold` is lifted and there is room
  Action fallback = Action::kNotice;  // for a job that cannot be saved

  std::optional<std::string> lifts;
  bool dry_run = false;  // it is recorded, and nothing more
  bool notify = false;

  // A checkpoint takes time, so its verdict is stored.
  static void fields(auto& self, auto&& field) {
    field("job", self.job);
    field("action", self.action);
    field("rule", self.rule);
    field("message", self.message);
    field("advice", self.advice);
    field("evidence", self.evidence);
    field("reason", self.reason);
    field("grace_usec", self.grace);
    field("hold", self.hold);
    field("comes_back", self.comes_back);
    field("fallback", self.fallback);
    field("lifts", self.lifts);
    field("notify", self.notify);
  }
};

inline Fact fact(std::string name, Duration value) {
  return {.name = std::move(name), .number = to_seconds(value)};
}
inline Fact fact(std::string name, int64_t value) {
  return {.name = std::move(name), .number = static_cast<double>(value)};
}
inline Fact fact(std::string name, double value) { return {.name = std::move(name), .number = value}; }
inline Fact fact(std::string name, Bytes value) { return fact(std::move(name), value.count); }
inline Fact fact(std::string name, Cpus value) { return fact(std::move(name), in_cpus(value)); }
inline Fact fact(std::string name, std::string value) {
  return {.name = std::move(name), .text = std::move(value)};
}

}  // namespace bridle
