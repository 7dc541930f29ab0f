#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "agent/core/namespaces.h"
#include "agent/state/runtime_state.h"
#include "bpf/cgroup_programs.h"
#include "common/runtime/event_loop.h"
#include "enforce/cgroup/alarms.h"
#include "enforce/cgroup/members.h"

namespace bridle::agent {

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
  Watch pager;
  Watch wish;  // a virtual node's, for a save
  Watch link;
  Watch host;  // the `bridle run` of a guest
  std::unique_ptr<WatchedAlarm> out_of_memory;
  std::unique_ptr<WatchedAlarm> refused_fork;
  std::unique_ptr<WatchedAlarm> emptied;
};

struct ParentCgroup;
class ProgramRun;
struct Job;

// Why a queued job does not start.
struct Wait {
  Rule rule = Rule::kWhenFull;
  std::string text;
  bool is_in_line = false;  // behind another job, which changes too often to record
};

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

// The life cycle's notes, until the job runs.
struct StartProgress {
  std::unique_ptr<Launch> launch;    // for a spawn that is about to start; a queued job's is in the store
  std::vector<std::string> notices;  // for the caller that started it
  std::optional<Refusal> failure;
  int failures = 0;
  bool may_be_its_fault = false;  // that the node could not start it
};

// The scheduler's.
struct QueueProgress {
  std::optional<Wait> wait;  // as last recorded
  int withheld = 0;          // by requests that are about to act on it, and so it does not start
  Instant yields_until;      // it lets other waiting jobs go first, in case it is what makes the node fail
};

// Those of its checkpoints.
struct SaveProgress {
  Fd image_lock;                    // keeps other nodes from restoring it
  std::vector<SaveWaiter> waiters;  // called once it has none under way
  bool was_tried = false;
  int failures = 0;  // in a row
  bool was_warned_of_files = false;
  bool confirming = false;  // that it has saved itself is being recorded
  // Of a virtual node.
  bool link_is_open = false;  // for certain
  bool is_opening_link = false;
  bool is_parked = false;  // it is suspended until the controller orders the vacate that it has wished for
};

// What its cgroups said at the last point of its history.
struct Reading {
  std::optional<Duration> cpu;
  std::optional<Bytes> memory;
  std::map<pid_t, cgroup::ThreadTimes> threads;
  Duration new_wait{};  // for a CPU, since the point before
};

// A job from when it is accepted until nothing is left of it but its record.
struct Job {
  JobRecord record;  // its events are only those not stored yet
  RuntimeState runtime;

  std::set<JobId> nested;

  // Its allocation on this node.
  std::shared_ptr<const ParentCgroup> parent_cgroup;
  std::shared_ptr<const cgroup::Group> group;
  Namespaces namespaces;
  std::shared_ptr<const CgroupPrograms> callers_programs;  // null if its caller's cgroup had gone
  std::optional<bool> freezer_on;                          // as last written
  bool memory_judged = false;
  bool keeps_its_cores = false;  // they could not be changed, and that is not tried again

  // Its own command, if it runs one.
  Fd leader;
  Fd init;
  Fd tether;  // that `bridle run`

  StartProgress start;
  QueueProgress queue;
  SaveProgress saving;
  std::shared_ptr<ProgramRun> hook;  // its prolog or epilog
  Instant next_point;                // of its history
  Reading last_reading;
  bool unsaved = false;
  bool settled = false;  // its end, or that it never began, may be told
  std::vector<Observer> observers;
  JobWatches watches;  // last, so that it goes before the descriptors that it watches

  [[nodiscard]] Phase phase() const { return runtime.phase; }
  // Whether it has processes that are, or may still be, running its command.
  [[nodiscard]] bool is_active() const {
    return phase() == Phase::kRunning || phase() == Phase::kEnding || phase() == Phase::kKilling;
  }
};

// It is a login, or a command of `exec` or `launch`, and has all that the job around it has.
inline bool is_step(const Job& job) {
  return job.record.parent && (job.runtime.origin.stream || job.runtime.origin.is_login);
}

// The cluster or Slurm has given it its room, so it is no one's use of the node itself.
inline bool is_scheduled_elsewhere(const Job& job) { return job.record.part_of || job.runtime.origin.guest; }

// It is one of several parts of a cluster's job.
inline bool is_spread(const Job& job) { return job.runtime.desired && job.runtime.desired->nodes.size() > 1; }

// It is such a part of a job that CRIU saves; see common/model/virtual_nodes.h.
inline bool is_virtual_node(const Job& job) { return job.runtime.desired && job.runtime.desired->network; }

// On a virtual node that does not run the command, that is the server of its steps.
inline bool has_leader(const Job& job) { return job.runtime.origin.runs_command || is_virtual_node(job); }

// What counts against its time limits, apart from this run.
inline Usage earlier_use(const Job& job) {
  return is_spread(job)
             ? Usage{.cpu = job.runtime.desired->earlier.cpu, .wall = job.runtime.desired->earlier.wall}
             : job.runtime.earlier_runs.value_or(Usage());
}

inline bool is_vacating(const Job& job) {
  const auto& saves = job.runtime.attempt.saves;
  const auto& wished = job.runtime.attempt.wished_save;
  return (!saves.empty() && saves.back().action == Action::kVacate) ||
         (wished && wished->action == Action::kVacate);
}

// It was vacated for a move, and is kept in case no other node can restore it.
inline bool is_left_frozen(const Job& job) {
  return job.runtime.vacated && job.phase() == Phase::kRunning && !job.runtime.attempt.kill_at;
}

// CRIU may have hold of its processes, and of its freezer.
inline bool is_being_dumped(const Job& job) {
  return job.record.sharing.saving.by == SavedBy::kCriu && !job.runtime.attempt.saves.empty();
}

// A job is frozen for as long as it has any reason to be.
bool is_suspended_for(const Job& job, SuspendReason suspend_reason);
// A rule vacated it, and keeps it waiting until the host has recovered.
bool awaits_relief(const Job& job);
// Whether it is suspended for more than its gang's turns and its parent's, which come and go too often to
// announce.
bool is_set_aside(const Job& job);
// Whether the agent can start it with no caller there.
bool is_detached(const Job& job);
// Both are of the present attempt.
Duration wall_time(const Job& job, Instant now);
Duration suspended_time(const Job& job, Instant now);
Duration time_suspended_by_owner(const Job& job, Instant now);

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

// A request for a job, with what has been found out about its processes.
struct Application {
  Identity caller;
  Identity owner;  // differs where root adopts another's process
  std::string token;
  JobOptions options;
  std::optional<std::string> default_output_directory;
  // With its command, origin and, unless it is a spawn, its leader.
  JobPtr job;
  std::vector<Event> events;  // for its record, if it is accepted
  bool has_patterns = false;  // its paths are as they were asked for
  JobPtr inside;              // the job to run in, where that is not its caller's
};

}  // namespace bridle::agent
