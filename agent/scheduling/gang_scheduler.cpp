#include "agent/scheduling/gang_scheduler.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/lifecycle/suspension.h"

namespace bridle::agent {
namespace {

// A task that has not stopped by then is waiting inside the kernel, and stops before it runs its own code
// again.
constexpr Duration kSwitchPatience = std::chrono::seconds(1);

bool takes_turns(const Job& job) {
  return job.record.sharing.is_gang() && job.phase() == Phase::kRunning && !is_set_aside(job);
}

std::vector<Gang> describe_gangs(const std::vector<JobPtr>& jobs, Instant now) {
  std::vector<Gang> gangs;
  gangs.reserve(jobs.size());
  for (const auto& job : jobs) {
    const Limits& limits = job->record.limits;
    const Instant waiting_since = job->runtime.attempt.suspended_since.value_or(now);
    gangs.push_back({job->record.id, limits.slots.value_or(Cpus::whole(1)), limits.cores, waiting_since});
  }
  return gangs;
}

void note_parties(Scheduler& scheduler, const JobPtr& job) {
  const auto& parties = scheduler.gangs.parties;
  std::vector<int> own;
  for (size_t index = 0; index < parties.size(); ++index) {
    if (parties[index].contains(job->record.id)) {
      own.push_back(static_cast<int>(index + 1));
    }
  }
  const size_t count = own.empty() ? 0 : parties.size();
  if (own == job->record.parties && static_cast<int>(count) == job->record.party_count) {
    return;
  }
  job->record.parties = own;
  job->record.party_count = static_cast<int>(count);
  if (!own.empty()) {
    note(scheduler.core, *job,
         {.action = EventKind::kParty,
          .rule = Rule::kGang,
          .message = fmt::format("it runs in party {} of {}", fmt::join(own, " and "), count),
          .evidence = {fact("parties", std::ssize(parties)),
                       fact("slice_seconds", scheduler.core.settings.gang.slice)}});
  }
  save_eventually(scheduler.core, *job);
}

struct Turn {
  bool is_its_own = true;
  Time end = Time::max();
};

// A cluster's gang goes by this node's own clock, so that its nodes switch together without a message.
Turn turn_of(const Scheduler& scheduler, const Job& job, Time now) {
  if (!job.runtime.desired) {
    return {scheduler.gangs.current.contains(job.record.id)};
  }
  const Turns& turns = job.runtime.desired->turns;
  if (turns.parties <= 1 || turns.slice <= Duration(0) || scheduler.core.stopping) {
    return {};
  }
  const int64_t slices = now.time_since_epoch() / turns.slice;
  return {std::ranges::count(turns.own, slices % turns.parties + 1) > 0, Time((slices + 1) * turns.slice)};
}

void end_turn(Scheduler& scheduler);
void switch_gangs(Scheduler& scheduler);

// Storing waits until the new party runs.
void thaw_gangs(Scheduler& scheduler, const std::vector<JobPtr>& starting, Time cluster_turn_ends) {
  GangState& gangs = scheduler.gangs;
  for (const auto& job : starting) {
    if (takes_turns(*job) && is_suspended_for(*job, SuspendReason::kGang)) {
      set_suspended(scheduler.core, job, SuspendReason::kGang, false);
      gangs.unsaved.insert(job);
    }
  }
  gangs.turn_began = gangs.turn_began.value_or(instant_now());
  if (gangs.parties.size() > 1) {
    gangs.timer = scheduler.core.loop.at(*gangs.turn_began + scheduler.core.settings.gang.slice,
                                         [&scheduler] { end_turn(scheduler); });
  }
  if (cluster_turn_ends != Time::max()) {
    gangs.cluster_timer =
        scheduler.core.loop.at(cluster_turn_ends, [&scheduler] { switch_gangs(scheduler); });
  }
  for (const auto& job : std::exchange(gangs.unsaved, {})) {
    suspension_changed(scheduler.lifecycle, job);
  }
}

// The old party stops entirely before the new one starts.
void switch_gangs(Scheduler& scheduler) {
  GangState& gangs = scheduler.gangs;
  gangs.cluster_timer = {};
  std::vector<JobPtr> stopping;
  std::vector<JobPtr> starting;
  Time end = Time::max();
  const Time now = time_now();
  for (const auto& job : gangs.all) {
    if (!takes_turns(*job)) {
      continue;
    }
    const Turn turn = turn_of(scheduler, *job, now);
    end = std::min(end, turn.end);
    if (turn.is_its_own) {
      starting.push_back(job);
    } else if (!is_suspended_for(*job, SuspendReason::kGang) || gangs.unsaved.contains(job)) {
      set_suspended(scheduler.core, job, SuspendReason::kGang, true);
      gangs.unsaved.insert(job);
      stopping.push_back(job);
    }
  }
  await_frozen(scheduler.core, std::move(stopping), kSwitchPatience, gangs.timer,
               [&scheduler, starting, end](bool /*frozen*/) { thaw_gangs(scheduler, starting, end); });
}

void end_turn(Scheduler& scheduler) {
  GangState& gangs = scheduler.gangs;
  gangs.turn_began.reset();
  gangs.current = gangs.parties.at(next_party(gangs.parties, describe_gangs(gangs.local, instant_now())));
  switch_gangs(scheduler);
}

}  // namespace

void review_gangs(Scheduler& scheduler) {
  GangState& gangs = scheduler.gangs;
  const std::vector<JobPtr> before = std::exchange(gangs.local, {});
  Cpus cpus = scheduler.capacity.slots;
  gangs.all.clear();
  for (const auto& job : scheduler.core.jobs.unqueued()) {
    if (takes_turns(*job)) {
      gangs.all.push_back(job);
    } else if (job->record.state == JobState::kRunning && !job->record.parent &&
               !job->record.sharing.is_gang()) {
      cpus = cpus - job->record.limits.slots.value_or(Cpus{0});
    }
  }
  std::ranges::copy_if(gangs.all, std::back_inserter(gangs.local),
                       [](const JobPtr& job) { return !job->runtime.desired; });
  gangs.parties = form_parties(describe_gangs(gangs.local, instant_now()),
                               {scheduler.core.stopping ? Cpus::max() : cpus});
  for (const auto* jobs : {&before, &std::as_const(gangs.local)}) {
    for (const auto& job : *jobs) {
      note_parties(scheduler, job);
    }
  }
  if (scheduler.core.stopping || gangs.parties.empty()) {
    gangs.current.clear();
    for (const Party& party : std::exchange(gangs.parties, {})) {
      gangs.current.insert(party.begin(), party.end());
    }
    gangs.turn_began.reset();
    switch_gangs(scheduler);
  } else if (const auto party = continuing_party(gangs.parties, gangs.current)) {
    gangs.current = gangs.parties.at(*party);
    switch_gangs(scheduler);
  } else {
    end_turn(scheduler);
  }
}

}  // namespace bridle::agent
