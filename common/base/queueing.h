#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/base/units.h"
#include "common/base/words.h"

// How a cluster's job stands in the controller's queue.
namespace bridle {

// The bank above all others. A job that has no bank is charged to it.
constexpr std::string_view kRootBank = "root";
constexpr double kUsualChoice = 0.5;
constexpr double kHighestPriority = 1e6;  // that can be forced

// A limit on the jobs of a bank or a user. The first four are on all of them together.
enum class Cap { kRunning, kQueued, kNodes, kNodeTime, kJobNodes, kJobSlots, kJobTime };
constexpr auto words_of(Cap /*tag*/) {
  return std::to_array<std::string_view>(
      {"running", "queued", "nodes", "node-time", "job-nodes", "job-slots", "job-time"});
}
constexpr bool is_in_time(Cap cap) { return cap == Cap::kNodeTime || cap == Cap::kJobTime; }

// Over a job. Each level may undo what those before it did.
enum class Authority { kOwner, kCoordinator, kOperator };
constexpr auto words_of(Authority /*tag*/) {
  return std::to_array<std::string_view>({"owner", "coordinator", "operator"});
}

// Each part has been multiplied by its weight.
struct Priority {
  double fair_share = 0;
  double aging = 0;
  double size = 0;
  double choice = 0;
  std::optional<double> forced;

  [[nodiscard]] double total() const { return forced.value_or(fair_share + aging + size + choice); }
  static void fields(auto& self, auto&& field) {
    field("fair_share", self.fair_share);
    field("aging", self.aging);
    field("size", self.size);
    field("choice", self.choice);
    field("forced", self.forced);
  }
};

struct Queueing {
  std::optional<std::string> bank;
  std::optional<double> choice;  // --priority
  std::optional<double> forced_priority;
  std::vector<Cap> exempt;
  std::vector<Authority> held_by;
  // As of the last plan. These are shown, and never stored.
  std::optional<Priority> priority;
  std::optional<int64_t> position;
  std::optional<Time> estimated_start;
  std::vector<std::string> conditions;  // all that hold it back

  static void fields(auto& self, auto&& field) {
    field("bank", self.bank);
    field("choice", self.choice);
    field("forced_priority", self.forced_priority);
    field("exempt", self.exempt);
    field("held_by", self.held_by);
    field("priority", self.priority);
    field("position", self.position);
    field("estimated_start_usec", self.estimated_start);
    field("conditions", self.conditions);
  }
};

}  // namespace bridle
