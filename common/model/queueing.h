#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/model/job_id.h"
#include "common/util/fields.h"
#include "common/util/units.h"
#include "common/util/words.h"

// How a cluster's job stands in the controller's queue.
namespace bridle {

// The bank above all others. A job that has no bank is charged to it.
constexpr std::string_view kRootBank = "root";
constexpr double kUsualChoice = 0.5;
constexpr double kHighestPriority = 1e6;  // that can be forced

// A limit on the jobs of a bank or a user. The first four are on all of them together.
enum class Cap { kRunning, kQueued, kNodes, kNodeTime, kJobNodes, kJobSlots, kJobTime };
BRIDLE_WORDS(Cap, "running", "queued", "nodes", "node-time", "job-nodes", "job-slots", "job-time");
constexpr bool is_in_time(Cap cap) { return cap == Cap::kNodeTime || cap == Cap::kJobTime; }

// Over a job. Each level may undo what those before it did.
enum class Authority { kOwner, kCoordinator, kOperator };
BRIDLE_WORDS(Authority, "owner", "coordinator", "operator");

// With kEach, a task waits for the same index of another array to succeed.
enum class After { kOk, kFail, kAny, kStart, kEach };
BRIDLE_WORDS(After, "ok", "fail", "any", "start", "each");

struct Dependency {
  After kind = After::kOk;
  JobId job;

  bool operator==(const Dependency&) const = default;
  BRIDLE_FIELDS(kind, job);
};

// The first thing that holds a job back. With kResources it is the next to start.
enum class WaitReason {
  kOwnersHold,
  kOthersHold,
  kDependency,
  kQueue,
  kBegin,
  kArrayLimit,
  kLimit,
  kResources,
  kPriority
};
BRIDLE_WORDS(WaitReason, "owners-hold", "others-hold", "dependency", "queue", "begin", "array-limit", "limit",
             "resources", "priority");

// Each part has been multiplied by its weight.
struct Priority {
  double fair_share = 0;
  double aging = 0;
  double size = 0;
  double choice = 0;
  double queue = 0;
  std::optional<double> forced;

  [[nodiscard]] double total() const { return forced.value_or(fair_share + aging + size + choice + queue); }
  BRIDLE_FIELDS(fair_share, aging, size, choice, queue, forced);
};

struct Queueing {
  std::optional<std::string> bank;
  std::optional<std::string> queue;
  std::optional<double> choice;  // --priority
  std::optional<double> forced_priority;
  std::vector<Cap> exempt;
  std::vector<Authority> held_by;
  // As of the last plan. These are shown, and never stored.
  std::optional<Priority> priority;
  std::optional<int64_t> position;
  std::optional<Time> estimated_start;
  std::vector<std::string> conditions;  // all that hold it back
  BRIDLE_FIELDS(bank, queue, choice, forced_priority, exempt, held_by, priority, position, estimated_start,
                conditions);
};

}  // namespace bridle
