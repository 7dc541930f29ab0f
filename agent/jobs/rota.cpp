#include "agent/jobs/rota.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/cluster/timetable.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/suspension.h"
#include "enforce/policy/verdict.h"

namespace bridle {
namespace {

// A task that has not stopped by then is waiting inside the kernel, and stops before it runs its own code
// again.
constexpr Duration kSwitchPatience = std::chrono::seconds(1);

bool takes_turns(const Job& job) {
  return job.record.sharing.is_gang() && !job.life.terms && job.phase() == Phase::kRunning &&
         !is_set_aside(job);
}

std::vector<Gang> describe_gangs(const std::vector<JobPtr>& jobs, Instant now) {
  std::vector<Gang> gangs;
  gangs.reserve(jobs.size());
  for (const auto& job : jobs) {
    const Limits& limits = job->record.limits;
    const Instant waiting_since = job->life.attempt.suspended_since.value_or(now);
    gangs.push_back({job->record.id, limits.slots.value_or(Cpus::whole(1)), limits.cores, waiting_since});
  }
  return gangs;
}

void note_parties(Node& node, const JobPtr& job) {
  const auto& parties = node.rota.parties;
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
    note(node, *job,
         {.action = "party",
          .rule = "gang",
          .message = fmt::format("it runs in party {} of {}", fmt::join(own, " and "), count),
          .evidence = {fact("parties", std::ssize(parties)),
                       fact("slice_seconds", node.settings.gang.slice)}});
  }
  save_eventually(node, *job);
}

void end_turn(Node& node);

// Storing waits until the new party runs.
void let_party_run(Node& node) {
  Rota& rota = node.rota;
  for (const auto& job : rota.gangs) {
    if (rota.current.contains(job->record.id) && takes_turns(*job) && has_hold(*job, Hold::kGang)) {
      set_hold(node, job, Hold::kGang, false);
      rota.unsaved.insert(job);
    }
  }
  rota.turn_began = rota.turn_began.value_or(instant_now());
  if (rota.parties.size() > 1) {
    rota.timer = node.loop.at(*rota.turn_began + node.settings.gang.slice, [&node] { end_turn(node); });
  }
  for (const auto& job : std::exchange(rota.unsaved, {})) {
    holds_changed(node, job);
  }
}

// The old party stops entirely before the new one starts.
void switch_to(Node& node, Party party) {
  Rota& rota = node.rota;
  rota.current = std::move(party);
  std::vector<JobPtr> stopping;
  for (const auto& job : rota.gangs) {
    if (rota.current.contains(job->record.id)) {
      continue;
    }
    if (takes_turns(*job) && !has_hold(*job, Hold::kGang)) {
      set_hold(node, job, Hold::kGang, true);
      rota.unsaved.insert(job);
    }
    if (rota.unsaved.contains(job)) {
      stopping.push_back(job);
    }
  }
  await_frozen(node, std::move(stopping), kSwitchPatience, rota.timer,
               [&node](bool /*frozen*/) { let_party_run(node); });
}

void end_turn(Node& node) {
  Rota& rota = node.rota;
  rota.turn_began.reset();
  switch_to(node, rota.parties.at(next_party(rota.parties, describe_gangs(rota.gangs, instant_now()))));
}

}  // namespace

void review_gangs(Node& node) {
  follow_timetable(node);
  Rota& rota = node.rota;
  const std::vector<JobPtr> before = std::exchange(rota.gangs, {});
  Cpus cpus = node.capacity.slots;
  for (const auto& job : node.jobs.all()) {
    if (takes_turns(*job)) {
      rota.gangs.push_back(job);
    } else if (job->record.state == JobState::kRunning && !job->record.parent &&
               !job->record.sharing.is_gang()) {
      cpus = cpus - job->record.limits.slots.value_or(Cpus{0});
    }
  }
  rota.parties = form_parties(describe_gangs(rota.gangs, instant_now()), node.stopping ? Cpus::max() : cpus);
  for (const auto* jobs : {&before, &std::as_const(rota.gangs)}) {
    for (const auto& job : *jobs) {
      note_parties(node, job);
    }
  }
  if (node.stopping || rota.parties.empty()) {
    Party everyone;
    for (const auto& party : rota.parties) {
      everyone.insert(party.begin(), party.end());
    }
    rota.parties.clear();
    rota.turn_began.reset();
    switch_to(node, everyone);
  } else if (const auto party = continuing_party(rota.parties, rota.current)) {
    switch_to(node, rota.parties.at(*party));
  } else {
    end_turn(node);
  }
}

}  // namespace bridle
