// What has happened to a job, a user or a node, and why.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "common/model/job_id.h"
#include "common/util/fields.h"
#include "common/util/units.h"
#include "common/util/words.h"

namespace bridle {

// clang-format off
enum class EventKind {
  kAdd, kAdopt, kAnnounce, kCheckpoint, kCleanUp, kDrain, kEase, kEnd, kExpire, kFinish, kGrant, kHealthy,
  kHold, kKill, kLimit, kMigrate, kNotice, kPardon, kParty, kPermit, kPreempt, kPurge, kQueue, kReclaim,
  kRelease, kRequeue, kReserve, kRestore, kResume, kRevoke, kRm, kSet, kSignal, kStart, kStay, kSuspend,
  kThrottle, kUndrain, kUnhealthy, kUnthrottle, kVacate, kWarn
};
// clang-format on
BRIDLE_WORDS(EventKind, "add", "adopt", "announce", "checkpoint", "clean-up", "drain", "ease", "end",
             "expire", "finish", "grant", "healthy", "hold", "kill", "limit", "migrate", "notice", "pardon",
             "party", "permit", "preempt", "purge", "queue", "reclaim", "release", "requeue", "reserve",
             "restore", "resume", "revoke", "rm", "set", "signal", "start", "stay", "suspend", "throttle",
             "undrain", "unhealthy", "unthrottle", "vacate", "warn");

// What caused an event: an option, a policy, a request, or the reason for an end or a suspension.
// clang-format off
enum class Rule {
  kAdopt, kAfter, kBank, kCaller, kCancelled, kCheckpoint, kCheckpointEvery, kClock, kCluster, kCpuOffender,
  kCpuTime, kDrain, kDrained, kEscape, kExited, kGang, kGpus, kGrace, kHealth, kHooks, kHostOwner, kIdle, kIoRate,
  kLaunch, kLaunchFailed, kLeftovers, kLogin, kMail, kMem, kMemory, kMemoryPressure, kMigration, kNode,
  kNodeFailure,
  kOom, kOperator, kOwner, kParent, kPermit, kPids, kPreempted, kPreemption, kProtocol, kReboot, kRecords,
  kReport, kRequest, kReservation, kSampler, kShutdown, kSignaled, kSlurm, kStopAt, kStore, kStuck, kSwap,
  kTotals, kWallTime, kWhenFull
};
// clang-format on
BRIDLE_WORDS(Rule, "adopt", "after", "bank", "caller", "cancelled", "checkpoint", "checkpoint-every", "clock",
             "cluster", "cpu-offender", "cpu-time", "drain", "drained", "escape", "exited", "gang", "gpus",
             "grace", "health", "hooks", "host-owner", "idle", "io-rate", "launch", "launch-failed",
             "leftovers", "login", "mail", "mem", "memory", "memory-pressure", "migration", "node",
             "node-failure", "oom", "operator", "owner", "parent", "permit", "pids", "preempted",
             "preemption", "protocol", "reboot", "records", "report", "request", "reservation", "sampler",
             "shutdown", "signaled", "slurm", "stop-at", "store", "stuck", "swap", "totals", "wall-time",
             "when-full");

// One measurement or threshold behind an event. The name carries the unit: "limit_seconds".
struct Fact {
  std::string name;
  std::optional<double> number;
  std::optional<std::string> text;
  BRIDLE_FIELDS(name, number, text);
};

// A change or a verdict. The first "end" event of a job says why Bridle ended it; a job that ended by
// itself has none.
struct Event {
  Time time;
  Open<EventKind> action;
  Open<Rule> rule;
  std::string message;                // a clause about the job: "it reached its CPU-time limit of 5s"
  std::optional<std::string> advice;  // "to allow more, raise --cpu-time"
  std::vector<Fact> evidence;
  std::optional<std::string> lifts;  // "that lifts when the load has fallen"
  bool dry_run = false;              // it was only recorded
  BRIDLE_FIELDS(time, action, rule, message, advice, evidence, lifts, dry_run);
};

// The evidence of a notice that a checkpoint could not be made.
constexpr const char* kFailedSave = "failed_save";
inline bool is_failed_save(const Event& event) {
  return !event.evidence.empty() && event.evidence.front().name == kFailedSave;
}

// An event of a job, of a user, or with neither of the whole host.
struct LoggedEvent {
  std::optional<JobId> job;
  std::optional<uid_t> uid;
  std::optional<std::string> user;
  Event event;
  BRIDLE_FIELDS(job, uid, user, event);
};

struct Notice {
  LoggedEvent about;
  std::string host;
  std::optional<std::string> site_advice;
  int64_t skipped = 0;  // others like it that were not sent
};

}  // namespace bridle
