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
BRIDLE_WORDS(WayIn, "attach", "spawn", "adopt");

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
  bool runs_command =
      true;  // otherwise it is an allocation with no process of its own, for the steps of `exec`
  std::optional<StreamAddress> stream;  // bridle-step runs its command, for the `bridle` that is there
  bool has_share = false;               // someone has said how many CPUs it is to use
  bool is_login = false;  // a step that pam_bridle has made. It lasts until its last process has gone

  BRIDLE_FIELDS(way, boot_id, owner, cgroups, namespaces, confined, foreground, paths, environment, relay,
                relayed, guest, device_cgroup, identity, private_namespaces, session_groups,
                has_device_filter, runs_command, stream, has_share, is_login);
};

// A descriptor of another process, and the file that it was.
struct PipeRef {
  int number = -1;
  uint64_t device = 0;
  uint64_t inode = 0;
  BRIDLE_FIELDS(number, device, inode);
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
  bool for_steps = false;  // instead of the process
  BRIDLE_FIELDS(channel, process, signal, pipe, lead, memory_percent, fired, for_steps);
};

// From when it is decided until the job has yielded.
struct Preemption {
  Time time;
  JobId for_job;
  std::string message;
  std::vector<Fact> evidence;
  BRIDLE_FIELDS(time, for_job, message, evidence);
};

// A run of bridle-checkpoint.
struct OperationRef {
  std::string work_directory;
  ProcessRef process;
  BRIDLE_FIELDS(work_directory, process);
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
  std::optional<OperationRef> operation;
  bool needs_epilog = false;
  bool may_have_begun = false;    // on disk before a job that has waited is started
  Duration suspended_by_owner{};  // like `suspended`
  std::optional<Instant> suspended_by_owner_since;
  std::optional<GpuUsage> gpu;
  std::optional<int64_t> gpu_millijoules;  // the sum of its GPUs' counters at the last sample
  std::optional<Duration> cpu_wait;
  int64_t tracked_generation = 0;  // the kernel marks the pages that have changed since that image
  // Of a virtual node.
  std::optional<Verdict> wished_save;  // until the whole job has been saved, or cannot be
  std::optional<JointProgress> joint;  // until the controller has decided it
  bool joint_serves_wish = false;
  bool joint_is_tracked = false;
  bool is_harmed = false;  // by CRIU's death; it stays frozen until the controller ends the attempt
  BRIDLE_FIELDS(leader, started, leader_gone, end_reason, kill_at, terminated, noted_refused_fork,
                noted_stuck, suspended, suspended_since, preemption, requeue, registrations, init,
                wait_status, saves, operation, needs_epilog, may_have_begun, suspended_by_owner,
                suspended_by_owner_since, gpu, gpu_millijoules, tracked_generation, wished_save, joint,
                joint_serves_wish, joint_is_tracked, cpu_wait, is_harmed);
};

struct RuntimeState {
  Phase phase = Phase::kQueued;
  Origin origin;
  std::string parent_cgroup;  // empty for a nested job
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
  std::optional<DesiredState> desired;            // of a part of a cluster's job
  int64_t observed_generation = 0;                // the generation of the latest that it has met
  BRIDLE_FIELDS(phase, origin, parent_cgroup, position, was_queued, inherited, imposed, limits_in_flux,
                sampling_has_gap, attempt, restores_by_force, earlier_runs, vacated, saved_registrations,
                displaced, desired, observed_generation);
};

// The rest of what a spawn needs. It is large, so it is not kept in memory.
struct Launch {
  std::vector<std::string> environment;
  Surroundings surroundings;
  std::optional<std::string> script;
  BRIDLE_FIELDS(environment, surroundings, script);
};

// A cgroup that the agent has made to hold jobs.
struct ParentCgroupRecord {
  std::string name;
  std::string boot_id;
  cgroup::Position position;
  // Under systemd: the slice that it serves, and the process that holds its scope open.
  std::optional<std::string> slice;
  std::optional<ProcessRef> keeper;
  std::optional<uid_t> user;  // it has all the jobs of that user, and holds them to their totals

  BRIDLE_FIELDS(name, boot_id, position, slice, keeper, user);
};

// A GPU's device node as it was before the agent closed it.
struct ClosedGpu {
  std::string path;
  std::string boot_id;
  int64_t since_ticks = 0;  // from the boot, as a process's start is counted
  uid_t uid = 0;
  gid_t gid = 0;
  mode_t mode = 0;

  BRIDLE_FIELDS(path, boot_id, since_ticks, uid, gid, mode);
};

struct BilledJob {
  JobId id;
  Usage used;

  BRIDLE_FIELDS(id, used);
};

// What the node's own jobs have used, until the controller has charged it.
struct LocalAccounts {
  std::optional<Bill> sent;
  std::vector<LocalUse> open;
  std::vector<BilledJob> jobs;  // how far each is in those, or was in earlier ones

  BRIDLE_FIELDS(sent, open, jobs);
};

struct Drain {
  std::optional<Time> time;  // when running jobs must yield; without it, only new starts stop
  std::string by;
  std::optional<std::string> kept_bank;
  BRIDLE_FIELDS(time, by, kept_bank);
};

}  // namespace bridle
