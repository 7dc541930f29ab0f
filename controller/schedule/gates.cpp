#include "controller/schedule/gates.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text/unit_text.h"

namespace bridle::placing {
namespace {

enum class Bar { kNone, kOwner, kMinNodes, kMaxNodes, kMinSlots, kMaxSlots, kFeatures, kGpus, kManner };

bool admits_owner(const Gate& gate, const Identity& owner) {
  return (gate.users.empty() && gate.groups.empty()) ||
         std::ranges::any_of(gate.users, [&](const std::string& name) { return owner.is_user(name); }) ||
         std::ranges::any_of(gate.groups, [&](const std::string& name) { return owner.is_in_group(name); });
}

Bar first_bar(const Gate& gate, const JobRequest& request) {
  if (!admits_owner(gate, request.owner)) {
    return Bar::kOwner;
  }
  if (request.nodes < gate.min_nodes || request.nodes > gate.max_nodes) {
    return request.nodes < gate.min_nodes ? Bar::kMinNodes : Bar::kMaxNodes;
  }
  if (const Cpus slots = total_slots(request); slots < gate.min_slots || slots > gate.max_slots) {
    return slots < gate.min_slots ? Bar::kMinSlots : Bar::kMaxSlots;
  }
  if (!missing_from(request.features, gate.features).empty()) {
    return Bar::kFeatures;
  }
  if (gate.gpus && *gate.gpus != (request.demand.gpus > 0)) {
    return Bar::kGpus;
  }
  return gate.manner && (gate.manner == JobManner::kInteractive) != request.interactive ? Bar::kManner
                                                                                        : Bar::kNone;
}

}  // namespace

bool admits(const Gate& gate, const JobRequest& request) { return first_bar(gate, request) == Bar::kNone; }

std::string closed_because(const Gate& gate, const JobRequest& request) {
  switch (first_bar(gate, request)) {
    case Bar::kOwner:
      return fmt::format("does not admit user {} ({})", request.owner.user,
                         gate.groups.empty()  ? "users"
                         : gate.users.empty() ? "groups"
                                              : "users and groups");
    case Bar::kMinNodes:
      return fmt::format("admits only jobs of at least {} (min_nodes)", counted(gate.min_nodes, "node"));
    case Bar::kMaxNodes:
      return fmt::format("admits only jobs of at most {} (max_nodes)", counted(gate.max_nodes, "node"));
    case Bar::kMinSlots:
      return fmt::format("admits only jobs of at least {} in all (min_slots)",
                         counted(gate.min_slots, "slot"));
    case Bar::kMaxSlots:
      return fmt::format("admits only jobs of at most {} in all (max_slots)",
                         counted(gate.max_slots, "slot"));
    case Bar::kFeatures:
      return fmt::format("admits only jobs that ask for {} (features)", fmt::join(gate.features, ", "));
    case Bar::kGpus:
      return fmt::format("admits only jobs that ask for {}GPUs (gpus)", request.demand.gpus > 0 ? "no " : "");
    case Bar::kManner:
      return fmt::format("admits only {} jobs (kind)", request.interactive ? "batch" : "interactive");
    case Bar::kNone:
      break;
  }
  return "admits it";
}

std::vector<std::string> missing_from(const std::vector<std::string>& had,
                                      const std::vector<std::string>& wanted) {
  std::vector<std::string> missing;
  for (const std::string& word : wanted) {
    if (std::ranges::find(had, word) == had.end()) {
      missing.push_back(word);
    }
  }
  return missing;
}

}  // namespace bridle::placing
