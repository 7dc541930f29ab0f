#pragma once

#include "agent/state/phase.h"
#include "agent/state/process.h"
#include "common/proto/cluster_messages.h"
#include "common/proto/messages.h"
#include "enforce/cgroup/layout.h"
#include "enforce/policy/access.h"
#include "enforce/policy/verdict.h"

// What the agent stores beside a job's record, so that another agent can carry on with the job.
namespace bridle {

enum class WayIn { kAttach, kSpawn, kAdopt };
constexpr auto words_of(WayIn /*tag*/) {
  return std::to_array<std::string_view>({"attach", "spawn", "adopt"});
}

// Where a job came from. It does not change.
struct Origin {
  WayIn way = WayIn::kAttach;
  std::string boot_id;
  Credentials owner;
  cgroup::Position cgroups;              // of the caller, or of the adopted process
  std::vector<NamespaceRef> namespaces;  // the caller's
  // The agent may not act as a caller that is confined, since it would not be confined likewise.
  bool confined = false;
  std::optional<ProcessRef> foreground;  // the `bridle run` that waits for the job
  JobPaths paths;
  std::vector<std::string> environment;      // what the options add
  std::optional<ProcessRef> relay;           // the `bridle run` that passes on the streams of a spawn
  std::vector<int> relayed;                  // its pipes
  bool guest = false;                        // in another manager's job, and so it ends with its `bridle run`
  std::optional<std::string> device_cgroup;  // that manager's, on cgroup v1
  Identity identity;                         // of the owner
  bool private_namespaces = false;           // they are not the host's
  bool has_device_filter = false;            // in its caller's cgroup, and not above its own
  std::vector<gid_t> session_groups;         // those of the owner's that the user database did not give

  static void fields(auto& self, auto&& field) {
    field("way", self.way);
    field("boot_id", self.boot_id);
    field("owner", self.owner);
    field("cgroups", self.cgroups);
    field("namespaces", self.namespaces);
    field("confined", self.confined);
    field("foreground", self.foreground);
    field("paths", self.paths);
    field("environment", self.environment);
    field("relay", self.relay);
    field("relayed", self.relayed);
    field("guest", self.guest);
    field("device_cgroup", self.device_cgroup);
    field("identity", self.identity);
    field("private_namespaces", self.private_namespaces);
    field("session_groups", self.session_groups);
    field("has_device_filter", self.has_device_filter);
  }
};

// A descriptor of another process, and the file that it was.
struct PipeRef {
  int number = -1;
  uint64_t device = 0;
  uint64_t inode = 0;

  static void fields(auto& self, auto&& field) {
    field("number", self.number);
    field("device", self.device);
    field("inode", self.inode);
  }
};

// A warning that has been asked for.
struct Registration {
  Channel channel = Channel::kOption;
  ProcessRef process;
  int signal = 0;
  std::optional<PipeRef> pipe;  // instead of the signal
  std::optional<Duration> lead;
  std::optional<int64_t> memory_percent;
  bool fired = false;

  static void fields(auto& self, auto&& field) {
    field("channel", self.channel);
    field("process", self.process);
    field("signal", self.signal);
    field("pipe", self.pipe);
    field("lead_usec", self.lead);
    field("memory_percent", self.memory_percent);
    field("fired", self.fired);
  }
};

// From when it is decided until the job has made way.
struct Preemption {
  Time time;
  JobId for_job;
  std::string message;
  std::vector<Fact> evidence;

  static void fields(auto& self, auto&& field) {
    field("time_usec", self.time);
    field("for_job", self.for_job);
    field("message", self.message);
    field("evidence", self.evidence);
  }
};

// A run of bridle-checkpoint.
struct ErrandRef {
  std::string desk;
  ProcessRef process;

  static void fields(auto& self, auto&& field) {
    field("desk", self.desk);
    field("process", self.process);
  }
};

// One run of the job's command.
struct Attempt {
  std::optional<ProcessRef> leader;
  std::optional<Instant> started;
  std::optional<Instant> leader_gone;
  std::optional<EndReason> end_reason;  // present if it is not ending by itself
  std::optional<Instant> kill_at;
  bool terminated = false;  // SIGTERM has been sent
  bool noted_refused_fork = false;
  bool noted_stuck = false;
  Duration suspended{};  // before `suspended_since`
  std::optional<Instant> suspended_since;
  std::optional<Preemption> preemption;
  bool requeue = false;  // once it has ended
  std::vector<Registration> registrations;
  std::optional<ProcessRef> init;  // of its own PID namespace
  std::optional<int> wait_status;  // of a leader that the init reaps
  std::vector<Verdict> saves;      // the first is under way
  std::optional<ErrandRef> errand;
  bool needs_epilog = false;
  bool may_have_begun = false;  // on disk before a job that has waited is started

