#include "enforce/policy/room.h"

#include <algorithm>
#include <bitset>
#include <map>
#include <set>

#include "common/text/unit_text.h"
#include "enforce/policy/totals.h"
#include "enforce/policy/victims.h"

namespace bridle {
namespace {

enum Measure { kSlots, kMemory, kGpus, kGangSlots, kGangMemory, kMeasureCount };
using Amounts = std::array<int64_t, kMeasureCount>;
using Measures = std::bitset<kMeasureCount>;

int64_t scaled(int64_t amount, double factor) {
  return static_cast<int64_t>(static_cast<double>(amount) * factor);
}

// What a set of jobs takes. Gangs take turns, so together they take the slots of the widest.
class Load {
 public:
  Load(const Resources& capacity, const GangSettings& gangs) : capacity_(capacity), gangs_(gangs) {}

  void add_cpus(const LocalRequest& request, int64_t sign) {
    const int64_t slots = std::min(request.demand.slots, capacity_.slots).milli;
    sums_[request.gang ? kGangSlots : kSlots] += sign * slots;
    if (request.gang && sign > 0) {
      gang_widths_.insert(slots);
    } else if (request.gang) {
      gang_widths_.erase(gang_widths_.find(slots));
    }
  }

  void add_the_rest(const LocalRequest& request, int64_t sign) {
    sums_[request.gang ? kGangMemory : kMemory] +=
        sign * std::min(request.demand.memory, capacity_.memory).count;
    sums_[kGpus] += sign * request.demand.gpus;
  }

  // What a queued or preempted job needs in order to run.
  void admit(const LocalRequest& request) {
    add_cpus(request, 1);
    if (request.standing != Standing::kPreempted) {
      add_the_rest(request, 1);
    }
  }

  // A sign of -1 undoes it.
  void evict(const LocalRequest& request, int64_t sign = 1) {
    add_cpus(request, -sign);
    if (request.preempt_mode != OnPreempt::kSuspend) {
      add_the_rest(request, -sign);
    }
  }

  // Negative where the node is overcommitted.
  [[nodiscard]] Amounts free() const {
    const double memory_factor = gangs_.memory_oversubscription;
    return {capacity_.slots.milli - sums_[kSlots] - (gang_widths_.empty() ? 0 : *gang_widths_.rbegin()),
            capacity_.memory.count - sums_[kMemory] - scaled(sums_[kGangMemory], 1 / memory_factor),
            capacity_.gpus - sums_[kGpus],
            scaled(capacity_.slots.milli, gangs_.cpu_oversubscription) - sums_[kGangSlots],
            scaled(capacity_.memory.count, memory_factor) - sums_[kGangMemory]};
  }

  [[nodiscard]] Measures exceeded() const {
    const Amounts left = free();
    Measures measures;
    for (size_t measure = 0; measure < left.size(); ++measure) {
      measures[measure] = left.at(measure) < 0;
    }
    return measures;
  }

  [[nodiscard]] Load with(const LocalRequest& request) const {
    Load load = *this;
    load.admit(request);
    return load;
  }

