#include "controller/schedule/limit_tracker.h"

#include <algorithm>

#include "controller/schedule/gates.h"
#include "controller/schedule/windows.h"

namespace bridle::placing {
namespace {

// What the job counts for against a limit.
double measure_of(Cap cap, const JobRequest& request) {
  const auto nodes = static_cast<double>(request.nodes);
  const auto time =
      static_cast<double>(later_by(Time(request.duration), std::max(request.grace - kFreeGrace, Duration(0)))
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
      return request.duration == Duration::max() && request.standing != Standing::kQueued ? 0 : nodes * time;
    case Cap::kJobSlots:
      return in_cpus(total_slots(request));
    case Cap::kJobTime:
      return time;
    case Cap::kQueued:
      break;
  }
  return 0;
}

}  // namespace

bool is_too_big_for(const CapRule& rule, const JobRequest& request) {
  return rule.cap != Cap::kRunning && measure_of(rule.cap, request) > static_cast<double>(rule.most);
}

LimitTracker::LimitTracker(const Situation& situation, const ShareTree& shares)
    : situation_(situation),
      shares_(shares),
      allowances_(shares.nodes().size()),
      counts_as_waiting_(situation.requests.size()) {
  if (situation.settings.fair_share.stakeholders) {
    find_stakeholders();
  }
  for (size_t index = 0; index < situation.requests.size(); ++index) {
    if (situation.requests[index].standing != Standing::kQueued) {
      take(index);
    }
  }
}

void LimitTracker::count_as_waiting(size_t request) {
  const JobRequest& job = situation_.requests[request];
  Stakeholder* owner = allowance_of(request).stakeholder;
  // Two stakeholders would wait for each other for ever if jobs wider than their shares counted.
  if (owner != nullptr && job.rank != JobClass::kStandby && in_cpus(total_slots(job)) <= owner->share) {
    counts_as_waiting_[request] = true;
    ++owner->waiting;
  }
}

bool LimitTracker::has_rules_for(size_t request) {
  return !allowance_of(request).bounds.empty() || allowance_of(request).stakeholder != nullptr;
}

void LimitTracker::await(size_t request) {
  const JobRequest& job = situation_.requests[request];
  const Allowance& allowance = allowance_of(request);
  for (const auto& [rule, counter, text] : allowance.bounds) {
    const double wanted = measure_of(rule->cap, job);
    if (counter->held + wanted > static_cast<double>(rule->most) &&
        std::ranges::count(job.exempt, rule->cap) == 0) {
      counter->awaited = counter->awaited > 0 || is_too_big_for(*rule, job) ? counter->awaited : wanted;
      return;
    }
  }
  if (counts_as_waiting_[request] && allowance.stakeholder->slots.awaited == 0) {
    allowance.stakeholder->slots.awaited = stake_obstacle(request, false) ? in_cpus(total_slots(job)) : 0;
  }
}

void LimitTracker::find_stakeholders() {
  double slots = 0;
  for (const Host& host : situation_.hosts) {
    slots += host.up && !host.draining ? in_cpus(host.offer.slots) : 0;
  }
  double all_shares = 0;
  for (const auto& [name, bank] : situation_.accounts.banks) {
    if (bank.parent == kRootBank) {
      stakeholders_.push_back({.bank = &bank});
      all_shares += static_cast<double>(bank.shares);
    }
  }
  for (Stakeholder& each : stakeholders_) {
    each.share = slots * static_cast<double>(each.bank->shares) / std::max(all_shares, 1.0);
  }
}

LimitTracker::Allowance& LimitTracker::allowance_of(size_t request) {
  Allowance& allowance = allowances_[shares_.account_of(request)];
  if (std::exchange(allowance.is_known, true)) {
    return allowance;
  }
  const ShareTree::Node& account = shares_.nodes()[shares_.account_of(request)];
  for (const AppliedCap& cap : caps_for(situation_.accounts, account.bank->name, account.user)) {
    allowance.bounds.push_back(
        {cap.rule, &counters_[{cap.rule, cap.rule->user.empty() ? "" : account.user}], cap_text(cap)});
  }
  for (Stakeholder& each : stakeholders_) {
    allowance.stakeholder =
        situation_.accounts.is_within(account.bank->name, each.bank->name) ? &each : allowance.stakeholder;
  }
  return allowance;
}

void LimitTracker::count(size_t request, double Counter::*column) {
  const JobRequest& job = situation_.requests[request];
  Allowance& allowance = allowance_of(request);
  for (const Bound& bound : allowance.bounds) {
    bound.counter->*column += bound.rule->cap <= Cap::kNodeTime ? measure_of(bound.rule->cap, job) : 0;
  }
  if (allowance.stakeholder != nullptr && job.rank != JobClass::kStandby &&
      job.standing != Standing::kPreempted) {
    allowance.stakeholder->slots.*column += in_cpus(total_slots(job));
  }
}

void LimitTracker::take(size_t request) {
  count(request, &Counter::held);
  if (const Queue* queue = situation_.queue_of(situation_.requests[request])) {
    queues_.take(*queue, situation_.requests[request]);
  }
  if (counts_as_waiting_[request]) {
    --allowance_of(request).stakeholder->waiting;
  }
}

void LimitTracker::keep_for(size_t request) { count(request, &Counter::kept); }

std::vector<std::string> LimitTracker::obstacles(size_t request, bool outlasts_promises) {
  const JobRequest& job = situation_.requests[request];
  const ShareTree::Node& account = shares_.nodes()[shares_.account_of(request)];
  std::vector<std::string> found;
  if (!account.is_member && account.parent != 0) {
    found.push_back(fmt::format("{} is no longer in bank {}; `bridle set --bank` gives the job another",
                                account.user, job.bank));
  }
  for (const auto& [rule, counter, text] : allowance_of(request).bounds) {
    const double room = static_cast<double>(rule->most) - counter->held - measure_of(rule->cap, job);
    if (room < counter->awaited + (outlasts_promises ? counter->kept : 0) &&
        std::ranges::count(job.exempt, rule->cap) == 0) {
      found.push_back(room < 0 ? text : text + ", and a job ahead of it needs what is left");
    }
  }
  if (const Queue* queue = situation_.queue_of(job)) {
    if (auto limit = queues_.obstacle(*queue, job)) {
      found.push_back(*std::move(limit));
    }
  }
  if (job.demand.gpus > 0) {
    const auto [allocation, is_new] = gpu_allocations_.try_emplace(account.bank);
    allocation->second = is_new ? check_gpu_allocation(situation_.accounts, job.bank) : allocation->second;
    if (!allocation->second) {
      found.push_back(allocation->second.error().message);
    }
  }
  return found;
}

std::optional<std::string> LimitTracker::stake_obstacle(size_t request, bool outlasts_promises) {
  constexpr double kRounding = 1e-6;
  const JobRequest& job = situation_.requests[request];
  const Stakeholder* own = allowance_of(request).stakeholder;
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
