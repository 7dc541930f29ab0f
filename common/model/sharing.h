#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/model/saving.h"
#include "common/util/units.h"
#include "common/util/words.h"

// How a job shares its node with others.
namespace bridle {

// A job preempts only lower classes.
enum class JobClass { kStandby, kNormal, kExpedite };
BRIDLE_WORDS(JobClass, "standby", "normal", "expedite");

enum class OnPreempt { kSuspend, kRequeue, kKill, kCheckpoint };
BRIDLE_WORDS(OnPreempt, "suspend", "requeue", "kill", "checkpoint");

enum class OnNodeFailure { kRequeue, kEnd };
BRIDLE_WORDS(OnNodeFailure, "requeue", "end");

// A reason for which a job is suspended. It runs when it has none.
enum class SuspendReason {
  kOwner,
  kOperator,
  kPreemption,
  kDrain,
  kGang,
  kParent,
  kCpuOffender,
  kMemoryPressure,
  kIdle,
  kCluster,
  kCheckpoint,
  kHostOwner
};
BRIDLE_WORDS(SuspendReason, "owner", "operator", "preemption", "drain", "gang", "parent", "cpu-offender",
             "memory-pressure", "idle", "cluster", "checkpoint", "host-owner");

enum class StopCause { kStopAt, kDrain, kPreemption };
BRIDLE_WORDS(StopCause, "stop-at", "drain", "preemption");

struct Stop {
  Time time;
  StopCause cause = StopCause::kStopAt;

  auto operator<=>(const Stop&) const = default;
  BRIDLE_FIELDS(time, cause);
};

// --warn SIG@DUR
struct Warning {
  int signal = 0;
  Duration lead{};
  bool for_steps = false;  // it goes to their commands, and not to the first process

  bool operator==(const Warning&) const = default;
  BRIDLE_FIELDS(signal, lead, for_steps);
};

// What is absent was not asked for.
struct Sharing {
  std::optional<JobClass> job_class;
  std::optional<OnPreempt> on_preempt;
  std::optional<bool> gang;
  std::vector<Warning> warnings;
  Saving saving;
  std::optional<OnNodeFailure> on_node_failure;

  [[nodiscard]] JobClass rank() const { return job_class.value_or(JobClass::kNormal); }
  [[nodiscard]] bool is_gang() const { return gang.value_or(false); }
  // What is done to the job when it must yield.
  [[nodiscard]] OnPreempt preempt_mode(StopCause cause) const {
    const bool expendable = cause == StopCause::kDrain || rank() == JobClass::kStandby;
    return on_preempt.value_or(saving.by    ? OnPreempt::kCheckpoint
                               : expendable ? OnPreempt::kKill
                                            : OnPreempt::kSuspend);
  }

  [[nodiscard]] bool outlasts_its_node(bool has_image) const {
    return on_node_failure ? on_node_failure == OnNodeFailure::kRequeue : has_image;
  }

  bool operator==(const Sharing&) const = default;
  BRIDLE_FIELDS(job_class, on_preempt, gang, warnings, saving, on_node_failure);
};

inline bool asks_for_checkpoints(const Sharing& asked) {
  return asked.saving != Saving() || asked.on_preempt == OnPreempt::kCheckpoint;
}

}  // namespace bridle
