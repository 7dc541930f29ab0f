#include "agent/jobs/queue.h"

#include <sys/epoll.h>
#include <sys/sysinfo.h>

#include "agent/jobs/deadlines.h"
#include "agent/jobs/devices.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/making_way.h"
#include "agent/jobs/rota.h"
#include "agent/jobs/suspension.h"
#include "agent/jobs/tenants.h"
#include "agent/launch/guests.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/cgroup/readings.h"

namespace bridle {
namespace {

constexpr size_t kMostJobsNamed = 20;
constexpr std::string_view kGpusTaken = "another job has a GPU that it needs";
constexpr std::string_view kMakingWay = "jobs of a lower class are making way for it";

Preemption preemption_for(const Tenants& tenants, const Move& move) {
  const JobRecord& arrival = tenants.jobs.at(move.for_tenant)->record;
  std::string considered;
  for (size_t index = 0; index < std::min(move.considered.size(), kMostJobsNamed); ++index) {
    considered += (index == 0 ? "" : " ") + tenants.jobs.at(move.considered[index])->record.id.text;
  }
  return {.for_job = arrival.id,
          .message = fmt::format("job {}, of the higher class {}, preempted it", arrival.id.text,
                                 word_for(arrival.sharing.rank())),
          .evidence = {fact("for_job", arrival.id.text), fact("its_need", move.shortfall),
                       fact("considered", considered)}};
}

// Only a new reason is recorded, and not each job that it finds ahead of it.
void keep_waiting(Node& node, Job& job, std::string_view rule, std::string_view reason) {
  if (job.phase() == Phase::kQueued && job.waiting_for != reason &&
      !(reason.starts_with("job ") && !job.waiting_for.empty() &&
        !job.waiting_for.starts_with(kBeingDrained) && !job.waiting_for.starts_with(kIsUnhealthy)) &&
      !(rule == "health" && job.waiting_for.starts_with(kIsUnhealthy))) {
    job.waiting_for = reason;
    note(node, job, {.action = "queue", .rule = std::string(rule), .message = job.waiting_for});
    save_eventually(node, job);
  }
}

void resume(Node& node, const Job& job, Hold hold, std::string_view message) {
  carry_out(node, {.job = job.record.id,
                   .action = Action::kResume,
                   .rule = std::string(word_for(hold)),
                   .message = std::string(message),
                   .hold = hold});
}

void make_move(Node& node, const Tenants& tenants, const Move& move) {
  const JobPtr& job = tenants.jobs.at(move.tenant);
  switch (move.kind) {
    case Move::Kind::kStart:
      if (job->phase() == Phase::kQueued && claim_gpus(node, *job)) {
        job->waiting_for.clear();
        transition(node, job, Trigger::kRoomFound);
      }
      return keep_waiting(node, *job, "gpus", kGpusTaken);
    case Move::Kind::kResume:
      return resume(node, *job, Hold::kPreemption, "there is room for it again");
    case Move::Kind::kPreempt:
      return preempt(node, job, preemption_for(tenants, move));
    case Move::Kind::kAwaitPreemption:
      return keep_waiting(node, *job, "preemption", kMakingWay);
    case Move::Kind::kWait:
      return keep_waiting(node, *job, "when-full", move.shortfall);
  }
}

// Lifts what no longer has a cause: a drain's hold, and the notice of a preemption for a job that has gone.
void lift_stale_claims(Node& node, const JobPtr& job) {
  const bool stop_has_come =
      is_drained(node, job->life.terms) && node.drain->time && *node.drain->time <= time_now();
  if (!stop_has_come && has_hold(*job, Hold::kDrain)) {
    resume(node, *job, Hold::kDrain, "the drain is over");
  }
  auto& preemption = job->life.attempt.preemption;
  if (preemption && job->phase() == Phase::kRunning) {
    if (const JobPtr arrival = node.jobs.find(preemption->for_job);
        !arrival || arrival->phase() == Phase::kEnded) {
      preemption.reset();
      save_eventually(node, *job);
      review_deadlines(node, job);
    }
  }
  if (is_drained(node, job->life.terms)) {
    keep_waiting(node, *job, "drain", drain_text(*node.drain));
  } else if (!node.health.is_well() && job->phase() == Phase::kQueued) {
    keep_waiting(node, *job, "health", node.health.text());
  }
}

// Every move of a plan is for such a job.
bool waits_for_room(const JobPtr& job) {
  return job->phase() == Phase::kQueued || has_hold(*job, Hold::kPreemption);
}

const Move& move_of(const std::vector<Move>& moves, size_t tenant) {
  return *std::find_if(moves.begin(), moves.end(), [&](const Move& move) { return move.tenant == tenant; });
}

}  // namespace

void measure_capacity(Node& node) {
  // Under systemd, jobs are not beneath the agent's own cgroups.
  const Limits own = node.under_systemd ? Limits() : cgroup::limits_at(node.layout, node.own_position);
  node.cores = own.cores.empty() ? cgroup::read_cores("/sys/devices/system/cpu/online") : own.cores;
  struct sysinfo host {};
  sysinfo(&host);
  const Bytes installed{static_cast<int64_t>(host.totalram * host.mem_unit)};
  node.capacity = {node.settings.node.cpus.value_or(
                       std::min(Cpus::whole(std::ssize(node.cores)), own.cpus.value_or(Cpus::max()))),
                   node.settings.node.memory.value_or(std::min(installed, own.memory.value_or(Bytes::max()))),
                   std::ssize(node.settings.devices.gpus)};
}

bool may_wait(const Node& node, const Job& job) {
  const WhenFull when_full = node.settings.node.when_full;
  return job.life.origin.way != WayIn::kAdopt &&
         (when_full == WhenFull::kWait || node.health.is_unchecked() ||
          (when_full == WhenFull::kStart && job.record.sharing.is_gang() && !node.drain));
}

Result<Arrival> plan_arrival(Node& node, const JobPtr& job) {
  const bool adopted = job->life.origin.way == WayIn::kAdopt;
  const auto wait_or_refuse = [&](const std::string& reason, std::string_view cause,
                                  std::string_view remedy) -> Result<Arrival> {
    return may_wait(node, *job) ? Result<Arrival>(Arrival{reason, [] {}})
                                : fail("{}{}; {}", cause, reason, remedy);
  };
  // The controller has found a cluster's job its room.
  if (job->record.parent || job->life.terms) {
    return claim_gpus(node, *job) ? Result<Arrival>(Arrival{.make_room = [] {}})
                                  : Failure(Error{std::string(kGpusTaken), EBUSY});
  }
  TRY(check_could_fit(node, *job, job->record.limits));
  if (node.drain) {
    return wait_or_refuse(drain_text(*node.drain), "no job starts now: ", "try again after `bridle undrain`");
  }
  node.health.refresh();
  if (!node.health.is_well() && !adopted) {
    return wait_or_refuse(node.health.text(), "no job starts now: ", "`bridle doctor` checks it again");
  }
  Tenants tenants = tenants_of(node);
  tenants.add(node, job);
  const auto moves = plan_room(node.capacity, node.settings.gang, tenants.facts);
  const Move& own = move_of(moves, tenants.jobs.size() - 1);
  const bool starts = own.kind == Move::Kind::kStart || (own.kind == Move::Kind::kAwaitPreemption && adopted);
  if (own.kind == Move::Kind::kWait || (starts && !claim_gpus(node, *job))) {
    return wait_or_refuse(own.kind == Move::Kind::kWait ? own.shortfall : std::string(kGpusTaken),
                          "the node is full: ", "try again when a job has ended, or ask for less");
  }
  return Arrival{.reason_to_wait = starts ? std::nullopt : std::optional<std::string>(kMakingWay),
                 .make_room = [&node, tenants = std::move(tenants), moves] {
                   for (const Move& move : moves) {
                     make_move(node, tenants, move);
                   }
                 }};
}

Status check_growth(const Node& node, const Job& job, const Limits& limits) {
  const Resources before = demand_of(node, job, job.record.limits);
  const Resources after = demand_of(node, job, limits);
  if (job.record.parent || (after.slots <= before.slots && after.memory <= before.memory)) {
    return {};
  }
  TRY(check_could_fit(node, job, limits));
  if (job.phase() == Phase::kQueued) {
    return {};
  }
  // As if it arrived now at its new size, alone, and with no right to preempt.
  std::vector<Tenant> tenants;
  for (Tenant tenant : tenants_of(node).facts) {
    if (tenant.id == job.record.id) {
      tenant = {.id = tenant.id,
                .demand = after,
                .gang = tenant.gang,
                .must_fit = node.settings.node.when_full != WhenFull::kStart};
      tenant.rank = JobClass::kExpedite;
      tenants.insert(tenants.begin(), tenant);
    } else if (tenant.standing != Standing::kQueued) {
      tenant.rank = JobClass::kStandby;
      tenant.fate.reset();
      tenant.standing = tenant.standing == Standing::kLeaving ? Standing::kRunning : tenant.standing;
      tenants.push_back(tenant);
    }
  }
  const auto moves = plan_room(node.capacity, node.settings.gang, tenants);
  const Move& own = move_of(moves, 0);
  return own.kind == Move::Kind::kStart ? Status() : fail("the node has no room for that: {}", own.shortfall);
}

void review_room(Node& node) {
  node.chores.review_room = {};
  if (!node.stopping) {
    const auto jobs = node.jobs.all();
    if (std::ranges::any_of(jobs, waits_for_room)) {
      node.health.refresh();
    }
    for (const auto& job : jobs) {
      lift_stale_claims(node, job);
    }
    const Tenants tenants = std::ranges::any_of(jobs, waits_for_room) ? tenants_of(node) : Tenants();
    for (const Move& move : plan_room(node.capacity, node.settings.gang, tenants.facts)) {
      make_move(node, tenants, move);
    }
  }
  review_gangs(node);
}

void review_room_soon(Node& node) {
  if (!node.chores.review_room) {
    node.chores.review_room = node.loop.after(Duration(0), [&node] { review_room(node); });
  }
}

void enter_queued(Node& node, const JobPtr& job) {
  const auto cancel = while_alive(job, [&node](const JobPtr& orphan) {
    carry_out(node, {.job = orphan->record.id,
                     .action = Action::kEnd,
                     .rule = "request",
                     .message = "the `bridle run` that waited for it went away"});
  });
  if (job->leader) {
    job->watches.leader = node.loop.on_ready(job->leader.get(), EPOLLIN, cancel);
  } else if (job->life.origin.way == WayIn::kAttach) {
    cancel();
    return;
  }
  if (job->yields_until > instant_now()) {
    job->watches.retry = node.loop.at(job->yields_until, [&node] { review_room_soon(node); });
  }
  tether(node, job);
  review_room_soon(node);
  review_deadlines(node, job);
}

}  // namespace bridle
