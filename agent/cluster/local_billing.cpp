#include "agent/cluster/local_billing.h"

#include "agent/accounting/measure.h"
#include "agent/scheduling/job_requests.h"
#include "common/proto/wire.h"

namespace bridle::agent {
namespace {

constexpr std::string_view kLocalAccountsKind = "local-accounts";
constexpr size_t kMostItemsOfABill = 100;
// Each bill costs the controller a commit.
constexpr Duration kLongestUnbilled = std::chrono::minutes(1);

Duration growth(const std::optional<Duration>& now, const std::optional<Duration>& before) {
  return std::max(now.value_or(Duration(0)) - before.value_or(Duration(0)), Duration(0));
}

Duration time_held(const Usage& used) { return used.wall.value_or(Duration(0)) + used.suspended_by_owner; }

}  // namespace

Status LocalBilling::recover() {
  for (const std::string& bytes : TRY(core_.store.node_values(kLocalAccountsKind))) {
    accounts_ = TRY(decode<LocalAccounts>(bytes));
  }
  return {};
}

bool LocalBilling::is_billed(const Job& job) const {
  return core_.settings.cluster.runs_jobs && !job.record.parent && !is_scheduled_elsewhere(job) &&
         job.record.started_at;
}

// A job that is restored has paid for its earlier runs.
Usage& LocalBilling::billed_so_far(const Job& job) {
  const auto known = std::ranges::find(accounts_.jobs, job.record.id, &BilledJob::id);
  return known != accounts_.jobs.end()
             ? known->used
             : accounts_.jobs
                   .emplace_back(BilledJob{job.record.id, job.runtime.earlier_runs.value_or(Usage())})
                   .used;
}

void LocalBilling::add(const Job& job, const Usage& used) {
  const JobRecord& record = job.record;
  const auto is_its = [&](const LocalUse& each) {
    return each.user == record.user && each.job_class == record.sharing.rank();
  };
  const auto known = std::ranges::find_if(accounts_.open, is_its);
  LocalUse& sum = known != accounts_.open.end()
                      ? *known
                      : accounts_.open.emplace_back(LocalUse{record.user, record.sharing.rank()});
  Resources demand = demand_of(core_, job, record.limits);
  demand.slots = slots_of(record.limits);
  Usage& billed = billed_so_far(job);
  sum.slot_time += growth(used.wall, billed.wall) * demand.slots.milli / 1000;
  sum.held_time +=
      growth(time_held(used), time_held(billed)) * slots_held(demand, scheduler_.capacity).milli / 1000;
  sum.cpu += growth(used.cpu, billed.cpu);
  const auto& memory = used.sampled.memory_byte_seconds;
  sum.memory_byte_seconds +=
      std::max(memory.value_or(0) - billed.sampled.memory_byte_seconds.value_or(0), 0.0);
  billed = {.cpu = used.cpu,
            .wall = used.wall,
            .sampled = {.memory_byte_seconds = memory},
            .suspended_by_owner = used.suspended_by_owner};
  is_unsaved_ = true;
}

void LocalBilling::on_job_changed(const Job& job) {
  if (job.settled && is_billed(job)) {
    add(job, job.record.usage);
    store(job.record.id);
  }
}

// A young job is billed often, so that it soon counts.
void LocalBilling::measure_running_jobs() {
  std::vector<JobRecord> due;
  for (const JobPtr& job : core_.jobs.unqueued()) {
    if (job->is_active() && is_billed(*job)) {
      Usage now;
      read_clock(*job, now);
      const Duration billed = time_held(billed_so_far(*job));
      if (time_held(with_earlier_runs(now, job->runtime.earlier_runs)) - billed >
          std::min(billed / 4, kLongestUnbilled)) {
        due.push_back(job->record);
      }
    }
  }
  if (due.empty() || std::exchange(is_measuring_, true)) {
    return;
  }
  measure(scheduler_.lifecycle.accounting, std::move(due), false,
          [this](const std::vector<JobRecord>& measured) {
            is_measuring_ = false;
            for (const JobRecord& record : measured) {
              if (const JobPtr job = core_.jobs.find(record.id); job && job->is_active()) {
                add(*job, record.usage);
              }
            }
          });
}

// A job that has just settled may be heard of once more.
void LocalBilling::store(const JobId& settled) {
  is_unsaved_ |= std::erase_if(accounts_.jobs, [&](const BilledJob& job) {
                   return job.id != settled && !core_.jobs.find(job.id);
                 }) > 0;
  is_unsaved_ = is_unsaved_ && !core_.store.put_node_value(kLocalAccountsKind, "", encode(accounts_));
}

// A bill is stored before it is sent, or else the next agent might bill the same again.
std::optional<Bill> LocalBilling::outstanding_bill() {
  if (std::vector<LocalUse>& open = accounts_.open; !accounts_.sent && !open.empty()) {
    const auto rest = open.begin() + static_cast<ptrdiff_t>(std::min(open.size(), kMostItemsOfABill));
    accounts_.sent = {time_now(), {open.begin(), rest}};
    open.erase(open.begin(), rest);
    is_unsaved_ = true;
  }
  store({});
  auto bill = is_unsaved_ ? std::nullopt : accounts_.sent;
  measure_running_jobs();
  return bill;
}

void LocalBilling::settle(Time closed_at) {
  if (accounts_.sent && accounts_.sent->closed_at == closed_at) {
    accounts_.sent.reset();
    is_unsaved_ = true;
  }
}

}  // namespace bridle::agent