 private:
  Resources capacity_;
  GangSettings gangs_;
  Amounts sums_{};
  std::multiset<int64_t> gang_widths_;
};

// Those that the job draws on.
Measures measures_of(const LocalRequest& request) {
  const bool arriving = request.standing == Standing::kQueued;
  const bool memory = arriving && request.demand.memory > Bytes{0};
  return Measures()
      .set(kSlots)
      .set(kMemory, memory)
      .set(kGpus, arriving && request.demand.gpus > 0)
      .set(kGangSlots, request.gang)
      .set(kGangMemory, request.gang && memory);
}

// Those without which it may not run.
Measures binding_on(const LocalRequest& request) {
  const bool strict = request.must_fit || request.standing == Standing::kPreempted;
  return measures_of(request) & Measures().set().set(kSlots, strict).set(kMemory, strict);
}

std::string shortfall(const LocalRequest& request, const Load& load, Measures lacking) {
  const Amounts left = load.free();
  const auto free = [&](Measure measure) { return std::max<int64_t>(left.at(measure), 0); };
  if (lacking[kSlots] || lacking[kGangSlots]) {
    return fmt::format(
        "it needs {} of the {}, and finds {} free", format_cpus(request.demand.slots),
        lacking[kSlots] ? "node's slots" : "slots that gangs may share (cpu_oversubscription in [gang])",
        format_cpus({free(lacking[kSlots] ? kSlots : kGangSlots)}));
  }
  if (lacking[kGpus]) {
    return fmt::format("it needs {} of the node's GPUs, and finds {} free", request.demand.gpus, free(kGpus));
  }
  return fmt::format("it needs {} of the {}, and finds {} free", format_size(request.demand.memory),
                     lacking[kGangMemory] ? "memory that gangs may share (memory_oversubscription in [gang])"
                                          : "node's memory",
                     format_size({free(lacking[kGangMemory] ? kGangMemory : kMemory)}));
}

Resources wanted_by(const LocalRequest& request) {
  return request.standing == Standing::kPreempted ? Resources{request.demand.slots} : request.demand;
}

class Planner {
 public:
  Planner(const Resources& capacity, const GangSettings& gangs, std::span<const LocalRequest> requests)
      : requests_(requests), now_(capacity, gangs), later_(capacity, gangs) {
    for (size_t index = requests.size(); index-- > 0;) {
      count(index);
    }
    std::stable_sort(preemptible_.begin(), preemptible_.end(),
                     [&](size_t left, size_t right) { return requests[left].rank < requests[right].rank; });
    line_up();
  }

  std::vector<Move> plan() && {
    for (const size_t index : waiting_) {
      const LocalRequest& request = requests_[index];
      // A preempted job is never held back for the queue, which may be waiting for its memory.
      const bool is_in_line = request.must_fit && request.standing == Standing::kQueued;
      const auto own = over_a_total_.find(request.uid);
      if (const auto lowered = total_over(request, {})) {
        moves_.push_back({.request = index,
                          .shortfall = fmt::format("by itself it would pass its owner's {}", *lowered),
                          .is_over_a_total = true,
                          .can_never_start = true});
      } else if (const auto ahead = own != over_a_total_.end() ? own->second : ahead_; ahead && is_in_line) {
        moves_.push_back({.kind = Move::Kind::kWaitInLine,
                          .request = index,
                          .shortfall = fmt::format("job {} is ahead of it", requests_[*ahead].id.text)});
      } else if (const auto total = total_over(request, held_[request.uid])) {
        // It holds up no other user.
        over_a_total_.try_emplace(request.uid, index);
        moves_.push_back(
            {.request = index,
             .shortfall = fmt::format("with its owner's other jobs here it would pass {}", *total),
             .is_over_a_total = true});
      } else {
        place(index);
      }
    }
    return std::move(moves_);
  }

 private:
  // A user's second job ranks as if their first ran already, so that users alternate.
  void line_up() {
    const auto tier = [&](size_t index) {
      return std::pair(-static_cast<int>(requests_[index].rank),
                       requests_[index].standing == Standing::kQueued);
    };
    std::ranges::sort(waiting_, {}, [&](size_t index) { return std::pair(tier(index), index); });
    std::map<uid_t, Resources> held = held_;
    std::vector<std::pair<Cpus, int64_t>> places(requests_.size());
    for (const size_t index : waiting_) {
      if (const LocalRequest& request = requests_[index]; request.standing == Standing::kQueued) {
        places[index] = {held[request.uid].slots, request.turn};
        held[request.uid] += request.demand;
      }
    }
    std::ranges::stable_sort(waiting_, {},
                             [&](size_t index) { return std::pair(tier(index), places[index]); });
  }

  // The controller has held a cluster's job to them. Where memory need not fit, the kernel holds that total.
  static std::optional<std::string> total_over(const LocalRequest& request, const Resources& held) {
    Resources demand = wanted_by(request);
    demand.memory = request.must_fit ? demand.memory : Bytes{0};
    return request.is_from_cluster ? std::nullopt : total_in_the_way(request.totals, held, demand);
  }

