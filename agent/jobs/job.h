#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "agent/launch/homes.h"
#include "agent/launch/namespaces.h"
#include "agent/runtime/site_program.h"
#include "agent/state/life.h"
#include "bpf/cgroup_programs.h"
#include "common/runtime/event_loop.h"
#include "enforce/cgroup/alarms.h"

namespace bridle {

struct WatchedAlarm {
  cgroup::Alarm alarm;
  Watch watch;
};

// All that can wake the agent for a job. Each phase sets up its own.
struct JobWatches {
  Watch leader;
  Watch helper;
  Watch deadline;
  Watch stop_time;
  Watch warning;
  Watch memory_recheck;
  Watch retry;
  Watch save;  // the next periodic one, or the end of the time for a job to save itself
  Watch asked_save;
  Watch save_retry;  // of one at a limit
  Watch host;        // the `bridle run` of a guest
  std::unique_ptr<WatchedAlarm> out_of_memory;
  std::unique_ptr<WatchedAlarm> refused_fork;
  std::unique_ptr<WatchedAlarm> emptied;
};

struct Job;

// Someone who waits for a job. `notify` is called after each change until it returns true.
struct Observer {
  std::weak_ptr<const void> owner;  // once it has gone, so has the interest
  std::function<bool(const Job&)> notify;
};

// Someone who waits for a save. Once `owner` has gone, so has the interest.
struct SaveWaiter {
  std::weak_ptr<const void> owner;
  std::function<void(const Status&)> tell;
};

// A job from when it is accepted until nothing is left of it but its record.
struct Job {
  JobRecord record;  // its events are only those not stored yet
  Life life;

  std::shared_ptr<const Home> home;
  std::shared_ptr<const cgroup::Group> group;
  Namespaces namespaces;
  std::shared_ptr<const CgroupPrograms> callers_programs;  // null if its caller's cgroup had gone
  Fd leader;
  Fd init;
  Fd tether;      // that `bridle run`
  Fd image_lock;  // keeps other nodes from restoring it
  std::set<JobId> nested;
  std::unique_ptr<Launch> launch;  // for a spawn that is about to start; a queued job's is in the store

  std::vector<std::string> notices;  // for the caller that started it
  std::optional<Refusal> start_failure;
  std::shared_ptr<ProgramRun> hook;  // its prolog or epilog
  int withheld = 0;                  // by requests that are about to act on it, and so it does not start
  int failed_starts = 0;
  Instant yields_until;  // it lets other waiting jobs go first, in case it is what makes the node fail
  std::vector<SaveWaiter> awaiting_save;  // called once it has none under way
  std::string waiting_for;                // as last recorded
  std::optional<bool> freezer_on;         // as last written
  Instant next_point;                     // of its history
  bool has_tried_to_save = false;
  int failed_saves = 0;  // in a row
  bool was_warned_of_files = false;
  bool unsaved = false;
  bool memory_judged = false;
  bool confirming = false;  // that it has saved itself is being recorded
  bool settled = false;     // its end, or that it never began, may be told
  std::vector<Observer> observers;
  JobWatches watches;  // last, so that it goes before the descriptors that it watches

  [[nodiscard]] Phase phase() const { return life.phase; }
  // Whether it has processes that are, or may still be, running its command.
  [[nodiscard]] bool is_active() const {
    return phase() == Phase::kRunning || phase() == Phase::kEnding || phase() == Phase::kKilling;
  }
};

inline bool is_vacating(const Job& job) {
  const auto& saves = job.life.attempt.saves;
  return !saves.empty() && saves.back().action == Action::kVacate;
}

// It was vacated for a move, and is kept in case no other node can restore it.
inline bool is_left_frozen(const Job& job) {
  return job.life.vacated && job.phase() == Phase::kRunning && !job.life.attempt.kill_at;
}

// CRIU may have hold of its processes, and of its freezer.
inline bool is_being_dumped(const Job& job) {
  return job.record.sharing.saving.by == SavedBy::kCriu && !job.life.attempt.saves.empty();
}

using JobPtr = std::shared_ptr<Job>;

// For a callback that a job's own watch holds, which must not keep the job alive.
template <typename Action>
std::function<void()> while_alive(const JobPtr& job, Action action) {
  return [weak = std::weak_ptr(job), action] {
    if (const JobPtr alive = weak.lock()) {
      action(alive);
    }
  };
}

}  // namespace bridle
