#pragma once

#include <algorithm>

#include "controller/schedule/schedule.h"

namespace bridle::placing {

// A suspended job gives up its slots and keeps the rest.
enum class Share { kAll, kSlots, kTheRest };

// What a waiting job has yet to get.
inline Share share_wanted(const Claim& claim) {
  return claim.standing == Standing::kPreempted ? Share::kSlots : Share::kAll;
}
// What a preemption takes from a running job.
inline Share share_yielded(const Claim& claim) {
  return claim.fate == OnPreempt::kSuspend ? Share::kSlots : Share::kAll;
}

// What is left of one node. Gangs take turns, so together they take the slots of the widest. It is all
// inline, since a pass asks it millions of times.
class Load {
 public:
  enum Lack : unsigned { kSlots = 1, kGangSlots = 2, kMemory = 4, kGpus = 8 };

  Load(const Host& host, const GangSettings& gangs)
      : slots_(host.offer.slots.milli),
        memory_(host.offer.memory.count),
        gpus_(host.offer.gpus),
        whole_(host.size.slots.milli),
        most_gang_slots_(static_cast<int64_t>(static_cast<double>(slots_) * gangs.cpu_oversubscription)),
        gang_memory_weight_(1 / gangs.memory_oversubscription) {}

  // A sign of -1 undoes it.
  void add(const Claim& claim, Share share, int sign) {
    if (share != Share::kSlots) {
      memory_ -= sign * memory_of(claim);
      gpus_ -= sign * claim.demand.gpus;
    }
    if (share == Share::kTheRest) {
      return;
    }
    const int64_t width = claim.demand.slots.milli;
    if (!claim.gang) {
      slots_ -= sign * width;
      return;
    }
    gang_slots_ += sign * width;
    const auto place = std::lower_bound(gang_widths_.begin(), gang_widths_.end(), width);
    if (sign > 0) {
      gang_widths_.insert(place, width);
    } else {
      gang_widths_.erase(place);
    }
    widest_ = gang_widths_.empty() ? 0 : gang_widths_.back();
  }

  // The Lacks that keep the job off the node.
  [[nodiscard]] unsigned lacks(const Claim& claim) const {
    const Resources& demand = claim.demand;
    const int64_t width = demand.slots.milli;
    unsigned lacking = (claim.gang ? std::max(width, widest_) : width + widest_) > slots_ ? kSlots : 0U;
    lacking |= claim.gang && gang_slots_ + width > most_gang_slots_ ? kGangSlots : 0U;
    if (share_wanted(claim) == Share::kAll) {
      lacking |= demand.memory.count > 0 && memory_of(claim) > memory_ ? kMemory : 0U;
      lacking |= demand.gpus > 0 && demand.gpus > gpus_ ? kGpus : 0U;
    }
    return lacking;
  }
  [[nodiscard]] bool fits(const Claim& claim) const { return lacks(claim) == 0; }

  // In thousandths, with all gangs running at once: negative where they must take turns.
  [[nodiscard]] int64_t spare_slots() const { return slots_ - gang_slots_; }
  // For a job that is no gang.
  [[nodiscard]] int64_t free_slots() const { return slots_ - widest_; }
  [[nodiscard]] bool is_idle() const { return spare_slots() >= whole_; }
  [[nodiscard]] bool has_free_gpus() const { return gpus_ > 0; }
  [[nodiscard]] Resources spare() const { return {{spare_slots()}, {memory_}, gpus_}; }

 private:
  [[nodiscard]] int64_t memory_of(const Claim& claim) const {
    const int64_t bytes = claim.demand.memory.count;
    return claim.gang ? static_cast<int64_t>(static_cast<double>(bytes) * gang_memory_weight_) : bytes;
  }

  int64_t slots_;  // that jobs other than gangs leave
  int64_t memory_;
  int64_t gpus_;
  int64_t whole_;
  int64_t most_gang_slots_;
  double gang_memory_weight_;
  int64_t gang_slots_ = 0;
  int64_t widest_ = 0;
  std::vector<int64_t> gang_widths_;  // in order
};

}  // namespace bridle::placing
