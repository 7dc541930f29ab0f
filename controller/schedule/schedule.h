#pragma once

#include <map>
#include <span>

#include "common/proto/cluster_messages.h"
#include "common/proto/cluster_requests.h"
#include "controller/model/accounts.h"
#include "controller/model/placement_settings.h"
#include "enforce/policy/access.h"
#include "enforce/policy/room.h"

namespace bridle {

// Decides who runs where. It is a function of plain data, with no memory of its own.

struct Host {
  std::string name;
  Resources offer;  // what the cluster's jobs may take of it together
  Resources size;   // the same with no local jobs on it
  std::vector<std::string> features;
  std::vector<std::string> cpu_features;  // in order
  bool up = false;
  bool draining = false;
  std::optional<std::string> kept_bank;  // whose jobs its drain spares
  CoreList cores;
  std::vector<std::string> devices;
  std::optional<std::string> trouble;  // for one that is not up, in place of "down"
  // What `offer` would gain if its own jobs of each class were preempted, with all lower classes gone.
  std::vector<std::pair<JobClass, Resources>> preemptible;
  CoreList pinned;  // by its own jobs
  std::vector<TotalsRule> totals;
  std::vector<UserLoad> local_users;
};

// A job that is held, or waits for a time or for another job, is not among the requests.
struct JobRequest {
  JobId id;
  Identity owner;
  int64_t nodes = 1;
  Resources demand;  // on each node
  std::vector<std::string> features;
  CoreList cores;
  std::vector<std::string> devices;
  bool interactive = false;
  JobClass rank = JobClass::kNormal;
  OnPreempt preempt_mode = OnPreempt::kSuspend;
  bool gang = false;

  // A job that is ending, or being vacated, is leaving. One that is preempted keeps its memory and GPUs.
  Standing standing = Standing::kQueued;
  std::vector<std::string> placed;  // unless it is queued
  Time placed_at;
  bool movable = false;  // it runs on one node, and its images are in a shared directory
  // For a queued job, the only node that will do. For one that is leaving, where room is kept for it.
  // A queued job that is both movable and bound is in mid-move, and takes that room ahead of the queue.
  std::optional<std::string> bound_for;
  std::vector<std::string> cpu_features;  // that its image needs, in order

  // How long it may yet run, from now or from its start. The largest stands for unknown.
  Duration duration = Duration::max();
  Duration grace{};  // that may follow
  Bytes memory_used;
  bool was_displaced = false;      // it has yielded with its work kept, and may do so again
  std::optional<Time> preempt_at;  // as announced to it

  std::string bank{kRootBank};
  double choice = kUsualChoice;
  std::optional<double> forced_priority;
  std::vector<Cap> exempt;
  std::optional<Time> aging_since;
  // Of this attempt, and not in the accounts yet.
  double cost = 0;
  Duration ran_for{};

  std::string queue;  // empty: none
  NodeChoice node_choice;
  int64_t hidden_behind = 0;  // like jobs that are not among the requests

  [[nodiscard]] bool names_nodes() const { return !node_choice.among.empty() || !node_choice.barred.empty(); }

  [[nodiscard]] bool names_hardware() const { return !cores.empty() || !devices.empty(); }
};

struct Decision {
  enum class Kind { kStart, kResume, kPreempt, kMove, kWait, kAnnounce, kHurry };

  Kind kind = Kind::kWait;
  size_t request = 0;
  std::vector<std::string> nodes;  // for kStart; for kMove, the one to go to
  std::string reason;              // a clause: "it needs 4 nodes with 2 free slots, and finds 3"
  std::vector<Fact> evidence;
  // kWait: its estimated start. kAnnounce: when it will be preempted, if at all. kPreempt and kHurry: when it
  // must be gone.
  std::optional<Time> time;
  // With kWait.
  std::vector<std::string> further_reasons;
  Priority priority;
  bool ages = false;
  bool is_over_a_limit = false;
};

struct Situation {
  const PlacementSettings& settings;
  std::span<const Host> hosts;
  std::span<const JobRequest> requests;  // in order of arrival
  const Accounts& accounts;
  Time now;
  bool explains = true;  // otherwise a job that plainly must wait may get no kWait, unless it begins to age

  [[nodiscard]] const Queue* queue_of(const JobRequest& request) const {
    return settings.find_queue(request.queue);
  }
};

// Each request that is queued or preempted gets a kStart, a kResume or a kWait, and the waits come in the
// order of the queue.
std::vector<Decision> schedule(const Situation& situation);

// Where a running job can go now: to `wanted`, or else to the best other node. The error says what rules it
// out.
Result<std::string> choose_destination(const Situation& situation, size_t request,
                                       const std::optional<std::string>& wanted);

// Likewise for a job on several nodes. Unless some are wanted, it leaves as many of its own as it can.
Result<std::vector<std::string>> choose_destinations(const Situation& situation, size_t request,
                                                     const std::vector<std::string>& wanted);

// Keeps those of a reservation's nodes that are in service, and adds the ones that are soonest free until it
// has `count`.
Result<std::vector<std::string>> choose_reserved_nodes(const Situation& situation,
                                                       const Reservation& reservation, int64_t count);

// Gangs that share no CPUs on any node run together, and such parties take turns.
struct Timetable {
  int parties = 0;
  std::map<JobId, std::vector<int>> turns;  // for each running gang, its parties, counted from 1
};
Timetable draw_timetable(std::span<const Host> hosts, std::span<const JobRequest> requests);

}  // namespace bridle
