#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/model/array.h"
#include "common/model/event.h"
#include "common/model/history.h"
#include "common/model/limits.h"
#include "common/model/queueing.h"
#include "common/model/sharing.h"
#include "common/model/usage.h"
#include "common/util/words.h"

namespace bridle {

enum class JobState { kQueued, kRunning, kSuspended, kEnded, kCheckpointed, kHeld };
BRIDLE_WORDS(JobState, "queued", "running", "suspended", "ended", "checkpointed", "held");

enum class EndReason {
  kExited,
  kSignaled,
  kCpuTime,
  kWallTime,
  kMemory,
  kCancelled,
  kMemoryPressure,
  kPreempted,
  kDrained,
  kNodeFailure,
  kLaunchFailed,
  kCpuOffender,
  kIdle,
};
BRIDLE_WORDS(EndReason, "exited", "signaled", "cpu-time", "wall-time", "memory", "cancelled",
             "memory-pressure", "preempted", "drained", "node-failure", "launch-failed", "cpu-offender",
             "idle");

// One run of a job, from a start or a restore until it stopped.
struct AttemptRecord {
  Time started_at;
  std::optional<Time> ended_at;  // absent while it runs, and if its node went down at an unknown time
  std::vector<std::string> nodes;
  std::optional<std::string> outcome;  // a reason for an end, or "checkpointed"
  BRIDLE_FIELDS(started_at, ended_at, nodes, outcome);
};

// What a job has used on one of its nodes.
struct NodeUsage {
  std::string node;
  std::optional<Duration> wall;
  std::optional<Duration> cpu;
  std::optional<Duration> cpu_wait;
  std::optional<Bytes> peak_memory;
  std::optional<double> gpu_utilization;
  BRIDLE_FIELDS(node, wall, cpu, cpu_wait, peak_memory, gpu_utilization);
};

// One node's share of a command that `exec` or `launch` ran in a job, once it has ended.
struct StepRecord {
  std::string id;  // the same on each node
  std::string node;
  std::string command;  // cut short if it is long
  std::optional<Time> started_at;
  std::optional<Time> ended_at;
  int exit_status = 0;  // as a shell gives it
  std::optional<Duration> cpu;
  std::optional<Bytes> peak_memory;

  std::optional<EndReason> reason;  // only if it was one of its own limits

  BRIDLE_FIELDS(id, node, command, started_at, ended_at, exit_status, cpu, peak_memory, reason);
};

// What was asked for, and by whom. Only its owner and operators change it.
struct JobSpec {
  JobId id;
  std::optional<JobId> parent;  // the job that it runs inside
  std::optional<std::string> name;
  std::string user;
  uid_t uid = 0;
  std::vector<std::string> command;
  std::optional<std::string> directory;
  std::optional<std::string> output;
  std::optional<std::string> error;  // if that has a file of its own
  Limits limits;
  Sharing sharing;
  Time submitted_at;
  std::optional<JobId> part_of;       // the cluster's job, of which this is one node's allocation
  std::optional<int64_t> node_count;  // that a cluster's job asked for
  std::vector<std::string> labels;    // NAME=VALUE, for whoever submitted it. No daemon reads them

  // What its owner knows it by, and can give to a command on any node.
  [[nodiscard]] const JobId& public_id() const { return part_of ? *part_of : id; }
};

// What has become of it.
struct JobStatus {
  JobState state = JobState::kQueued;
  std::vector<std::string> nodes;
  std::optional<Queueing> queueing;  // of a cluster's job
  std::optional<ArrayStatus> array;
  CoreList cores;  // that its node has chosen for it
  std::vector<SuspendReason> suspended_by;
  // Its owner's and an operator's suspensions, which a vacate or a requeue does not lift.
  std::vector<SuspendReason> lasting_suspensions;
  std::vector<int> parties;  // those that a gang runs in, counted from 1
  int party_count = 0;
  std::optional<Stop> announced_stop;  // a preemption or a drain that is coming
  int64_t restarts = 0;
  std::optional<Cpus> throttled_cpus;  // by a policy, beside its own limits
  std::optional<EndReason> reason;
  std::optional<pid_t> pid;  // of the first process
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::optional<Time> started_at;
  std::optional<Time> ended_at;
  std::optional<Image> image;
  std::optional<Transfer> transfer;  // only from `show`
  bool comes_back = false;           // it is checkpointed, and Bridle itself will restore it
  std::vector<Event> events;

  [[nodiscard]] bool has_succeeded() const { return reason == EndReason::kExited && exit_code == 0; }

  // Whether nothing more happens to it unless someone asks.
  [[nodiscard]] bool is_at_rest() const {
    return state == JobState::kEnded || (state == JobState::kCheckpointed && !comes_back);
  }
};

// What it has used, over all its attempts.
struct JobAccounting {
  std::optional<std::string> sampler;  // "bpf" or "proc"
  Usage usage;
  Uncharged uncharged;
  Uncharged started_over;  // beside that: the runs of a cluster's job that its nodes know nothing of
  std::vector<ProcessUsage> live_processes;  // only from `show`
  std::vector<UsagePoint> history;           // not in lists
  std::vector<StepRecord> steps;             // the latest
  std::optional<Duration> restored_cpu;      // the CPU time in the image that it last went on from
  std::vector<AttemptRecord> attempts;       // see attempts.h
  std::vector<NodeUsage> node_usage;         // of the latest attempt, if that had several nodes

  // The part of its usage that does not count against its limits.
  [[nodiscard]] Uncharged forgiven() const {
    return {uncharged.cpu + started_over.cpu, uncharged.wall + started_over.wall};
  }
};

struct JobRecord : JobSpec, JobStatus, JobAccounting {
  // The reader is neither the owner nor an operator, so whatever could show the job's work is left out.
  bool redacted = false;
  BRIDLE_FIELDS(id, parent, name, user, uid, command, directory, output, redacted, nodes, limits, state,
                reason, pid, exit_code, signal, submitted_at, started_at, ended_at, sampler, usage,
                live_processes, events, sharing, suspended_by, parties, party_count, announced_stop, restarts,
                throttled_cpus, history, image, transfer, comes_back, uncharged, part_of, queueing,
                node_count, lasting_suspensions, array, cores, steps, error, labels, restored_cpu, attempts,
                node_usage, started_over);
};

}  // namespace bridle
