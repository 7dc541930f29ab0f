#include "controller/rounds/hosts.h"

#include "controller/rounds/members.h"

namespace bridle::controller {
namespace {

// A node's own jobs may take more than it has.
Resources at_least_none(const Resources& left) {
  return {std::max(left.slots, Cpus{0}), std::max(left.memory, Bytes{0}), std::max<int64_t>(left.gpus, 0)};
}

Host host_of(const std::string& name, const Offer& offer) {
  Resources left{offer.cpus - offer.local_cpus, offer.memory - offer.local_memory,
                 offer.gpus - offer.local_gpus};
  Host host{.name = name,
            .offer = at_least_none(left),
            .size = {offer.cpus, offer.memory, offer.gpus},
            .features = offer.features,
            .cpu_features = offer.cpu_features,
            .draining = offer.draining,
            .kept_bank = offer.kept_bank,
            .cores = offer.cores,
            .devices = offer.devices,
            .pinned = offer.local_cores,
            .totals = offer.totals,
            .local_users = offer.local_users};
  for (const LocalLoad& load : offer.preemptible) {
    const Resources before = at_least_none(left);
    left = {left.slots + load.cpus, left.memory + load.memory, left.gpus + load.gpus};
    const Resources after = at_least_none(left);
    host.preemptible.emplace_back(
        load.job_class,
        Resources{after.slots - before.slots, after.memory - before.memory, after.gpus - before.gpus});
  }
  return host;
}

std::optional<std::string> what_ails(const Member& member) {
  if (const auto trouble = trouble_of(member)) {
    return fmt::format("{} ({})", member.is_up && !member.faults.empty() ? "unhealthy" : "down", *trouble);
  }
  return member.is_up && member.offer.has_owner ? std::optional("in use by its owner") : std::nullopt;
}

// What a node has, whatever runs on it.
auto make_of(const Offer& offer) {
  return std::tie(offer.runs_jobs, offer.cpus, offer.memory, offer.gpus, offer.features, offer.cpu_features,
                  offer.cores, offer.devices, offer.totals);
}

}  // namespace

void take_offer(Cluster& cluster, Member& member, const Offer& offer) {
  if (make_of(member.offer) != make_of(offer)) {
    cluster.empty = nullptr;
  }
  member.offer = offer;
  member.has_new_offer = true;
}

std::span<const Host> hosts_of(Cluster& cluster) {
  size_t count = 0;
  for (auto& [name, member] : cluster.members) {
    if (member.offer.runs_jobs) {
      Host& host = count < cluster.hosts.size() ? cluster.hosts[count] : cluster.hosts.emplace_back();
      if (std::exchange(member.has_new_offer, false) || host.name != name) {
        host = host_of(name, member.offer);
      }
      host.up = member.takes_jobs();
      host.trouble = what_ails(member);
      ++count;
    }
  }
  cluster.hosts.resize(count);
  return cluster.hosts;
}

const EmptyCluster& empty_cluster(Cluster& cluster) {
  if (!cluster.empty) {
    const std::span<const Host> hosts = hosts_of(cluster);
    cluster.empty =
        std::make_unique<EmptyCluster>(cluster.settings.placement, std::vector(hosts.begin(), hosts.end()));
  }
  return *cluster.empty;
}

}  // namespace bridle::controller
