#include "controller/schedule/site_map.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "controller/schedule/gates.h"

namespace bridle::placing {

HostNames::HostNames(std::span<const Host> hosts) {
  indexes_.reserve(hosts.size());
  for (HostIndex host = 0; host < hosts.size(); ++host) {
    indexes_.emplace(hosts[host].name, host);
  }
}

std::optional<HostIndex> HostNames::find(std::string_view name) const {
  const auto found = indexes_.find(name);
  return found == indexes_.end() ? std::nullopt : std::optional(found->second);
}

HostList HostNames::find_all(const std::vector<std::string>& names) const {
  HostList found;
  for (const std::string& name : names) {
    if (const auto host = find(name)) {
      found.push_back(*host);
    }
  }
  return found;
}

SiteMap::SiteMap(const Situation& situation)
    : situation_(situation), hosts_(situation.hosts), names_(hosts_), addresses_(hosts_.size()) {
  add_zones(situation.settings);
  form_groups(situation);
}

void SiteMap::form_groups(const Situation& situation) {
  std::vector<std::vector<const Reservation*>> reserved(hosts_.size());
  for (const Reservation& reservation : situation.accounts.reservations) {
    for (const HostIndex host : names_.find_all(reservation.nodes)) {
      reserved[host].push_back(&reservation);
    }
  }
  // They are long lists, so they are compared only if some job may ask.
  const bool cpus_matter = std::ranges::any_of(situation.requests, [](const JobRequest& request) {
    return request.movable || !request.cpu_features.empty();
  });
  const bool hardware_matters = std::ranges::any_of(situation.requests, &JobRequest::names_hardware);
  // A node that some job names is like no other.
  std::vector<HostIndex> singled_out(hosts_.size());
  for (const JobRequest& request : situation.requests) {
    for (const auto* names : {&request.node_choice.among, &request.node_choice.barred}) {
      for (const HostIndex host : names_.find_all(*names)) {
        singled_out[host] = host + 1;
      }
    }
  }
  const Host any;
  const auto traits = [&](HostIndex index) {
    const Host& host = hosts_[index];
    const Host& hardware = hardware_matters ? host : any;
    const Address& at = addresses_[index];
    return std::tie(at.domain, at.region, at.overflow, host.size.slots, host.size.memory, host.size.gpus,
                    host.up, host.draining, host.kept_bank, reserved[index], host.features,
                    (cpus_matter ? host : any).cpu_features, hardware.cores, hardware.devices,
                    singled_out[index]);
  };
  const auto differ = [&](HostIndex left, HostIndex right) { return traits(left) < traits(right); };
  std::map<HostIndex, GroupIndex, decltype(differ)> known(differ);
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    const GroupIndex group = host > 0 && traits(host) == traits(host - 1)
                                 ? group_of_.back()
                                 : known.try_emplace(host, groups_.size()).first->second;
    if (group == groups_.size()) {
      groups_.push_back({addresses_[host], &hosts_[host], reserved[host]});
    }
    groups_[group].hosts.push_back(host);
    group_of_.push_back(group);
  }
}

HostList SiteMap::hosts_in(const Reach& reach) const {
  HostList hosts = reach.only;
  for (const GroupIndex group : reach.only.empty() ? reach.groups : std::vector<GroupIndex>()) {
    hosts.insert(hosts.end(), groups_[group].hosts.begin(), groups_[group].hosts.end());
  }
  return hosts;
}

int64_t SiteMap::size_of(const Reach& reach) const {
  int64_t size = std::ranges::count_if(
      reach.only, [&](HostIndex host) { return std::ranges::count(reach.groups, group_of_[host]) > 0; });
  for (const GroupIndex group : reach.groups) {
    size += reach.only.empty() ? std::ssize(groups_[group].hosts) : 0;
  }
  return size;
}

void SiteMap::add_zones(const PlacementSettings& settings) {
  const auto add = [this](const Zone& zone) {
    zones_.push_back(&zone);
    return static_cast<ZoneIndex>(zones_.size() - 1);
  };
  add(no_rules_);
  if (settings.domains.empty()) {
    std::ranges::fill(addresses_, Address{.domain = add(no_rules_)});
  }
  for (const Zone& domain : settings.domains) {
    const ZoneIndex index = add(domain);
    for (const HostIndex host : names_.find_all(domain.nodes)) {
      addresses_[host] = {.domain = index};
    }
    for (const HostIndex host : names_.find_all(domain.overflow)) {
      addresses_[host] = {.domain = index, .overflow = true};
    }
  }
  first_region_ = static_cast<ZoneIndex>(zones_.size());
  for (const Zone& region : settings.regions) {
    const ZoneIndex index = add(region);
    const auto named = std::ranges::find(settings.domains, region.domain, &Zone::name);
    const auto domain =
        static_cast<ZoneIndex>(1 + (named == settings.domains.end() ? 0 : named - settings.domains.begin()));
    for (const HostIndex host : names_.find_all(region.nodes)) {
      addresses_[host].domain = domain;
      addresses_[host].region = index;
    }
  }
}

