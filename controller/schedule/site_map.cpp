#include "controller/schedule/site_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "common/base/text.h"
#include "common/base/unit_text.h"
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

SiteMap::SiteMap(const PlacementSettings& settings, std::span<const Host> hosts)
    : hosts_(hosts), names_(hosts), addresses_(hosts.size()) {
  add_zones(settings);
  std::map<std::tuple<ZoneIndex, ZoneIndex, bool, std::vector<std::string>>, size_t> known;
  for (HostIndex host = 0; host < hosts.size(); ++host) {
    const Address& at = addresses_[host];
    const auto [group, is_new] =
        known.try_emplace({at.domain, at.region, at.overflow, hosts[host].features}, groups_.size());
    if (is_new) {
      groups_.push_back({.address = at, .least = hosts[host].size});
    }
    groups_[group->second].hosts.push_back(host);
    const Resources& size = sizes_.emplace_back(hosts[host].size);
    Resources& least = groups_[group->second].least;
    least = {std::min(least.slots, size.slots), std::min(least.memory, size.memory),
             std::min(least.gpus, size.gpus)};
  }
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

Result<std::vector<Reach>> SiteMap::reach_of(const Claim& claim) const {
  if (claim.bound_for) {
    const auto host = names_.find(*claim.bound_for);
    if (!host || addresses_[*host].domain == kNoZone) {
      return fail("node {} is {}", printable(*claim.bound_for),
                  host ? "in no [[domain]]" : "not one that runs the cluster's jobs");
    }
    const Group alone{addresses_[*host], {*host}, sizes_[*host]};
    HostList hosts = TRY(suitable_in(alone.address.domain, std::span(&alone, 1), claim));
    return std::vector<Reach>{{alone.address.domain, std::move(hosts)}};
  }
  if (hosts_.empty()) {
    return fail("no node that runs jobs has joined the cluster");
  }
  std::vector<Reach> reaches;
  std::vector<std::string> refusals;
  for (ZoneIndex domain = 1; domain < first_region_; ++domain) {
    if (auto hosts = suitable_in(domain, groups_, claim)) {
      reaches.push_back({domain, *std::move(hosts)});
    } else {
      refusals.push_back(std::move(hosts.error().message));
    }
  }
  if (reaches.empty()) {
    return fail("{}", fmt::join(refusals, "; "));
  }
  return reaches;
}

Result<HostList> SiteMap::suitable_in(ZoneIndex domain, std::span<const Group> groups,
                                      const Claim& claim) const {
  if (!admits(zone(domain).gate, claim)) {
    return fail("{} {}", title(domain), closed_because(zone(domain).gate, claim));
  }
  Sifting sifting;
  for (const Group& group : groups) {
    if (group.address.domain != domain) {
      continue;
    }
    if (!group.address.overflow || claim.nodes > 1) {
      sift(group, claim, sifting);
    } else if (claim.bound_for) {
      return fail("node {} is kept for jobs wider than the rest of {} (overflow)", *claim.bound_for,
                  title(domain));
    }
  }
  sift_by_cpu(claim, sifting.ordinary, sifting);
  if (std::ssize(sifting.ordinary) < claim.nodes) {
    sift_by_cpu(claim, sifting.overflow, sifting);
    sifting.ordinary.insert(sifting.ordinary.end(), sifting.overflow.begin(), sifting.overflow.end());
  }
  if (std::ssize(sifting.ordinary) < claim.nodes) {
    return fail("{}", too_few(domain, claim, sifting));
  }
  return std::move(sifting.ordinary);
}

void SiteMap::sift(const Group& group, const Claim& claim, Sifting& sifting) const {
  if (!admits(zone(group.address.region).gate, claim)) {
    sifting.failed[kRegionGate] += std::ssize(group.hosts);
    if (std::ranges::count(sifting.closed, group.address.region) == 0) {
      sifting.closed.push_back(group.address.region);
    }
    return;
  }
  if (!missing_from(hosts_[group.hosts.front()].features, claim.features).empty()) {
    sifting.failed[kFeatures] += std::ssize(group.hosts);
    return;
  }
  const Resources demand = claim.demand;
  Resources& largest = sifting.largest;
  HostList& passed = group.address.overflow ? sifting.overflow : sifting.ordinary;
  if (demand.slots <= group.least.slots && demand.memory <= group.least.memory &&
      demand.gpus <= group.least.gpus) {
    passed.insert(passed.end(), group.hosts.begin(), group.hosts.end());
    return;
  }
  for (const HostIndex host : group.hosts) {
    const Resources& size = sizes_[host];
    if (size.slots.milli < demand.slots.milli) {
      ++sifting.failed[kSlots];
      largest.slots = std::max(largest.slots, size.slots);
    } else if (size.memory.count < demand.memory.count) {
      ++sifting.failed[kMemory];
      largest.memory = std::max(largest.memory, size.memory);
    } else if (size.gpus < demand.gpus) {
      ++sifting.failed[kGpus];
      largest.gpus = std::max(largest.gpus, size.gpus);
    } else {
      passed.push_back(host);
    }
  }
}

void SiteMap::sift_by_cpu(const Claim& claim, HostList& hosts, Sifting& sifting) const {
  if (claim.cpu_features.empty()) {
    return;
  }
  HostList models;
  for (auto host = static_cast<HostIndex>(cpu_models_.size()); host < hosts_.size(); ++host) {
    const auto same = std::ranges::find_if(
        models, [&](HostIndex model) { return hosts_[model].cpu_features == hosts_[host].cpu_features; });
    cpu_models_.push_back(same == models.end() ? models.emplace_back(host) : *same);
  }
  std::map<HostIndex, bool> lacking;
  std::erase_if(hosts, [&](HostIndex host) {
    const auto verdict = lacking.try_emplace(cpu_models_[host]);
    if (verdict.second) {
      verdict.first->second = !std::ranges::includes(hosts_[host].cpu_features, claim.cpu_features);
    }
    if (verdict.first->second && sifting.failed[kCpuFeatures]++ == 0) {
      sifting.with_other_cpu = host;
    }
    return verdict.first->second;
  });
}

// Blames the first test after which too few nodes are left.
std::string SiteMap::too_few(ZoneIndex domain, const Claim& claim, const Sifting& sifting) const {
  const std::string place = claim.bound_for ? "node " + *claim.bound_for : title(domain);
  int64_t left = std::accumulate(sifting.failed.begin(), sifting.failed.end(), int64_t{0}) +
                 std::ssize(sifting.ordinary);
  if (left >= claim.nodes) {
    for (int test = 0; test < kTestCount; ++test) {
      left -= sifting.failed.at(test);
      if (left < claim.nodes) {
        return failure_of(static_cast<Test>(test), place, left, claim, sifting);
      }
    }
  }
  return fmt::format("it needs {}, and {} has {}", counted(claim.nodes, "node"), place, left);
}

std::string SiteMap::failure_of(Test test, const std::string& place, int64_t left, const Claim& claim,
                                const Sifting& sifting) const {
  std::vector<std::string> gates;
  for (const ZoneIndex region : sifting.closed) {
    gates.push_back(fmt::format("{} {}", title(region), closed_because(zone(region).gate, claim)));
  }
  const std::string closed = fmt::format("{}", fmt::join(gates, ", and "));
  const auto short_of = [&](const std::string& what, const std::string& most) {
    const std::string beside = gates.empty() ? "" : " that it may use, as " + closed;
    if (claim.bound_for) {
      return fmt::format("it needs {}, and {} has {}", what, place, most.empty() ? "not" : most);
    }
    if (left == 0 && !most.empty()) {
      return fmt::format("it needs {} on a node, and {} is the most on any in {}{}", what, most, place,
                         beside);
    }
    return fmt::format("it needs {} with {}, and {} has {}{}", counted(claim.nodes, "node"), what, place,
                       left, beside);
  };
  switch (test) {
    case kRegionGate:
      return left == 0 ? closed
                       : fmt::format("it needs {}, and is left {}, as {}", counted(claim.nodes, "node"), left,
                                     closed);
    case kFeatures:
      return short_of(printable(fmt::format("the feature{} {}", claim.features.size() == 1 ? "" : "s",
                                            fmt::join(claim.features, ", "))),
                      "");
    case kSlots:
      return short_of(counted(claim.demand.slots, "slot"), format_cpus(sifting.largest.slots));
    case kMemory:
      return short_of(format_size(claim.demand.memory) + " of memory", format_size(sifting.largest.memory));
    case kGpus:
      return short_of(counted(claim.demand.gpus, "GPU"), std::to_string(sifting.largest.gpus));
    default:
      break;
  }
  const Host& other = hosts_[sifting.with_other_cpu];
  return fmt::format("{}node {} lacks CPU features that its image needs: {}",
                     claim.bound_for ? "" : "no suitable node has the right CPU; ", other.name,
                     fmt::join(missing_from(other.cpu_features, claim.cpu_features), ", "));
}

}  // namespace bridle::placing
