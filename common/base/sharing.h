#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/saving.h"
#include "common/base/units.h"
#include "common/base/words.h"

// How a job shares its node with others.
namespace bridle {

// A job preempts only lower classes.
enum class JobClass { kStandby, kNormal, kExpedite };
constexpr auto words_of(JobClass /*tag*/) {
  return std::to_array<std::string_view>({"standby", "normal", "expedite"});
}

enum class OnPreempt { kSuspend, kRequeue, kKill, kCheckpoint };
constexpr auto words_of(OnPreempt /*tag*/) {
  return std::to_array<std::string_view>({"suspend", "requeue", "kill", "checkpoint"});
}

enum class OnNodeFailure { kRequeue, kEnd };
constexpr auto words_of(OnNodeFailure /*tag*/) { return std::to_array<std::string_view>({"requeue", "end"}); }

// A reason for which a job is suspended. It runs when it has none.
enum class Hold {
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
  kCheckpoint
};
constexpr auto words_of(Hold /*tag*/) {
  return std::to_array<std::string_view>({"owner", "operator", "preemption", "drain", "gang", "parent",
                                          "cpu-offender", "memory-pressure", "idle", "cluster",
                                          "checkpoint"});
}

enum class StopCause { kStopAt, kDrain, kPreemption };
constexpr auto words_of(StopCause /*tag*/) {
  return std::to_array<std::string_view>({"stop-at", "drain", "preemption"});
}

struct Stop {
  Time time;
  StopCause cause = StopCause::kStopAt;

  auto operator<=>(const Stop&) const = default;
  static void fields(auto& self, auto&& field) {
    field("time_usec", self.time);
    field("cause", self.cause);
  }
};

// --warn SIG@DUR
struct Warning {
  int signal = 0;
  Duration lead{};

  bool operator==(const Warning&) const = default;
  static void fields(auto& self, auto&& field) {
    field("signal", self.signal);
    field("lead_usec", self.lead);
  }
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
  // What is done to the job when it must make way.
  [[nodiscard]] OnPreempt fate(StopCause cause) const {
    const bool expendable = cause == StopCause::kDrain || rank() == JobClass::kStandby;
    return on_preempt.value_or(saving.by    ? OnPreempt::kCheckpoint
                               : expendable ? OnPreempt::kKill
                                            : OnPreempt::kSuspend);
  }

  [[nodiscard]] bool outlasts_its_node(bool has_image) const {
    return on_node_failure ? on_node_failure == OnNodeFailure::kRequeue : has_image;
  }

  bool operator==(const Sharing&) const = default;
  static void fields(auto& self, auto&& field) {
    field("job_class", self.job_class);
    field("on_preempt", self.on_preempt);
    field("gang", self.gang);
    field("warnings", self.warnings);
    field("saving", self.saving);
    field("on_node_failure", self.on_node_failure);
  }
};

inline bool asks_for_checkpoints(const Sharing& asked) {
  return asked.saving != Saving() || asked.on_preempt == OnPreempt::kCheckpoint;
}

Result<Warning> parse_warning(std::string_view text);
Status check_warning(const Warning& warning);
std::string format_warning(const Warning& warning);

}  // namespace bridle
