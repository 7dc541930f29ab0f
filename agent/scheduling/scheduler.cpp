#include "agent/scheduling/scheduler.h"

#include <sys/sysinfo.h>

#include <algorithm>

#include "agent/core/drain.h"
#include "agent/launch/devices.h"
#include "agent/lifecycle/deadlines.h"
#include "agent/lifecycle/preemption.h"
#include "agent/lifecycle/queued.h"
#include "agent/scheduling/gang_scheduler.h"
#include "agent/scheduling/job_requests.h"
#include "agent/scheduling/own_cores.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/cgroup/readings.h"

namespace bridle::agent {
namespace {

constexpr size_t kMostJobsNamed = 20;
constexpr std::string_view kGpusTaken = "another job has a GPU that it needs";
constexpr std::string_view kAwaitingPreemption = "jobs of a lower class are making way for it";

constexpr size_t kUsualDepth = 2;

struct Plan {
  LocalRequests requests;
  std::vector<Move> moves;
};

// It looks further down a line only if the last job that it has seen of it does not have to wait.
Plan make_plan(const Scheduler& scheduler, size_t depth, const JobPtr& arrival = nullptr) {
  for (;; depth *= 4) {
    Plan plan{local_requests(scheduler.lifecycle.launcher, depth)};
    if (arrival) {
      plan.requests.add(scheduler.core, arrival);
    }
    plan.moves = plan_room(scheduler.capacity, scheduler.core.settings.gang, plan.requests.facts);
    if (std::ranges::none_of(plan.moves, [&](const Move& move) {
          const bool waits = move.kind == Move::Kind::kWait || move.kind == Move::Kind::kWaitInLine;
          return (!waits || move.can_never_start) &&
                 plan.requests.last_seen.contains(plan.requests.jobs[move.request]);
        })) {
      return plan;
    }
  }
}

Preemption preemption_for(const LocalRequests& requests, const Move& move) {
  const JobRecord& arrival = requests.jobs.at(move.for_request)->record;
  std::string considered;
  for (size_t index = 0; index < std::min(move.considered.size(), kMostJobsNamed); ++index) {
    considered += (index == 0 ? "" : " ") + requests.jobs.at(move.considered[index])->record.id.text;
  }
  return {.for_job = arrival.id,
          .message = fmt::format("job {}, of the higher class {}, preempted it", arrival.public_id().text,
                                 word_for(arrival.sharing.rank())),
          .evidence = {fact("for_job", arrival.public_id().text), fact("its_need", move.shortfall),
                       fact("considered", considered)}};
}

// Only a new reason is recorded, and not each job that it finds ahead of it.
void keep_waiting(Core& core, Job& job, const Wait& wait) {
  const std::optional<Wait>& last = job.queue.wait;
  const bool is_old_news =
      last && (last->text == wait.text || (wait.rule == Rule::kHealth && last->rule == wait.rule) ||
               (wait.is_in_line && last->rule != Rule::kDrain && last->rule != Rule::kHealth));
  if (job.phase() == Phase::kQueued && !is_old_news) {
    job.queue.wait = wait;
    note(core, job, {.action = EventKind::kQueue, .rule = wait.rule, .message = wait.text});
    save_eventually(core, job);
  }
}

void resume(Lifecycle& lifecycle, const Job& job, SuspendReason suspend_reason, std::string_view message) {
  carry_out(lifecycle, {.job = job.record.id,
                        .action = Action::kResume,
                        .rule = spelt_like<Rule>(suspend_reason),
                        .message = std::string(message),
                        .suspend_reason = suspend_reason});
}

Rule rule_of(const Move& move) { return move.is_over_a_total ? Rule::kTotals : Rule::kWhenFull; }

void make_move(Lifecycle& lifecycle, const LocalRequests& requests, const Move& move) {
  const JobPtr& job = requests.jobs.at(move.request);
  switch (move.kind) {
    case Move::Kind::kStart:
      if (std::ssize(lifecycle.core.jobs) - lifecycle.core.jobs.queued() >= most_jobs_with_descriptors()) {
        return keep_waiting(lifecycle.core, *job,
                            {.text = "the agent runs all the jobs that its limit on open files allows"});
      }
      if (job->phase() == Phase::kQueued && claim_gpus(lifecycle.core, *job)) {
        job->queue.wait.reset();
        transition(lifecycle, job, Trigger::kRoomFound);
      }
      return keep_waiting(lifecycle.core, *job, {Rule::kGpus, std::string(kGpusTaken)});
    case Move::Kind::kResume:
      return resume(lifecycle, *job, SuspendReason::kPreemption, "there is room for it again");
    case Move::Kind::kPreempt:
      return preempt(lifecycle, job, preemption_for(requests, move));
    case Move::Kind::kAwaitPreemption:
      return keep_waiting(lifecycle.core, *job, {Rule::kPreemption, std::string(kAwaitingPreemption)});
    case Move::Kind::kWait:
    case Move::Kind::kWaitInLine:
      return keep_waiting(lifecycle.core, *job,
                          {rule_of(move), move.shortfall, move.kind == Move::Kind::kWaitInLine});
  }
}

// Lifts what no longer has a cause: a drain's suspension, and the notice of a preemption for a job that has
// gone.
void lift_stale_restraints(Lifecycle& lifecycle, const JobPtr& job) {
  const bool stop_has_come = is_drained(lifecycle.core, job->runtime.desired) && lifecycle.core.drain->time &&
                             *lifecycle.core.drain->time <= time_now();
  if (!stop_has_come && is_suspended_for(*job, SuspendReason::kDrain)) {
    resume(lifecycle, *job, SuspendReason::kDrain, "the drain is over");
  }
  auto& preemption = job->runtime.attempt.preemption;
  if (preemption && job->phase() == Phase::kRunning) {
    if (const JobPtr arrival = lifecycle.core.jobs.find(preemption->for_job);
        !arrival || arrival->phase() == Phase::kEnded) {
      preemption.reset();
      save_eventually(lifecycle.core, *job);
      review_deadlines(lifecycle, job);
    }
  }
  if (is_drained(lifecycle.core, job->runtime.desired)) {
    keep_waiting(lifecycle.core, *job, {Rule::kDrain, drain_text(*lifecycle.core.drain)});
  } else if (!lifecycle.launcher.health.is_well() && job->phase() == Phase::kQueued) {
    keep_waiting(lifecycle.core, *job, {Rule::kHealth, lifecycle.launcher.health.text()});
  }
}

// Every move of a plan is for such a job.
bool any_waits_for_room(const Core& core) {
  return core.jobs.queued() > 0 || std::ranges::any_of(core.jobs.unqueued(), [](const JobPtr& job) {
           return is_suspended_for(*job, SuspendReason::kPreemption);
         });
}

const Move& move_of(const std::vector<Move>& moves, size_t request) {
  return *std::find_if(moves.begin(), moves.end(), [&](const Move& move) { return move.request == request; });
}

bool outranks_a_local_job(const Core& core, const Job& job) {
  const JobClass rank = job.record.sharing.rank();
  return std::ranges::any_of(core.jobs.unqueued(), [&](const JobPtr& other) {
    return !other->runtime.desired && !other->record.parent && other->record.sharing.rank() < rank;
  });
}

// The error says why the job cannot start.
tl::expected<Arrival, Wait> find_room(Scheduler& scheduler, const JobPtr& job) {
  const Plan plan = make_plan(scheduler, kUsualDepth, job);
  const Move& own = move_of(plan.moves, plan.requests.jobs.size() - 1);
  if (own.kind == Move::Kind::kWait || own.kind == Move::Kind::kWaitInLine) {
    return tl::unexpected(Wait{rule_of(own), own.shortfall});
  }
  const bool starts = own.kind == Move::Kind::kStart || job->runtime.origin.way == WayIn::kAdopt;
  if (starts && !claim_gpus(scheduler.core, *job)) {
    return tl::unexpected(Wait{.text = std::string(kGpusTaken)});
  }
  return Arrival{
      .wait = starts ? std::nullopt : std::optional(Wait{.text = std::string(kAwaitingPreemption)}),
      .make_room = [&scheduler, plan] {
        for (const Move& move : plan.moves) {
          make_move(scheduler.lifecycle, plan.requests, move);
        }
      }};
}

}  // namespace

void measure_capacity(Scheduler& scheduler) {
  // Under systemd, jobs are not beneath the agent's own cgroups.
  const Limits own = scheduler.core.under_systemd
                         ? Limits()
                         : cgroup::limits_at(scheduler.core.layout, scheduler.core.own_position);
  scheduler.cores = own.cores.empty() ? cgroup::read_cores("/sys/devices/system/cpu/online") : own.cores;
  struct sysinfo host {};
  sysinfo(&host);
  const Bytes installed{static_cast<int64_t>(host.totalram * host.mem_unit)};
  scheduler.capacity = {
      scheduler.core.settings.node.cpus.value_or(
          std::min(Cpus::whole(std::ssize(scheduler.cores)), own.cpus.value_or(Cpus::max()))),
      scheduler.core.settings.node.memory.value_or(std::min(installed, own.memory.value_or(Bytes::max()))),
      std::ssize(scheduler.core.settings.devices.gpus)};
}

Result<Arrival> plan_arrival(Scheduler& scheduler, const JobPtr& job) {
  // The controller has found a cluster's job its room, in which the node's own lower classes may yet be.
  if (job->runtime.desired && outranks_a_local_job(scheduler.core, *job)) {
    if (auto arrival = find_room(scheduler, job)) {
      return *std::move(arrival);
    }
  }
  if (job->record.parent || job->runtime.desired) {
    return claim_gpus(scheduler.core, *job) ? Result<Arrival>(Arrival{.make_room = [] {}})
                                            : Failure(Error{std::string(kGpusTaken), EBUSY});
  }
  const auto wait_or_refuse = [&](const Wait& wait, std::string_view cause,
                                  std::string_view remedy) -> Result<Arrival> {
    return may_wait(scheduler.lifecycle.launcher, *job) ? Result<Arrival>(Arrival{wait, [] {}})
                                                        : fail("{}: {}; {}", cause, wait.text, remedy);
  };
  TRY(check_could_fit(scheduler, *job, job->record.limits));
  if (scheduler.core.drain) {
    return wait_or_refuse({Rule::kDrain, drain_text(*scheduler.core.drain)}, "no job starts now",
                          "try again after `bridle undrain`");
  }
  scheduler.lifecycle.launcher.health.refresh();
  if (!scheduler.lifecycle.launcher.health.is_well() && job->runtime.origin.way != WayIn::kAdopt) {
    return wait_or_refuse({Rule::kHealth, scheduler.lifecycle.launcher.health.text()}, "no job starts now",
                          "`bridle doctor` checks it again");
  }
  auto arrival = find_room(scheduler, job);
  return arrival ? *std::move(arrival)
                 : wait_or_refuse(
                       arrival.error(),
                       arrival.error().rule == Rule::kTotals ? "the job cannot start" : "the node is full",
                       "try again when a job has ended, or ask for less");
}

Status set_drain(Scheduler& scheduler, const std::optional<Drain>& drain) {
  TRY(store_drain(scheduler.core, drain));
  for (const auto& job : scheduler.core.jobs.all()) {
    if (!job->record.parent) {
      review_deadlines(scheduler.lifecycle, job);
    }
  }
  review_room(scheduler);
  return {};
}

void start_scheduling(Scheduler& scheduler) {
  measure_capacity(scheduler);
  scheduler.core.node_changed.subscribe([&scheduler] {
    scheduler.capacity.gpus = std::ssize(scheduler.core.settings.devices.gpus);
    review_room_soon(scheduler);
  });
  scheduler.lifecycle.room_changed.subscribe([&scheduler] { review_room_soon(scheduler); });
  scheduler.lifecycle.joined_queue.subscribe(
      [&scheduler](const JobPtr& job) { scheduler.newly_queued.push_back(job); });
  // Before the job is let go, so that a gang never runs out of its turn.
  scheduler.lifecycle.began_running.subscribe([&scheduler](const JobPtr& job) {
    if (!scheduler.core.recovering && (job->record.sharing.is_gang() || !scheduler.gangs.local.empty())) {
      review_gangs(scheduler);
    }
  });
}

Status check_growth(const Scheduler& scheduler, const Job& job, const Limits& limits) {
  const Resources before = demand_of(scheduler.core, job, job.record.limits);
  const Resources after = demand_of(scheduler.core, job, limits);
  if (job.record.parent || (after.slots <= before.slots && after.memory <= before.memory)) {
    return {};
  }
  TRY(check_could_fit(scheduler, job, limits));
  if (job.phase() == Phase::kQueued) {
    return {};
  }
  // As if it arrived now at its new size, alone, and with no right to preempt.
  std::vector<LocalRequest> requests;
  for (LocalRequest request : local_requests(scheduler.lifecycle.launcher, 0).facts) {
    if (request.id == job.record.id) {
      request = {.id = request.id,
                 .demand = after,
                 .gang = request.gang,
                 .must_fit = scheduler.core.settings.node.when_full != WhenFull::kStart,
                 .uid = request.uid,
                 .totals = request.totals};
      request.rank = JobClass::kExpedite;
      requests.insert(requests.begin(), request);
    } else if (request.standing != Standing::kQueued) {
      request.rank = JobClass::kStandby;
      request.preempt_mode.reset();
      request.standing = request.standing == Standing::kLeaving ? Standing::kRunning : request.standing;
      requests.push_back(request);
    }
  }
  const auto moves = plan_room(scheduler.capacity, scheduler.core.settings.gang, requests);
  const Move& own = move_of(moves, 0);
  return own.kind == Move::Kind::kStart ? Status() : fail("the node has no room for that: {}", own.shortfall);
}

void review_room(Scheduler& scheduler) {
  scheduler.review_timer = {};
  if (!scheduler.core.stopping) {
    const Core& core = scheduler.core;
    auto& health = scheduler.lifecycle.launcher.health;
    if (any_waits_for_room(core)) {
      health.refresh();
    }
    // When that changes, so does every queued job's reason.
    const std::string closed_for =
        (core.drain ? drain_text(*core.drain) : "") + (health.is_well() ? "" : "unhealthy");
    const bool has_news_for_all = std::exchange(scheduler.closed_for, closed_for) != closed_for;
    std::vector<JobPtr> jobs = has_news_for_all ? core.jobs.all() : core.jobs.unqueued();
    std::ranges::copy_if(std::exchange(scheduler.newly_queued, {}), std::back_inserter(jobs),
                         [](const JobPtr& job) { return job->phase() == Phase::kQueued; });
    for (const auto& job : jobs) {
      lift_stale_restraints(scheduler.lifecycle, job);
    }
    const Plan plan =
        any_waits_for_room(core) ? make_plan(scheduler, has_news_for_all ? SIZE_MAX : kUsualDepth) : Plan();
    for (const Move& move : plan.moves) {
      make_move(scheduler.lifecycle, plan.requests, move);
    }
    review_cores(scheduler);
    scheduler.lifecycle.launcher.gpu_lock.review();
  }
  review_gangs(scheduler);
}

void review_room_soon(Scheduler& scheduler) {
  if (!scheduler.review_timer) {
    scheduler.review_timer = scheduler.core.loop.after(Duration(0), [&scheduler] { review_room(scheduler); });
  }
}

}  // namespace bridle::agent
