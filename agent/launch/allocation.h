// Makes and removes a job's cgroups, with their limits and its first process. All of this is slow, and for a
// worker.
#pragma once

#include "agent/launch/launcher.h"
#include "bpf/sampler.h"

namespace bridle::agent {

// A copy of what the worker needs of the job.
struct AllocationOrder {
  cgroup::Position position;
  std::shared_ptr<const cgroup::Group> parent;
  WayIn way = WayIn::kAttach;
  cgroup::Position origin;
  uid_t caller = 0;
  Limits limits;
  std::vector<std::string> denied_devices;
  std::optional<ProcessRef> leader;
  int leader_pidfd = -1;
  bool isolated = false;
  bool launches_later = false;
  std::shared_ptr<const CgroupPrograms> callers_programs;
  bool needs_callers_programs = false;
  bool is_scheduled_elsewhere = false;
};

// As far as it got.
struct Prepared {
  std::shared_ptr<const cgroup::Group> group;
  std::optional<HelperProcess> helper;
  ProcessRef leader;
  Status status;
};

Prepared allocate(const Launcher& launcher, Sampler& sampler, const AllocationOrder& order);

// For an allocation that was left without a process.
Status start_helper(const Launcher& launcher, Sampler& sampler, bool isolated, Prepared& prepared);

// Tells the sampler of a job. The job's leader may be closed.
Status start_sampling(Sampler& sampler, const cgroup::Group& group, const cgroup::Group* parent, int leader,
                      bool is_scheduled_elsewhere = false);

// Removes a job's cgroups and what the sampler holds of it.
Status dismantle(const Core& core, Sampler& sampler, const cgroup::Position& position,
                 const std::shared_ptr<const cgroup::Group>& group);

}  // namespace bridle::agent