std::string SiteMap::title(ZoneIndex index) const {
  if (zones_[index] == &no_rules_) {
    return "the cluster";
  }
  return (index < first_region_ ? "domain " : "region ") + zones_[index]->name;
}

Result<std::vector<Reach>> SiteMap::reach_of(const JobRequest& request) const {
  if (request.bound_for) {
    const auto host = names_.find(*request.bound_for);
    if (!host || addresses_[*host].domain == kNoZone) {
      return fail("node {} is {}", printable(*request.bound_for),
                  host ? "in no [[domain]]" : "not one that runs the cluster's jobs");
    }
    Reach reach = TRY(suitable_in(addresses_[*host].domain, host, request));
    return std::vector{std::move(reach)};
  }
  if (hosts_.empty()) {
    return fail("no node that runs jobs has joined the cluster");
  }
  std::vector<Reach> reaches;
  std::vector<std::string> refusals;
  for (ZoneIndex domain = 1; domain < first_region_; ++domain) {
    if (auto reach = suitable_in(domain, std::nullopt, request)) {
      reaches.push_back(*std::move(reach));
    } else {
      refusals.push_back(std::move(reach.error().message));
    }
  }
  if (reaches.empty()) {
    return fail("{}", fmt::join(refusals, "; "));
  }
  return reaches;
}

Result<Reach> SiteMap::suitable_in(ZoneIndex domain, std::optional<HostIndex> only,
                                   const JobRequest& request) const {
  if (const Queue* queue = situation_.queue_of(request);
      queue != nullptr && !queue->domain.empty() && queue->domain != zone(domain).name) {
    return fail("queue {} does not run in {}", queue->name, title(domain));
  }
  if (!admits(zone(domain).gate, request)) {
    return fail("{} {}", title(domain), closed_because(zone(domain).gate, request));
  }
  if (only && addresses_[*only].overflow) {
    return fail("node {} is kept for jobs wider than the rest of {} (overflow)", *request.bound_for,
                title(domain));
  }
  Sifting sifting;
  sifting.ordinary.reserve(groups_.size());
  for (GroupIndex index = 0; index < groups_.size(); ++index) {
    const Group& group = groups_[index];
    const bool overflow = group.address.overflow;
    if (group.address.domain != domain || (only && group_of_[*only] != index) ||
        (overflow && request.nodes == 1)) {
      continue;
    }
    const int64_t size = only ? 1 : std::ssize(group.hosts);
    if (const auto test = failed_test(group, request, sifting)) {
      sifting.failed.at(*test) += size;
    } else {
      (overflow ? sifting.overflow : sifting.ordinary).push_back(index);
      (overflow ? sifting.passed_overflow : sifting.passed) += size;
    }
  }
  if (sifting.passed < request.nodes) {
    sifting.ordinary.insert(sifting.ordinary.end(), sifting.overflow.begin(), sifting.overflow.end());
    sifting.passed += sifting.passed_overflow;
  }
  if (sifting.passed < request.nodes) {
    return fail("{}", too_few(domain, request, sifting));
  }
  return Reach{domain, std::move(sifting.ordinary), only ? HostList{*only} : HostList()};
}

