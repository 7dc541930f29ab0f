#include "agent/cluster/timetable.h"

#include <algorithm>

#include "agent/jobs/suspension.h"

namespace bridle {
namespace {

constexpr Duration kTurnPatience = std::chrono::seconds(1);

struct Turn {
  std::vector<JobPtr> stopping;
  std::vector<JobPtr> starting;
  Time end = Time::max();
};

Turn turn_at(const Node& node, Time now) {
  Turn turn;
  for (const auto& job : node.jobs.all()) {
    if (!job->life.terms || !job->record.sharing.is_gang() || job->phase() != Phase::kRunning ||
        is_set_aside(*job)) {
      continue;
    }
    const Turns& turns = job->life.terms->turns;
    bool runs = true;
    if (turns.parties > 1 && turns.slice > Duration(0) && !node.stopping) {
      const int64_t slices = now.time_since_epoch() / turns.slice;
      runs = std::ranges::count(turns.own, slices % turns.parties + 1) > 0;
      turn.end = std::min(turn.end, Time((slices + 1) * turns.slice));
    }
    if (runs == has_hold(*job, Hold::kGang)) {
      (runs ? turn.starting : turn.stopping).push_back(job);
    }
  }
  return turn;
}

}  // namespace

// The old party stops entirely before the new one starts, and storing waits until that runs.
void follow_timetable(Node& node) {
  if (!node.settings.cluster.on) {
    return;
  }
  const Turn turn = turn_at(node, time_now());
  for (const auto& job : turn.stopping) {
    set_hold(node, job, Hold::kGang, true);
  }
  await_frozen(node, turn.stopping, kTurnPatience, node.chores.cluster_turn, [&node, turn](bool /*frozen*/) {
    for (const auto& job : turn.starting) {
      set_hold(node, job, Hold::kGang, false);
    }
    node.chores.cluster_turn =
        turn.end == Time::max() ? Watch() : node.loop.at(turn.end, [&node] { follow_timetable(node); });
    for (const auto* jobs : {&turn.stopping, &turn.starting}) {
      for (const auto& job : *jobs) {
        holds_changed(node, job);
      }
    }
  });
}

}  // namespace bridle
