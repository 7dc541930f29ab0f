// Keeps the books on disk, in the same commit as the change to the job that they follow.

#include <algorithm>

#include "controller/cluster.h"
#include "controller/schedule/fair_share.h"

namespace bridle::controller {
namespace {

constexpr std::string_view kBankKind = "bank";
constexpr std::string_view kAccountKind = "account";
constexpr std::string_view kReservationKind = "reservation";

std::string name_of(const Account& account) { return account.bank + " " + account.user; }

Duration time_on_nodes(const Usage& usage) {
  return usage.wall.value_or(Duration(0)) + usage.suspended.value_or(Duration(0));
}

}  // namespace

Status open_books(Cluster& cluster) {
  Books& books = cluster.books;
  for (const auto& bytes : TRY(cluster.store.node_values(kBankKind))) {
    const Bank bank = TRY(decode_bank(bytes));
    books.banks[bank.name] = bank;
  }
  for (const auto& bytes : TRY(cluster.store.node_values(kAccountKind))) {
    const Account account = TRY(decode_account(bytes));
    books.accounts[{account.bank, account.user}] = account;
  }
  for (const auto& bytes : TRY(cluster.store.node_values(kReservationKind))) {
    books.reservations.push_back(TRY(decode_reservation(bytes)));
  }
  return {};
}

void save(Cluster& cluster, const Bank& bank) {
  must_store(cluster, cluster.store.put_node_value(kBankKind, bank.name, encode(bank)));
  cluster.books.banks[bank.name] = bank;
  cluster.needs_plan = true;
}

void save(Cluster& cluster, const Reservation& reservation) {
  must_store(cluster, cluster.store.put_node_value(kReservationKind, reservation.name, encode(reservation)));
  auto& all = cluster.books.reservations;
  const auto known = std::ranges::find(all, reservation.name, &Reservation::name);
  (known == all.end() ? all.emplace_back() : *known) = reservation;
  cluster.needs_plan = true;
}

// What it used stays with the bank above, which could otherwise shed usage by removing banks.
void remove_bank(Cluster& cluster, const std::string& name) {
  Books& books = cluster.books;
  const std::string parent = books.find(name)->parent;
  const FairShareSettings& settings = cluster.settings.placement.fair_share;
  for (auto entry = books.accounts.lower_bound({name, ""});
       entry != books.accounts.end() && entry->first.first == name; entry = books.accounts.erase(entry)) {
    Account& left = entry->second;
    Account& heir = books.accounts.try_emplace({parent, left.user}, Account{parent, left.user}).first->second;
    charge(settings, left, 0, {}, time_now());
    charge(settings, heir, left.usage, {}, time_now());
    heir.gpu_time += left.gpu_time;
    must_store(cluster, cluster.store.put_node_value(kAccountKind, name_of(heir), encode(heir)));
    must_store(cluster, cluster.store.erase_node_value(kAccountKind, name_of(left)));
  }
  must_store(cluster, cluster.store.erase_node_value(kBankKind, name));
  books.banks.erase(name);
}

void remove_reservation(Cluster& cluster, const std::string& name) {
  must_store(cluster, cluster.store.erase_node_value(kReservationKind, name));
  std::erase_if(cluster.books.reservations, [&](const Reservation& each) { return each.name == name; });
  cluster.needs_plan = true;
}

double attempt_cost(const Cluster& cluster, const ClusterJob& job) {
  const JobRecord& record = job.record;
  const auto cost = [&](const Usage& usage) {
    return cost_of(cluster.settings.placement.fair_share, usage,
                   {std::max(slots_of(record.limits), job.course.most_slots).milli * job.course.nodes},
                   record.sharing.rank(), record.queueing->choice.value_or(kUsualChoice));
  };
  return std::max(cost(record.usage) - cost(job.course.charged), 0.0);
}

void charge_attempt(Cluster& cluster, ClusterJob& job) {
  const JobRecord& record = job.record;
  Course& course = job.course;
  Account& account =
      cluster.books.accounts.try_emplace({job.bank(), record.user}, Account{job.bank(), record.user})
          .first->second;
  charge(cluster.settings.placement.fair_share, account, attempt_cost(cluster, job),
         time_now() - course.attempt_began, time_now());
  account.gpu_time += record.limits.gpus.value_or(0) * course.nodes *
                      std::max(time_on_nodes(record.usage) - time_on_nodes(course.charged), Duration(0));
  course.charged = record.usage;
  must_store(cluster, cluster.store.put_node_value(kAccountKind, name_of(account), encode(account)));
}

void count_if_queued(Cluster& cluster, ClusterJob& job) {
  if (job.queued_in && --cluster.queued_jobs[*job.queued_in] == 0) {
    cluster.queued_jobs.erase(*job.queued_in);
  }
  job.queued_in.reset();
  if (job.is_waiting() || job.record.state == JobState::kHeld) {
    ++cluster.queued_jobs[job.queued_in.emplace(job.bank(), job.record.user)];
  }
}

void expire_permits(Cluster& cluster) {
  const auto has_expired = [now = time_now()](const Permit& permit) { return permit.until <= now; };
  for (auto& [name, bank] : cluster.books.banks) {
    for (const Permit& permit : bank.permits) {
      if (has_expired(permit)) {
        note_of_site(cluster,
                     {.action = "expire",
                      .rule = "permit",
                      .message = fmt::format("the permit of {} to {} in bank {} has expired", permit.user,
                                             favour_text(permit.favour, permit.cap), name)});
      }
    }
    if (std::erase_if(bank.permits, has_expired) > 0) {
      save(cluster, Bank(bank));
    }
  }
}

}  // namespace bridle::controller
