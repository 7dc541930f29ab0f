#pragma once

#include <algorithm>

#include "controller/schedule/schedule.h"

namespace bridle::placing {

// A suspended job gives up its slots and keeps the rest.
enum class Share { kAll, kSlots, kTheRest };

// What a waiting job has yet to get.
inline Share share_wanted(const JobRequest& request) {
  return request.standing == Standing::kPreempted ? Share::kSlots : Share::kAll;
}
// What a preemption takes from a running job.
inline Share share_yielded(const JobRequest& request) {
  return request.preempt_mode == OnPreempt::kSuspend ? Share::kSlots : Share::kAll;
}

// What is left of one node. Gangs take turns, so together they take the slots of the widest. It is all
// inline, since a pass asks it millions of times.
class Load {
 public:
  enum Lack : unsigned { kSlots = 1, kGangSlots = 2, kMemory = 4, kGpus = 8, kCores = 16 };

  Load(const Host& host, const GangSettings& gangs)
      : slots_(host.offer.slots.milli),
        memory_(host.offer.memory.count),
        gpus_(host.offer.gpus),
        whole_(host.size.slots.milli),
        most_gang_slots_(static_cast<int64_t>(static_cast<double>(slots_) * gangs.cpu_oversubscription)),
        gang_memory_weight_(1 / gangs.memory_oversubscription) {
    for (const int core : host.pinned) {
      pins_.push_back({core, false});
    }
  }

  // A sign of -1 undoes it.
  void add(const JobRequest& request, Share share, int sign) {
    if (share != Share::kSlots) {
      memory_ -= sign * memory_of(request);
      gpus_ -= sign * request.demand.gpus;
    }
    if (share == Share::kTheRest) {
      return;
    }
    for (const int core : request.cores) {
      const Pin pin{core, request.gang};
      sign > 0 ? pins_.insert(pins_.end(), pin) : pins_.erase(std::ranges::find(pins_, pin));
    }
    const int64_t width = width_of(request);
    if (!request.gang) {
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
  [[nodiscard]] unsigned lacks(const JobRequest& request) const {
    const Resources& demand = request.demand;
    const int64_t width = width_of(request);
    unsigned lacking = (request.gang ? std::max(width, widest_) : width + widest_) > slots_ ? kSlots : 0U;
    lacking |= request.gang && gang_slots_ + width > most_gang_slots_ ? kGangSlots : 0U;
    lacking |= !request.cores.empty() && has_pinned_any(request) ? kCores : 0U;
    if (share_wanted(request) == Share::kAll) {
      lacking |= demand.memory.count > 0 && memory_of(request) > memory_ ? kMemory : 0U;
      lacking |= demand.gpus > 0 && demand.gpus > gpus_ ? kGpus : 0U;
    }
    return lacking;
  }
  [[nodiscard]] bool fits(const JobRequest& request) const { return lacks(request) == 0; }

  // In thousandths, with all gangs running at once: negative where they must take turns.
  [[nodiscard]] int64_t spare_slots() const { return slots_ - gang_slots_; }
  // For a job that is no gang.
  [[nodiscard]] int64_t free_slots() const { return slots_ - widest_; }
  [[nodiscard]] bool is_idle() const { return spare_slots() >= whole_; }
  [[nodiscard]] bool has_free_gpus() const { return gpus_ > 0; }
  [[nodiscard]] Resources spare() const { return {{spare_slots()}, {memory_}, gpus_}; }

 private:
  using Pin = std::pair<int, bool>;  // a core, and whether a gang has it

  [[nodiscard]] int64_t width_of(const JobRequest& request) const {
    return request.node_choice.exclusive ? std::max(whole_, request.demand.slots.milli)
                                         : request.demand.slots.milli;
  }

  // Gangs may be pinned alike, since they take turns.
  [[nodiscard]] bool has_pinned_any(const JobRequest& request) const {
    return std::ranges::any_of(pins_, [&](const Pin& pin) {
      return !(pin.second && request.gang) && std::ranges::binary_search(request.cores, pin.first);
    });
  }

  [[nodiscard]] int64_t memory_of(const JobRequest& request) const {
    const int64_t bytes = request.demand.memory.count;
    return request.gang ? static_cast<int64_t>(static_cast<double>(bytes) * gang_memory_weight_) : bytes;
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
  std::vector<Pin> pins_;
};

}  // namespace bridle::placing
