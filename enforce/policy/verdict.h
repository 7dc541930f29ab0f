#pragma once

#include <optional>

#include "common/model/job_record.h"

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
BRIDLE_WORDS(Action, "notice", "end", "requeue", "suspend", "resume", "warn", "throttle", "unthrottle",
             "checkpoint", "vacate");

// What a policy wants done to a job, and why. The agent carries it out and records it as an event.
struct Verdict {
  JobId job;  // empty for a remark about the whole host
  Action action = Action::kNotice;
  Open<Rule> rule;
  std::string message;
  std::optional<std::string> advice;
  std::vector<Fact> evidence;
  // For kEnd and kRequeue.
  EndReason reason = EndReason::kCancelled;
  std::optional<Duration> grace;  // where shorter than the job's own
  // For kSuspend and kResume.
  SuspendReason suspend_reason = SuspendReason::kOwner;
  // For kThrottle.
  Cpus cap;

  // For kVacate.
  bool comes_back = false;            // without being asked to, once `hold` is lifted and there is room
  Action fallback = Action::kNotice;  // for a job that cannot be saved

  std::optional<std::string> lifts;
  bool dry_run = false;  // it is recorded, and nothing more
  bool notify = false;

  // A checkpoint takes time, so its verdict is stored.
  BRIDLE_FIELDS(job, action, rule, message, advice, evidence, reason, grace, suspend_reason, comes_back,
                fallback, lifts, notify);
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
