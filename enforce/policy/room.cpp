#include "enforce/policy/room.h"

#include <algorithm>
#include <bitset>
#include <set>

#include "common/base/unit_text.h"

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

  void add_cpus(const Tenant& tenant, int64_t sign) {
    const int64_t slots = std::min(tenant.demand.slots, capacity_.slots).milli;
    sums_[tenant.gang ? kGangSlots : kSlots] += sign * slots;
    if (tenant.gang && sign > 0) {
      gang_widths_.insert(slots);
    } else if (tenant.gang) {
      gang_widths_.erase(gang_widths_.find(slots));
    }
  }

  void add_the_rest(const Tenant& tenant, int64_t sign) {
    sums_[tenant.gang ? kGangMemory : kMemory] +=
        sign * std::min(tenant.demand.memory, capacity_.memory).count;
    sums_[kGpus] += sign * tenant.demand.gpus;
  }

  // What a queued or preempted job needs in order to run.
  void admit(const Tenant& tenant) {
    add_cpus(tenant, 1);
    if (tenant.standing != Standing::kPreempted) {
      add_the_rest(tenant, 1);
    }
  }

  // A sign of -1 undoes it.
  void evict(const Tenant& tenant, int64_t sign = 1) {
    add_cpus(tenant, -sign);
    if (tenant.fate != OnPreempt::kSuspend) {
      add_the_rest(tenant, -sign);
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

  [[nodiscard]] Load with(const Tenant& tenant) const {
    Load load = *this;
    load.admit(tenant);
    return load;
  }

 private:
  Resources capacity_;
  GangSettings gangs_;
  Amounts sums_{};
  std::multiset<int64_t> gang_widths_;
};

// Those that the job draws on.
Measures measures_of(const Tenant& tenant) {
  const bool arriving = tenant.standing == Standing::kQueued;
  const bool memory = arriving && tenant.demand.memory > Bytes{0};
  return Measures()
      .set(kSlots)
      .set(kMemory, memory)
      .set(kGpus, arriving && tenant.demand.gpus > 0)
      .set(kGangSlots, tenant.gang)
      .set(kGangMemory, tenant.gang && memory);
}

// Those without which it may not run.
Measures binding_on(const Tenant& tenant) {
  const bool strict = tenant.must_fit || tenant.standing == Standing::kPreempted;
  return measures_of(tenant) & Measures().set().set(kSlots, strict).set(kMemory, strict);
}

std::string shortfall(const Tenant& tenant, const Load& load, Measures lacking) {
  const Amounts left = load.free();
  const auto free = [&](Measure measure) { return std::max<int64_t>(left.at(measure), 0); };
  if (lacking[kSlots] || lacking[kGangSlots]) {
    return fmt::format(
        "it needs {} of the {}, and finds {} free", format_cpus(tenant.demand.slots),
        lacking[kSlots] ? "node's slots" : "slots that gangs may share (cpu_oversubscription in [gang])",
        format_cpus({free(lacking[kSlots] ? kSlots : kGangSlots)}));
  }
  if (lacking[kGpus]) {
    return fmt::format("it needs {} of the node's GPUs, and finds {} free", tenant.demand.gpus, free(kGpus));
  }
  return fmt::format("it needs {} of the {}, and finds {} free", format_size(tenant.demand.memory),
                     lacking[kGangMemory] ? "memory that gangs may share (memory_oversubscription in [gang])"
                                          : "node's memory",
                     format_size({free(lacking[kGangMemory] ? kGangMemory : kMemory)}));
}

class Planner {
 public:
  Planner(const Resources& capacity, const GangSettings& gangs, std::span<const Tenant> tenants)
      : tenants_(tenants), now_(capacity, gangs), later_(capacity, gangs) {
    for (size_t index = tenants.size(); index-- > 0;) {
      count(index);
    }
    std::stable_sort(preemptible_.begin(), preemptible_.end(),
                     [&](size_t left, size_t right) { return tenants[left].rank < tenants[right].rank; });
    std::sort(waiting_.begin(), waiting_.end(), [&](size_t left, size_t right) {
      const auto order = [&](size_t index) {
        return std::tuple(-static_cast<int>(tenants[index].rank),
                          tenants[index].standing == Standing::kQueued, index);
      };
      return order(left) < order(right);
    });
  }

  std::vector<Move> plan() && {
    for (const size_t index : waiting_) {
      const Tenant& tenant = tenants_[index];
      // A preempted job is never held back for the queue, which may be waiting for its memory.
      if (ahead_ && tenant.must_fit && tenant.standing == Standing::kQueued) {
        moves_.push_back(
            {.tenant = index, .shortfall = fmt::format("job {} is ahead of it", tenants_[*ahead_].id.text)});
      } else {
        place(index);
      }
    }
    return std::move(moves_);
  }

 private:
  void count(size_t index) {
    const Tenant& tenant = tenants_[index];
    if (tenant.standing == Standing::kQueued || tenant.standing == Standing::kPreempted) {
      waiting_.push_back(index);
    }
    for (Load* load : {&now_, &later_}) {
      if (tenant.standing == Standing::kPreempted) {
        load->add_the_rest(tenant, 1);
      } else if (tenant.standing != Standing::kQueued) {
        load->admit(tenant);
      }
    }
    if (tenant.standing == Standing::kLeaving) {
      later_.evict(tenant);
    } else if (tenant.standing == Standing::kRunning && tenant.fate) {
      preemptible_.push_back(index);
    }
  }

  void place(size_t index) {
    const Tenant& tenant = tenants_[index];
    std::vector<size_t> candidates;
    Load emptiest = later_.with(tenant);
    for (const size_t other : preemptible_) {
      if (tenants_[other].rank < tenant.rank) {
        candidates.push_back(other);
        emptiest.evict(tenants_[other]);
      }
    }
    if (const Measures hopeless = emptiest.exceeded() & binding_on(tenant); hopeless.any()) {
      moves_.push_back({.tenant = index, .shortfall = shortfall(tenant, later_, hopeless)});
      if (tenant.must_fit && !ahead_) {
        ahead_ = index;
      }
      return;
    }
    const Measures wanted = measures_of(tenant) & ~emptiest.exceeded();
    preempt_for(index, candidates, wanted);
    const bool fits = (now_.with(tenant).exceeded() & wanted).none();
    const auto go = tenant.standing == Standing::kQueued ? Move::Kind::kStart : Move::Kind::kResume;
    moves_.push_back({.kind = fits ? go : Move::Kind::kAwaitPreemption, .tenant = index});
    now_.admit(tenant);
    later_.admit(tenant);
  }

  // From all of them gone, each is put back if it can be, the dearest first.
  [[nodiscard]] std::vector<size_t> victims_among(const std::vector<size_t>& candidates, Load load,
                                                  Measures wanted) const {
    for (const size_t candidate : candidates) {
      load.evict(tenants_[candidate]);
    }
    std::vector<size_t> victims;
    for (auto candidate = candidates.rbegin(); candidate != candidates.rend(); ++candidate) {
      load.evict(tenants_[*candidate], -1);
      if ((load.exceeded() & wanted).any()) {
        load.evict(tenants_[*candidate]);
        victims.push_back(*candidate);
      }
    }
    return victims;
  }

  void preempt_for(size_t index, const std::vector<size_t>& candidates, Measures wanted) {
    const Load asked = later_.with(tenants_[index]);
    const Measures lacking = asked.exceeded() & wanted;
    if (lacking.none()) {
      return;
    }
    const std::string need = shortfall(tenants_[index], later_, lacking);
    for (const size_t victim : victims_among(candidates, asked, wanted)) {
      moves_.push_back({Move::Kind::kPreempt, victim, index, candidates, need});
      std::erase(preemptible_, victim);
      later_.evict(tenants_[victim]);
      if (tenants_[victim].yields_at_once) {
        now_.evict(tenants_[victim]);
      }
    }
  }

  std::span<const Tenant> tenants_;
  Load now_;
  Load later_;  // once those that are leaving have left
  std::vector<size_t> waiting_;
  std::vector<size_t> preemptible_;  // the cheapest first
  std::optional<size_t> ahead_;
  std::vector<Move> moves_;
};

}  // namespace

std::vector<Move> plan_room(const Resources& capacity, const GangSettings& gangs,
                            std::span<const Tenant> tenants) {
  return Planner(capacity, gangs, tenants).plan();
}

}  // namespace bridle