  static void fields(auto& self, auto&& field) {
    field("leader", self.leader);
    field("started_usec", self.started);
    field("leader_gone_usec", self.leader_gone);
    field("end_reason", self.end_reason);
    field("kill_at_usec", self.kill_at);
    field("terminated", self.terminated);
    field("noted_refused_fork", self.noted_refused_fork);
    field("noted_stuck", self.noted_stuck);
    field("suspended_usec", self.suspended);
    field("suspended_since_usec", self.suspended_since);
    field("preemption", self.preemption);
    field("requeue", self.requeue);
    field("registrations", self.registrations);
    field("init", self.init);
    field("wait_status", self.wait_status);
    field("saves", self.saves);
    field("errand", self.errand);
    field("needs_epilog", self.needs_epilog);
    field("may_have_begun", self.may_have_begun);
  }
};

struct Life {
  Phase phase = Phase::kQueued;
  Origin origin;
  std::string home;  // empty for a nested job
  cgroup::Position position;
  // Its caller has its id already, so a start that fails must leave a record.
  bool was_queued = false;
  Limits inherited;
  Limits imposed;               // by an operator
  bool limits_in_flux = false;  // the kernel's may differ from the record's
  bool sampling_has_gap = false;
  Attempt attempt;
  bool restores_by_force = false;  // the next time
  std::optional<Usage> earlier_runs;
  std::optional<Verdict> vacated;                 // from when its processes may go until it runs again
  std::vector<Registration> saved_registrations;  // in its image, by the job's own pids
  bool displaced = false;                         // it waits for room even on a node that may be overfilled
  std::optional<Terms> terms;                     // of a part of a cluster's job
  int64_t obeyed = 0;                             // the serial of the latest that it has met

  static void fields(auto& self, auto&& field) {
    field("phase", self.phase);
    field("origin", self.origin);
    field("home", self.home);
    field("position", self.position);
    field("was_queued", self.was_queued);
    field("inherited", self.inherited);
    field("imposed", self.imposed);
    field("limits_in_flux", self.limits_in_flux);
    field("sampling_has_gap", self.sampling_has_gap);
    field("attempt", self.attempt);
    field("restores_by_force", self.restores_by_force);
    field("earlier_runs", self.earlier_runs);
    field("vacated", self.vacated);
    field("saved_registrations", self.saved_registrations);
    field("displaced", self.displaced);
    field("terms", self.terms);
    field("obeyed", self.obeyed);
  }
};

// The rest of what a spawn needs. It is large, so it is not kept in memory.
struct Launch {
  std::vector<std::string> environment;
  Surroundings surroundings;
  std::optional<std::string> script;

  static void fields(auto& self, auto&& field) {
    field("environment", self.environment);
    field("surroundings", self.surroundings);
    field("script", self.script);
  }
};

// A cgroup that the agent has made to hold jobs.
struct HomeRecord {
  std::string name;
  std::string boot_id;
  cgroup::Position position;
  // Under systemd: the slice that it serves, and the process that holds its scope open.
  std::optional<std::string> slice;
  std::optional<ProcessRef> keeper;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("boot_id", self.boot_id);
    field("position", self.position);
    field("slice", self.slice);
    field("keeper", self.keeper);
  }
};

struct Drain {
  std::optional<Time> time;  // when running jobs must make way; without it, only new starts stop
  std::string by;
  std::optional<std::string> kept_bank;

  static void fields(auto& self, auto&& field) {
    field("time_usec", self.time);
    field("by", self.by);
    field("kept_bank", self.kept_bank);
  }
};

std::string encode(const Drain& drain);
std::string encode(const Life& life);
std::string encode(const Launch& launch);
std::string encode(const HomeRecord& home);
Result<Drain> decode_drain(std::string_view bytes);
Result<Life> decode_life(std::string_view bytes);
Result<Launch> decode_launch(std::string_view bytes);
Result<HomeRecord> decode_home(std::string_view bytes);

}  // namespace bridle