  void count(size_t index) {
    const LocalRequest& request = requests_[index];
    if (request.standing == Standing::kPreempted) {
      held_[request.uid] += {.memory = request.demand.memory, .gpus = request.demand.gpus};
    } else if (request.standing != Standing::kQueued) {
      held_[request.uid] += request.demand;
    }
    if (request.standing == Standing::kQueued || request.standing == Standing::kPreempted) {
      waiting_.push_back(index);
    }
    for (Load* load : {&now_, &later_}) {
      if (request.standing == Standing::kPreempted) {
        load->add_the_rest(request, 1);
      } else if (request.standing != Standing::kQueued) {
        load->admit(request);
      }
    }
    if (request.standing == Standing::kLeaving) {
      later_.evict(request);
    } else if (request.standing == Standing::kRunning && request.preempt_mode) {
      preemptible_.push_back(index);
    }
  }

  void place(size_t index) {
    const LocalRequest& request = requests_[index];
    std::vector<size_t> candidates;
    Load emptiest = later_.with(request);
    for (const size_t other : preemptible_) {
      if (requests_[other].rank < request.rank &&
          !(requests_[other].is_from_cluster && request.is_from_cluster)) {
        candidates.push_back(other);
        emptiest.evict(requests_[other]);
      }
    }
    if (const Measures hopeless = emptiest.exceeded() & binding_on(request); hopeless.any()) {
      moves_.push_back({.request = index, .shortfall = shortfall(request, later_, hopeless)});
      if (request.must_fit && !ahead_) {
        ahead_ = index;
      }
      return;
    }
    const Measures wanted = measures_of(request) & ~emptiest.exceeded();
    preempt_for(index, candidates, wanted);
    const bool fits = (now_.with(request).exceeded() & wanted).none();
    const auto go = request.standing == Standing::kQueued ? Move::Kind::kStart : Move::Kind::kResume;
    moves_.push_back({.kind = fits ? go : Move::Kind::kAwaitPreemption, .request = index});
    now_.admit(request);
    later_.admit(request);
    held_[request.uid] += wanted_by(request);
  }

  struct Trial {
    std::span<const LocalRequest> requests;
    Load load;
    Measures wanted;

    void evict(size_t index) { load.evict(requests[index]); }
    void spare(size_t index) { load.evict(requests[index], -1); }
    [[nodiscard]] bool is_enough() const { return (load.exceeded() & wanted).none(); }
  };

  void preempt_for(size_t index, const std::vector<size_t>& candidates, Measures wanted) {
    const Load asked = later_.with(requests_[index]);
    const Measures lacking = asked.exceeded() & wanted;
    if (lacking.none()) {
      return;
    }
    const std::string need = shortfall(requests_[index], later_, lacking);
    for (const size_t victim : choose_victims(std::vector(candidates.rbegin(), candidates.rend()),
                                              Trial{requests_, asked, wanted})) {
      moves_.push_back({Move::Kind::kPreempt, victim, index, candidates, need});
      std::erase(preemptible_, victim);
      later_.evict(requests_[victim]);
      if (requests_[victim].yields_at_once) {
        now_.evict(requests_[victim]);
      }
    }
  }

  std::span<const LocalRequest> requests_;
  Load now_;
  Load later_;  // once those that are leaving have left
  std::vector<size_t> waiting_;
  std::vector<size_t> preemptible_;  // the cheapest first
  std::optional<size_t> ahead_;
  std::map<uid_t, Resources> held_;
  std::map<uid_t, size_t> over_a_total_;  // the first of each user's jobs that is
  std::vector<Move> moves_;
};

}  // namespace

std::vector<Move> plan_room(const Resources& capacity, const GangSettings& gangs,
                            std::span<const LocalRequest> requests) {
  return Planner(capacity, gangs, requests).plan();
}

}  // namespace bridle