std::optional<SiteMap::Test> SiteMap::failed_test(const Group& group, const JobRequest& request,
                                                  Sifting& sifting) const {
  const Resources& size = group.like->size;
  Resources& largest = sifting.largest;
  if (const auto& [among, barred, exclusive] = request.node_choice;
      std::ranges::count(barred, group.like->name) > 0 ||
      (!among.empty() && std::ranges::count(among, group.like->name) == 0)) {
    return kName;
  }
  if (group.address.region != kNoZone && !admits(zone(group.address.region).gate, request)) {
    if (std::ranges::count(sifting.closed, group.address.region) == 0) {
      sifting.closed.push_back(group.address.region);
    }
    return kRegionGate;
  }
  if (!request.features.empty() && !missing_from(group.like->features, request.features).empty()) {
    return kFeatures;
  }
  if (!std::ranges::includes(group.like->cores, request.cores)) {
    return kCores;
  }
  if (!missing_from(group.like->devices, request.devices).empty()) {
    return kDevices;
  }
  if (size.slots < request.demand.slots) {
    largest.slots = std::max(largest.slots, size.slots);
    return kSlots;
  }
  if (size.memory < request.demand.memory) {
    largest.memory = std::max(largest.memory, size.memory);
    return kMemory;
  }
  if (size.gpus < request.demand.gpus) {
    largest.gpus = std::max(largest.gpus, size.gpus);
    return kGpus;
  }
  if (!request.cpu_features.empty() &&
      !std::ranges::includes(group.like->cpu_features, request.cpu_features)) {
    sifting.with_other_cpu = sifting.with_other_cpu == nullptr ? group.like : sifting.with_other_cpu;
    return kCpuFeatures;
  }
  return std::nullopt;
}

// Blames the first test after which too few nodes are left.
std::string SiteMap::too_few(ZoneIndex domain, const JobRequest& request, const Sifting& sifting) const {
  const std::string place = request.bound_for ? "node " + *request.bound_for : title(domain);
  int64_t left = std::accumulate(sifting.failed.begin(), sifting.failed.end(), sifting.passed);
  if (left >= request.nodes) {
    for (int test = 0; test < kTestCount; ++test) {
      left -= sifting.failed.at(test);
      if (left < request.nodes) {
        return failure_of(static_cast<Test>(test), place, left, request, sifting);
      }
    }
  }
  return fmt::format("it needs {}, and {} has {}", counted(request.nodes, "node"), place, left);
}

std::string SiteMap::failure_of(Test test, const std::string& place, int64_t left, const JobRequest& request,
                                const Sifting& sifting) const {
  std::vector<std::string> gates;
  for (const ZoneIndex region : sifting.closed) {
    gates.push_back(fmt::format("{} {}", title(region), closed_because(zone(region).gate, request)));
  }
  const std::string closed = fmt::format("{}", fmt::join(gates, ", and "));
  const auto short_of = [&](const std::string& what, const std::string& most) {
    const std::string beside = gates.empty() ? "" : " that it may use, as " + closed;
    if (request.bound_for) {
      return fmt::format("it needs {}, and {} has {}", what, place, most.empty() ? "not" : most);
    }
    if (left == 0 && !most.empty()) {
      return fmt::format("it needs {} on a node, and {} is the most on any in {}{}", what, most, place,
                         beside);
    }
    return fmt::format("it needs {} with {}, and {} has {}{}", counted(request.nodes, "node"), what, place,
                       left, beside);
  };
  switch (test) {
    case kName:
      return fmt::format("it needs {}, and --node and --not-node leave it {} in {}",
                         counted(request.nodes, "node"), left, place);
    case kRegionGate:
      return left == 0 ? closed
                       : fmt::format("it needs {}, and is left {}, as {}", counted(request.nodes, "node"),
                                     left, closed);
    case kFeatures:
      return short_of(printable(fmt::format("the feature{} {}", request.features.size() == 1 ? "" : "s",
                                            fmt::join(request.features, ", "))),
                      "");
    case kCores:
      return short_of(
          fmt::format("the core{} {}", request.cores.size() == 1 ? "" : "s", format_cores(request.cores)),
          "");
    case kDevices:
      return short_of(printable(fmt::format("the managed device{} {}", request.devices.size() == 1 ? "" : "s",
                                            fmt::join(request.devices, ", "))),
                      "") +
             " (a GPU is asked for with --gpus, and other devices need no option)";
    case kSlots:
      return short_of(counted(request.demand.slots, "slot"), format_cpus(sifting.largest.slots));
    case kMemory:
      return short_of(format_size(request.demand.memory) + " of memory", format_size(sifting.largest.memory));
    case kGpus:
      return short_of(counted(request.demand.gpus, "GPU"), std::to_string(sifting.largest.gpus));
    default:
      break;
  }
  const Host& other = *sifting.with_other_cpu;
  return fmt::format("{}node {} lacks CPU features that its image needs: {}",
                     request.bound_for ? "" : "no suitable node has the right CPU; ",
                     request.bound_for.value_or(other.name),
                     fmt::join(missing_from(other.cpu_features, request.cpu_features), ", "));
}

}  // namespace bridle::placing
