// The tables that say where jobs may run.

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "common/config/cluster_values.h"
#include "common/util/text.h"
#include "controller/settings/controller_schema.h"

namespace bridle {
namespace {

constexpr auto kPlacement = &ControllerSettings::placement;

Result<JobManner> read_manner(const TomlValue& node) {
  constexpr auto kWords = std::to_array<std::string_view>({"batch", "interactive"});
  return static_cast<JobManner>(TRY(read_choice(node, kWords)));
}

Result<std::string> read_zone_name(const TomlValue& node) {
  const std::string text = TRY(read_text(node));
  return read_node_name(node).map_error([&](const Error& /*error*/) {
    return fail("{} is not a name; use 1 to 63 letters, digits, '-' and '_'", quote(text)).value();
  });
}

template <auto kZones>
std::vector<SchemaKey<ControllerSettings>> zone_keys(SchemaKey<ControllerSettings> its_own) {
  const auto of = [](auto... arguments) { return key<kPlacement, kZones>(arguments...); };
  const auto gate = [](auto... arguments) { return key<kPlacement, kZones, &Zone::gate>(arguments...); };
  const auto all = [](auto... arguments) { return key<kPlacement, kZones, &Zone::in_all>(arguments...); };
  const auto each = [](auto... arguments) { return key<kPlacement, kZones, &Zone::each_user>(arguments...); };
  const auto count = quantity(parse_count, 1, kUnlimitedCount);
  const auto slots = [](const TomlValue& node) -> Result<Cpus> {
    // A cluster has more CPUs than parse_cpus allows a node.
    const std::string text = TRY(read_text(node));
    const int64_t whole = parse_count(text).value_or(0);
    return whole > 0 && whole < 1'000'000'000 ? Cpus::whole(whole)
                                              : quantity(parse_cpus, Cpus{1}, Cpus::max())(node);
  };
  return {of("name", &Zone::name, read_zone_name),
          of("nodes", &Zone::nodes, read_node_list),
          std::move(its_own),
          gate("users", &Gate::users, read_users).naming(Referent::kUsers),
          gate("groups", &Gate::groups, read_groups).naming(Referent::kGroups),
          gate("min_nodes", &Gate::min_nodes, count),
          gate("max_nodes", &Gate::max_nodes, count),
          gate("min_slots", &Gate::min_slots, slots),
          gate("max_slots", &Gate::max_slots, slots),
          gate("features", &Gate::features, read_features),
          gate("gpus", &Gate::gpus, read_boolean),
          gate("kind", &Gate::manner, read_manner),
          all("total_jobs", &CumulativeLimits::jobs, count),
          all("total_nodes", &CumulativeLimits::nodes, count),
          all("total_slots", &CumulativeLimits::slots, slots),
          each("user_jobs", &CumulativeLimits::jobs, count),
          each("user_nodes", &CumulativeLimits::nodes, count),
          each("user_slots", &CumulativeLimits::slots, slots)};
}

Status check_zones(const std::vector<Zone>& zones) {
  std::set<std::string_view> names;
  std::map<std::string_view, std::string_view> homes;
  for (const Zone& zone : zones) {
    if (zone.name.empty() || !names.insert(zone.name).second) {
      return zone.name.empty() ? fail("one of them has no name; give it one, such as name = \"batch\"")
                               : fail("two are named {}; rename one", zone.name);
    }
    if (zone.gate.min_nodes > zone.gate.max_nodes || zone.gate.min_slots > zone.gate.max_slots) {
      return fail("in {0}, min_{1} is more than max_{1}, so no job could enter", zone.name,
                  zone.gate.min_nodes > zone.gate.max_nodes ? "nodes" : "slots");
    }
    for (const auto* nodes : {&zone.nodes, &zone.overflow}) {
      for (const std::string& node : *nodes) {
        const auto [home, is_new] = homes.emplace(node, zone.name);
        if (!is_new) {
          return home->second == zone.name
                     ? fail("{} lists {} under both nodes and overflow; keep one", zone.name, node)
                     : fail("{} is in both {} and {}; a node can be in only one", node, home->second,
                            zone.name);
        }
      }
    }
  }
  return {};
}

Status check_domains(const ControllerSettings& settings, const std::set<std::string>& /*given*/) {
  const PlacementSettings& placement = settings.placement;
  for (const Zone& domain : placement.domains) {
    const auto is_its = [&](const Zone& region) {
      return region.domain.empty() || region.domain == domain.name;
    };
    if (!domain.name.empty() && domain.nodes.empty() && std::ranges::none_of(placement.regions, is_its)) {
      return fail("{} has no nodes; list them, such as nodes = \"node[1-8]\", or give it a [[region]]",
                  domain.name);
    }
  }
  return check_zones(placement.domains);
}

Status check_domain_of(const Zone& region, const std::vector<Zone>& domains) {
  if (region.domain.empty()) {
    return domains.size() > 1
               ? fail("there are several domains; say which {} is in, with domain", region.name)
               : Status();
  }
  if (std::ranges::count(domains, region.domain, &Zone::name) == 0) {
    return fail("{} is in domain {}, but no [[domain]] has that name", region.name, region.domain);
  }
  for (const Zone& other : domains) {
    for (const std::string& node : region.nodes) {
      if (other.name != region.domain &&
          (std::binary_search(other.nodes.begin(), other.nodes.end(), node) ||
           std::binary_search(other.overflow.begin(), other.overflow.end(), node))) {
        return fail("{} puts {} in domain {}, but it is in {}; a node can be in only one", region.name, node,
                    region.domain, other.name);
      }
    }
  }
  return {};
}

Status check_regions(const ControllerSettings& settings, const std::set<std::string>& /*given*/) {
  TRY(check_zones(settings.placement.regions));
  for (const Zone& region : settings.placement.regions) {
    if (region.nodes.empty()) {
      return fail("{} has no nodes; list them, such as nodes = \"node[1-8]\"", region.name);
    }
    TRY(check_domain_of(region, settings.placement.domains));
  }
  return {};
}

}  // namespace

std::vector<ControllerTable> placement_tables() {
  using namespace std::chrono_literals;
  constexpr auto kDomains = &PlacementSettings::domains;
  constexpr auto kRegions = &PlacementSettings::regions;
  constexpr auto kGang = &PlacementSettings::gang;
  return {
      {.name = "gang",
       .keys = {key<kPlacement, kGang>("slice", &GangSettings::slice, quantity(parse_duration, 50ms, 24h)),
                key<kPlacement, kGang>("cpu_oversubscription", &GangSettings::cpu_oversubscription,
                                       read_factor),
                key<kPlacement, kGang>("memory_oversubscription", &GangSettings::memory_oversubscription,
                                       read_factor)}},
      {.name = "domain",
       .keys = zone_keys<kDomains>(key<kPlacement, kDomains>("overflow", &Zone::overflow, read_node_list)),
       .append = [](ControllerSettings& settings) { settings.placement.domains.emplace_back(); },
       .check = check_domains},
      {.name = "region",
       .keys = zone_keys<kRegions>(key<kPlacement, kRegions>("domain", &Zone::domain, read_zone_name)),
       .append = [](ControllerSettings& settings) { settings.placement.regions.emplace_back(); },
       .check = check_regions},
      {.name = "balancer",
       .keys = {key<kPlacement, &PlacementSettings::balancer>(
           "do_not_disturb", &BalancerSettings::do_not_disturb,
           quantity(parse_duration, 0s, std::chrono::days(365)))},
       .turn_on = [](ControllerSettings& settings) { settings.placement.balancer.on = true; }},
  };
}

}  // namespace bridle
