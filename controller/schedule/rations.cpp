#include "controller/schedule/rations.h"

#include <algorithm>

#include "controller/schedule/gates.h"
#include "controller/schedule/windows.h"

namespace bridle::placing {
namespace {

// What the job counts for against a limit.
double measure_of(Cap cap, const Claim& claim) {
  const auto nodes = static_cast<double>(claim.nodes);
  const auto time =
      static_cast<double>(later_by(Time(claim.duration), std::max(claim.grace - kFreeGrace, Duration(0)))
                              .time_since_epoch()
                              .count());
  switch (cap) {
    case Cap::kRunning:
      return 1;
    case Cap::kNodes:
    case Cap::kJobNodes:
      return nodes;
    case Cap::kNodeTime:
      // One that an exemption let start with no end must not stop all the others.
      return claim.duration == Duration::max() && claim.standing != Standing::kQueued ? 0 : nodes * time;
    case Cap::kJobSlots:
      return in_cpus(total_slots(claim));
    case Cap::kJobTime:
      return time;
    case Cap::kQueued:
      break;
  }
  return 0;
}

}  // namespace

bool is_too_big_for(const CapRule& rule, const Claim& claim) {
  return rule.cap != Cap::kRunning && measure_of(rule.cap, claim) > static_cast<double>(rule.most);
}

Rations::Rations(const Situation& situation, const ShareTree& shares)
    : situation_(situation),
      shares_(shares),
      allowances_(shares.nodes().size()),
      counts_as_waiting_(situation.claims.size()) {
  if (situation.settings.fair_share.stakeholders) {
    find_stakeholders();
  }
  for (size_t index = 0; index < situation.claims.size(); ++index) {
    if (situation.claims[index].standing != Standing::kQueued) {
      take(index);
    }
  }
}

void Rations::count_as_waiting(size_t claim) {
  const Claim& job = situation_.claims[claim];
  Stakeholder* owner = allowance_of(claim).stakeholder;
  // Two stakeholders would wait for each other for ever if jobs wider than their shares counted.
  if (owner != nullptr && job.rank != JobClass::kStandby && in_cpus(total_slots(job)) <= owner->share) {
    counts_as_waiting_[claim] = true;
    ++owner->waiting;
  }
}

bool Rations::has_rules_for(size_t claim) {
  return !allowance_of(claim).bounds.empty() || allowance_of(claim).stakeholder != nullptr;
}

void Rations::await(size_t claim) {
  const Claim& job = situation_.claims[claim];
  const Allowance& allowance = allowance_of(claim);
  for (const auto& [rule, counter, text] : allowance.bounds) {
    const double wanted = measure_of(rule->cap, job);
    if (counter->held + wanted > static_cast<double>(rule->most) &&
        std::ranges::count(job.exempt, rule->cap) == 0) {
      counter->awaited = counter->awaited > 0 || is_too_big_for(*rule, job) ? counter->awaited : wanted;
      return;
    }
  }
  if (counts_as_waiting_[claim] && allowance.stakeholder->slots.awaited == 0) {
    allowance.stakeholder->slots.awaited = stake_obstacle(claim, false) ? in_cpus(total_slots(job)) : 0;
  }
}

void Rations::find_stakeholders() {
  double slots = 0;
  for (const Host& host : situation_.hosts) {
    slots += host.up && !host.draining ? in_cpus(host.offer.slots) : 0;
  }
  double all_shares = 0;
  for (const auto& [name, bank] : situation_.books.banks) {
    if (bank.parent == kRootBank) {
      stakeholders_.push_back({.bank = &bank});
      all_shares += static_cast<double>(bank.shares);
    }
  }
  for (Stakeholder& each : stakeholders_) {
    each.share = slots * static_cast<double>(each.bank->shares) / std::max(all_shares, 1.0);
  }
}

Rations::Allowance& Rations::allowance_of(size_t claim) {
  Allowance& allowance = allowances_[shares_.account_of(claim)];
  if (std::exchange(allowance.is_known, true)) {
    return allowance;
  }
  const ShareTree::Node& account = shares_.nodes()[shares_.account_of(claim)];
  for (const AppliedCap& cap : caps_for(situation_.books, account.bank->name, account.user)) {
    allowance.bounds.push_back(
        {cap.rule, &counters_[{cap.rule, cap.rule->user.empty() ? "" : account.user}], cap_text(cap)});
  }
  for (Stakeholder& each : stakeholders_) {
    allowance.stakeholder =
        situation_.books.is_within(account.bank->name, each.bank->name) ? &each : allowance.stakeholder;
  }
  return allowance;
}

void Rations::count(size_t claim, double Counter::*column) {
  const Claim& job = situation_.claims[claim];
  Allowance& allowance = allowance_of(claim);
  for (const Bound& bound : allowance.bounds) {
    bound.counter->*column += bound.rule->cap <= Cap::kNodeTime ? measure_of(bound.rule->cap, job) : 0;
  }
  if (allowance.stakeholder != nullptr && job.rank != JobClass::kStandby &&
      job.standing != Standing::kPreempted) {
    allowance.stakeholder->slots.*column += in_cpus(total_slots(job));
  }
}

void Rations::take(size_t claim) {
  count(claim, &Counter::held);
  if (counts_as_waiting_[claim]) {
    --allowance_of(claim).stakeholder->waiting;
  }
}

void Rations::keep_for(size_t claim) { count(claim, &Counter::kept); }

std::vector<std::string> Rations::obstacles(size_t claim, bool outlasts_promises) {
  const Claim& job = situation_.claims[claim];
  const ShareTree::Node& account = shares_.nodes()[shares_.account_of(claim)];
  std::vector<std::string> found;
  if (!account.is_member && account.parent != 0) {
    found.push_back(fmt::format("{} is no longer in bank {}; `bridle set --bank` gives the job another",
                                account.user, job.bank));
  }
  for (const auto& [rule, counter, text] : allowance_of(claim).bounds) {
    const double room = static_cast<double>(rule->most) - counter->held - measure_of(rule->cap, job);
    if (room < counter->awaited + (outlasts_promises ? counter->kept : 0) &&
        std::ranges::count(job.exempt, rule->cap) == 0) {
      found.push_back(room < 0 ? text : text + ", and a job ahead of it needs what is left");
    }
  }
  if (job.demand.gpus > 0) {
    const auto [allocation, is_new] = gpu_allocations_.try_emplace(account.bank);
    allocation->second = is_new ? check_gpu_allocation(situation_.books, job.bank) : allocation->second;
    if (!allocation->second) {
      found.push_back(allocation->second.error().message);
    }
  }
  return found;
}

std::optional<std::string> Rations::stake_obstacle(size_t claim, bool outlasts_promises) {
  constexpr double kRounding = 1e-6;
  const Claim& job = situation_.claims[claim];
  const Stakeholder* own = allowance_of(claim).stakeholder;
  if (own == nullptr || job.rank != JobClass::kNormal) {
    return std::nullopt;
  }
  double excess = own->slots.held + own->slots.awaited + (outlasts_promises ? own->slots.kept : 0) +
                  in_cpus(total_slots(job)) - own->share;
  if (excess <= kRounding) {
    return std::nullopt;
  }
  // Others have borrowed already, and only those with nothing waiting lend.
  for (const Stakeholder& other : stakeholders_) {
    const double over = other.slots.held - other.share;
    excess += &other != own && (over > 0 || other.waiting == 0) ? over : 0;
  }
  return excess <= kRounding
             ? std::nullopt
             : std::optional(fmt::format(
                   "bank {} would pass its share of {:g} slots, and the others have too few to lend",
                   own->bank->name, own->share));
}

}  // namespace bridle::placing
