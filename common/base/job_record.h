#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/limits.h"
#include "common/base/queueing.h"
#include "common/base/sharing.h"
#include "common/base/usage.h"
#include "common/base/words.h"

namespace bridle {

struct JobId {
  std::string text;

  auto operator<=>(const JobId&) const = default;
};

// The controller's ids begin with this, and a node's own do not.
constexpr std::string_view kClusterPrefix = "c";

enum class JobState { kQueued, kRunning, kSuspended, kEnded, kCheckpointed, kHeld };
constexpr auto words_of(JobState /*tag*/) {
  return std::to_array<std::string_view>({"queued", "running", "suspended", "ended", "checkpointed", "held"});
}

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
constexpr auto words_of(EndReason /*tag*/) {
  return std::to_array<std::string_view>({"exited", "signaled", "cpu-time", "wall-time", "memory",
                                          "cancelled", "memory-pressure", "preempted", "drained",
                                          "node-failure", "launch-failed", "cpu-offender", "idle"});
}

// One measurement or threshold behind an event. The name carries the unit: "limit_seconds".
struct Fact {
  std::string name;
  std::optional<double> number;
  std::optional<std::string> text;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("number", self.number);
    field("text", self.text);
  }
};

// A change or a verdict. The first "end" event of a job says why Bridle ended it; a job that ended by
// itself has none.
struct Event {
  Time time;
  std::string action;   // "queue", "start", "notice", "set", "signal", "end", "kill", "finish"…
  std::string rule;     // what caused it: an option's name ("cpu-time"), "request", "leftovers"…
  std::string message;  // a clause about the job: "it reached its CPU-time limit of 5s"
  std::optional<std::string> advice;  // "to allow more, raise --cpu-time"
  std::vector<Fact> evidence;
  std::optional<std::string> lifts;  // "that lifts when the load has fallen"
  bool dry_run = false;              // it was only recorded

  static void fields(auto& self, auto&& field) {
    field("time_usec", self.time);
    field("action", self.action);
    field("rule", self.rule);
    field("message", self.message);
    field("advice", self.advice);
    field("evidence", self.evidence);
    field("lifts", self.lifts);
    field("dry_run", self.dry_run);
  }
};

// An event of a job, of a user, or with neither of the whole host.
struct LoggedEvent {
  std::optional<JobId> job;
  std::optional<uid_t> uid;
  std::optional<std::string> user;
  Event event;

  static void fields(auto& self, auto&& field) {
    field("job", self.job);
    field("uid", self.uid);
    field("user", self.user);
    field("event", self.event);
  }
};

struct Notice {
  LoggedEvent about;
  std::string host;
  std::optional<std::string> site_advice;
  int64_t skipped = 0;  // others like it that were not sent
};

struct UsagePoint {
  Time time;
  Duration cpu{};  // so far
  std::optional<Bytes> memory;

  static void fields(auto& self, auto&& field) {
    field("time_usec", self.time);
    field("cpu_usec", self.cpu);
    field("memory_bytes", self.memory);
  }
};

struct JobRecord {
  JobId id;
  std::optional<JobId> parent;  // the job that it runs inside
  std::optional<std::string> name;
  std::string user;
  uid_t uid = 0;
  std::vector<std::string> command;
  std::optional<std::string> directory;
  std::optional<std::string> output;
  // The reader is neither the owner nor an operator, so whatever could show the job's work is left out.
  bool redacted = false;
  std::vector<std::string> nodes;
  Limits limits;
  Sharing sharing;

  JobState state = JobState::kQueued;
  std::vector<Hold> suspended_by;
  std::vector<int> parties;  // those that a gang runs in, counted from 1
  int party_count = 0;
  std::optional<Stop> announced_stop;  // a preemption or a drain that is coming
  int64_t restarts = 0;
  std::optional<Cpus> throttled_cpus;  // by a policy, beside its own limits
  std::optional<EndReason> reason;
  std::optional<pid_t> pid;  // of the first process
  std::optional<int> exit_code;
  std::optional<int> signal;
  Time submitted_at;
  std::optional<Time> started_at;
  std::optional<Time> ended_at;

  std::optional<std::string> sampler;  // "bpf" or "proc"
  Usage usage;
  std::vector<ProcessUsage> live_processes;  // only from `show`
  std::vector<UsagePoint> history;           // not in lists
  std::vector<Event> events;
  std::optional<Image> image;
  std::optional<Transfer> transfer;  // only from `show`
  bool comes_back = false;           // it is checkpointed, and Bridle itself will restore it
  Uncharged uncharged;
  std::optional<JobId> part_of;       // the cluster's job, of which this is one node's part
  std::optional<Queueing> queueing;   // of a cluster's job
  std::optional<int64_t> node_count;  // that a cluster's job asked for
  // Its owner's and an operator's suspensions, which a vacate or a requeue does not lift.
  std::vector<Hold> lasting_holds;

  static void fields(auto& self, auto&& field) {
    field("id", self.id);
    field("parent", self.parent);
    field("name", self.name);
    field("user", self.user);
    field("uid", self.uid);
    field("command", self.command);
    field("directory", self.directory);
    field("output", self.output);
    field("redacted", self.redacted);
    field("nodes", self.nodes);
    field("limits", self.limits);
    field("state", self.state);
    field("reason", self.reason);
    field("pid", self.pid);
    field("exit_code", self.exit_code);
    field("signal", self.signal);
    field("submitted_at_usec", self.submitted_at);
    field("started_at_usec", self.started_at);
    field("ended_at_usec", self.ended_at);
    field("sampler", self.sampler);
    field("usage", self.usage);
    field("live_processes", self.live_processes);
    field("events", self.events);
    field("sharing", self.sharing);
    field("suspended_by", self.suspended_by);
    field("parties", self.parties);
    field("party_count", self.party_count);
    field("announced_stop", self.announced_stop);
    field("restarts", self.restarts);
    field("throttled_millicpus", self.throttled_cpus);
    field("history", self.history);
    field("image", self.image);
    field("transfer", self.transfer);
    field("comes_back", self.comes_back);
    field("uncharged", self.uncharged);
    field("part_of", self.part_of);
    field("queueing", self.queueing);
    field("node_count", self.node_count);
    field("lasting_holds", self.lasting_holds);
  }
  [[nodiscard]] bool has_succeeded() const { return reason == EndReason::kExited && exit_code == 0; }
  // What its owner knows it by, and can give to a command on any node.
  [[nodiscard]] const JobId& public_id() const { return part_of ? *part_of : id; }
  // Whether nothing more happens to it unless someone asks.
  [[nodiscard]] bool is_at_rest() const {
    return state == JobState::kEnded || (state == JobState::kCheckpointed && !comes_back);
  }
};

}  // namespace bridle
