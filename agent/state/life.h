#pragma once

#include "agent/state/phase.h"
#include "agent/state/process.h"
#include "common/base/job_files.h"
#include "common/base/job_record.h"
#include "enforce/cgroup/layout.h"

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
  std::vector<std::string> environment;  // what the options add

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

  static void fields(auto& self, auto&& field) {
    field("leader", self.leader);
    field("started_usec", self.started);
    field("leader_gone_usec", self.leader_gone);
    field("end_reason", self.end_reason);
    field("kill_at_usec", self.kill_at);
    field("terminated", self.terminated);
    field("noted_refused_fork", self.noted_refused_fork);
    field("noted_stuck", self.noted_stuck);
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
  }
};

// The rest of what a spawn needs. It is large, so it is not kept in memory.
struct Launch {
  std::vector<std::string> environment;
  Surroundings surroundings;

  static void fields(auto& self, auto&& field) {
    field("environment", self.environment);
    field("surroundings", self.surroundings);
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

std::string encode(const Life& life);
std::string encode(const Launch& launch);
std::string encode(const HomeRecord& home);
Result<Life> decode_life(std::string_view bytes);
Result<Launch> decode_launch(std::string_view bytes);
Result<HomeRecord> decode_home(std::string_view bytes);

}  // namespace bridle
