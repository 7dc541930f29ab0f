#include "controller/accounting/accounting.h"

#include <algorithm>
#include <cmath>

#include "controller/schedule/fair_share.h"

namespace bridle::controller {
namespace {

Duration time_on_nodes(const Usage& usage) {
  return usage.wall.value_or(Duration(0)) + usage.suspended.value_or(Duration(0));
}

}  // namespace

void save_bank(Accounting& accounting, const Bank& bank) {
  accounting.store.put(bank);
  accounting.accounts.banks[bank.name] = bank;
  accounting.allotments_changed.notify();
}

void save_reservation(Accounting& accounting, const Reservation& reservation) {
  accounting.store.put(reservation);
  auto& all = accounting.accounts.reservations;
  const auto known = std::ranges::find(all, reservation.name, &Reservation::name);
  (known == all.end() ? all.emplace_back() : *known) = reservation;
  accounting.allotments_changed.notify();
}

// What it used stays with the bank above, which could otherwise shed usage by removing banks.
void remove_bank(Accounting& accounting, const std::string& name) {
  Accounts& accounts = accounting.accounts;
  const std::string parent = accounts.find(name)->parent;
  const FairShareSettings& settings = accounting.settings.placement.fair_share;
  for (auto entry = accounts.balances.lower_bound({name, ""});
       entry != accounts.balances.end() && entry->first.first == name;
       entry = accounts.balances.erase(entry)) {
    Account& left = entry->second;
    Account& heir =
        accounts.balances.try_emplace({parent, left.user}, Account{parent, left.user}).first->second;
    charge(settings, left, 0, {}, time_now());
    charge(settings, heir, left.usage, {}, time_now());
    heir.gpu_time += left.gpu_time;
    accounting.store.put(heir);
  }
  accounting.store.erase_bank(name);
  accounts.banks.erase(name);
}

void remove_reservation(Accounting& accounting, const std::string& name) {
  accounting.store.erase_reservation(name);
  std::erase_if(accounting.accounts.reservations, [&](const Reservation& each) { return each.name == name; });
  accounting.allotments_changed.notify();
}

double attempt_cost(const Accounting& accounting, const ClusterJob& job) {
  const JobRecord& record = job.record;
  const FairShareSettings& settings = accounting.settings.placement.fair_share;
  const Limits& limits = record.limits;
  const Resources demand{std::max(slots_of(limits), job.runtime.most_slots),
                         limits.memory == Bytes::max() ? Bytes{0} : limits.memory.value_or(Bytes{0}),
                         limits.gpus.value_or(0)};
  const Cpus slots =
      settings.charges_for_holding() ? slots_held(demand, job.runtime.node_size) : demand.slots;
  const auto cost = [&](const Usage& usage) {
    return cost_of(settings, usage, {slots.milli * job.runtime.nodes}, record.sharing.rank(),
                   record.queueing->choice.value_or(kUsualChoice));
  };
  return std::max(cost(record.usage) - cost(job.runtime.charged), 0.0);
}

void charge_attempt(Accounting& accounting, ClusterJob& job) {
  const JobRecord& record = job.record;
  ClusterRuntimeState& runtime = job.runtime;
  Account& account =
      accounting.accounts.balances.try_emplace({job.bank(), record.user}, Account{job.bank(), record.user})
          .first->second;
  charge(accounting.settings.placement.fair_share, account, attempt_cost(accounting, job),
         time_now() - runtime.attempt_began, time_now());
  account.gpu_time += record.limits.gpus.value_or(0) * runtime.nodes *
                      std::max(time_on_nodes(record.usage) - time_on_nodes(runtime.charged), Duration(0));
  runtime.charged = record.usage;
  accounting.store.put(account);
}

void charge_local_use(Accounting& accounting, const Bill& bill) {
  const FairShareSettings& settings = accounting.settings.placement.fair_share;
  for (const LocalUse& item : bill.items) {
    if (!check_user_name(item.user)) {
      continue;
    }
    const std::vector<const Bank*> own = banks_of(accounting.accounts, item.user);
    const std::string bank = own.empty() ? std::string(kRootBank) : own.front()->name;
    const Usage used{.cpu = item.cpu,
                     .wall = settings.charges_for_holding() ? item.held_time : item.slot_time,
                     .sampled = {.memory_byte_seconds = item.memory_byte_seconds}};
    Account& account =
        accounting.accounts.balances.try_emplace({bank, item.user}, Account{bank, item.user}).first->second;
    // The node's word is not trusted to take usage away.
    const double cost = cost_of(settings, used, Cpus::whole(1), item.job_class, kUsualChoice);
    charge(settings, account, std::isfinite(cost) ? std::max(cost, 0.0) : 0, {}, time_now());
    accounting.store.put(account);
  }
}

void count_if_queued(Accounting& accounting, ClusterJob& job) {
  if (job.queued_in && --accounting.queued_jobs[*job.queued_in] == 0) {
    accounting.queued_jobs.erase(*job.queued_in);
  }
  job.queued_in.reset();
  if (job.is_waiting() || job.record.state == JobState::kHeld) {
    ++accounting.queued_jobs[job.queued_in.emplace(job.bank(), job.record.user)];
  }
}

void expire_permits(Accounting& accounting) {
  const auto has_expired = [now = time_now()](const Permit& permit) { return permit.until <= now; };
  for (auto& [name, bank] : accounting.accounts.banks) {
    for (const Permit& permit : bank.permits) {
      if (has_expired(permit)) {
        note_of_site(accounting,
                     {.action = EventKind::kExpire,
                      .rule = Rule::kPermit,
                      .message = fmt::format("the permit of {} to {} in bank {} has expired", permit.user,
                                             privilege_text(permit.privilege, permit.cap), name)});
      }
    }
    if (std::erase_if(bank.permits, has_expired) > 0) {
      save_bank(accounting, Bank(bank));
    }
  }
}

void note_of_site(Accounting& accounting, Event event) {
  event.time = time_now();
  const LoggedEvent logged{.event = std::move(event)};
  accounting.log.event(logged);
  accounting.log.warn_if(accounting.store.add_event(logged));
}

}  // namespace bridle::controller
