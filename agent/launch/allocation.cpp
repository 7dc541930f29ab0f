#include "agent/launch/allocation.h"

#include "agent/core/processes.h"
#include "agent/launch/devices.h"
#include "agent/launch/process_tree.h"
#include "agent/launch/side_cgroups.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "enforce/cgroup/write_limits.h"

namespace bridle::agent {
namespace {

Status restrict(const AllocationOrder& order, const cgroup::Group& group) {
  TRY(cgroup::write_limits(group, order.limits, Limits{.slots = Cpus::whole(1)}));
  TRY(install_device_filter(group, order.denied_devices));
  if (order.callers_programs) {
    return add_cgroup_programs(group.fd(), *order.callers_programs);
  }
  return order.needs_callers_programs ? fail(
                                            "its caller's cgroup had a device filter that the job must keep, "
                                            "and went away while the agent was down; "
                                            "start the job again")
                                      : Status();
}

Status take_in_leader(const AllocationOrder& order, const cgroup::Group& group) {
  const bool keep_affinity = order.limits.cores.empty();
  if (order.way == WayIn::kAdopt) {
    TRY(move_tree({*order.leader, order.origin, order.caller, order.denied_devices, keep_affinity}, group));
  } else if (!has_exited(order.leader_pidfd)) {
    TRY(move_into_job(order.leader->pid, group, keep_affinity));
    TRY(check_holds_none(order.leader->pid, order.denied_devices));
  }
  return has_exited(order.leader_pidfd) ? fail_with_code(ESRCH, "the process ended before its job began")
                                        : Status();
}

Status prepare(const Launcher& launcher, Sampler& sampler, const AllocationOrder& order, Prepared& prepared) {
  prepared.group = TRY(cgroup::Group::make_job(launcher.core.layout, order.position, order.parent != nullptr)
                           .map_error(as_nodes_error));
  const cgroup::Group& group = *prepared.group;
  TRY(restrict(order, group));
  TRY(start_sampling(sampler, group, order.parent.get(), order.leader_pidfd, order.is_scheduled_elsewhere));
  if (order.leader) {
    prepared.leader = *order.leader;
    return take_in_leader(order, group);
  }
  return order.launches_later ? Status() : start_helper(launcher, sampler, order.isolated, prepared);
}

}  // namespace

Prepared allocate(const Launcher& launcher, Sampler& sampler, const AllocationOrder& order) {
  Prepared prepared;
  prepared.status = prepare(launcher, sampler, order, prepared);
  return prepared;
}

Status start_helper(const Launcher& launcher, Sampler& sampler, bool isolated, Prepared& prepared) {
  const cgroup::Group& group = *prepared.group;
  const Fd leaf = TRY(open_file(std::string(cgroup::kLeaf), O_RDONLY | O_DIRECTORY, 0, group.fd()));
  prepared.helper = TRY(launcher.helper.start_in_job(leaf.get(), isolated));
  prepared.leader = TRY(facts_of(prepared.helper->pid)).ref;
  return isolated ? Status() : sampler.mark_leader(group.id(), prepared.helper->pidfd.get());
}

Status start_sampling(Sampler& sampler, const cgroup::Group& group, const cgroup::Group* parent, int leader,
                      bool is_scheduled_elsewhere) {
  const bool has_memory = group.has(cgroup::Controller::kMemory);
  TRY(sampler.watch({.group = group.id(),
                     .parent = parent != nullptr ? std::optional(parent->id()) : std::nullopt,
                     .directory = group.layout().directory(group.position()),
                     .memory_directory = has_memory
                                             ? std::optional(group.directory(cgroup::Controller::kMemory))
                                             : std::nullopt,
                     .is_scheduled_elsewhere = is_scheduled_elsewhere}));
  return leader >= 0 ? sampler.mark_leader(group.id(), leader) : Status();
}

Status dismantle(const Core& core, Sampler& sampler, const cgroup::Position& position,
                 const std::shared_ptr<const cgroup::Group>& group) {
  rmdir(core.layout.directory(operation_position(position)).c_str());
  stop_follower(core, position);
  stop_gateway(core, position);
  TRY(cgroup::remove(core.layout, position));
  if (group) {
    sampler.forget(group->id());
  }
  return {};
}

}  // namespace bridle::agent
