#include "controller/rounds/members.h"

#include <fmt/ranges.h>

#include "controller/schedule/job_request.h"

namespace bridle::controller {

std::optional<std::string> trouble_of(const Member& member) {
  if (member.protocol != kProtocol) {
    return fmt::format("it speaks protocol {}, and the controller {}; give both the same version of Bridle",
                       member.protocol, kProtocol);
  }
  if (!member.is_up) {
    return member.is_dead ? std::optional<std::string>("an operator has declared it dead") : std::nullopt;
  }
  if (!member.faults.empty()) {
    return fmt::format("{}", fmt::join(member.faults, "; and "));
  }
  return member.strays.empty()
             ? std::nullopt
             : std::optional<std::string>("it is ending jobs that were given up while it was away");
}

NodeRecord record_of(const Cluster& cluster, const std::string& name, const Member& member) {
  const Offer& offer = member.offer;
  NodeRecord node{.name = name,
                  .state = !member.is_up            ? NodeState::kDown
                           : !member.faults.empty() ? NodeState::kUnhealthy
                           : !member.strays.empty() ? NodeState::kDown
                           : !offer.runs_jobs       ? NodeState::kSubmitOnly
                           : offer.draining         ? NodeState::kDraining
                           : offer.has_owner        ? NodeState::kOwner
                                                    : NodeState::kUp,
                  .cpus = offer.runs_jobs ? offer.cpus : Cpus{0},
                  .memory = offer.memory,
                  .gpus = offer.gpus,
                  .features = offer.features,
                  .jobs = {member.jobs.begin(), member.jobs.end()},
                  .clock_offset = member.clock_offset};
  Cpus taken = offer.local_cpus;
  for (const JobId& id : member.jobs) {
    const JobRequest request = request_of(*cluster.jobs.at(id));
    taken = taken + (request.standing == Standing::kPreempted ? Cpus{0} : request.demand.slots);
    node.held_memory = node.held_memory + request.demand.memory;
    node.held_gpus += request.demand.gpus;
  }
  node.free_cpus = std::max(node.cpus - taken, Cpus{0});
  node.problem = trouble_of(member);
  if (member.clock_is_off && !node.problem) {
    node.problem = "its clock is further off than clock_offset in [nodes] allows";
  }
  return node;
}

}  // namespace bridle::controller
