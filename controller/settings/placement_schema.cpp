// The tables that say where jobs may run.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "common/config/cluster_values.h"
#include "common/model/queueing.h"
#include "common/util/text.h"
#include "controller/settings/controller_schema.h"
#include "enforce/policy/scalars.h"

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

Result<std::vector<std::string>> read_route(const TomlValue& node) {
  std::vector<std::string> names;
  for (const TomlValue& item : items_of(node)) {
    names.push_back(TRY(read_zone_name(item)));
  }
  return names;
}

Result<double> read_queue_priority(const TomlValue& node) {
  const std::string text = TRY(read_text(node));
  const bool is_negative = text.starts_with('-');
  return TRY(parse_number(text.substr(is_negative ? 1 : 0), kHighestPriority)) * (is_negative ? -1 : 1);
}

SchemaKey<ControllerSettings> limit_key(std::string name, const JobOption& option, Limits Queue::*limits) {
  std::ranges::replace(name, '-', '_');
  return {name, [&option, limits](const TomlValue& node, ControllerSettings& settings) {
            JobOptions options{.limits = settings.placement.queues.back().*limits};
            const Status read = means_unlimited(node.text) ? Status() : read_option(node, option, options);
            settings.placement.queues.back().*limits = options.limits;
            return read;
          }};
}

// The same key, which also keeps what was written for `bridle queues`.
SchemaKey<ControllerSettings> remembered(SchemaKey<ControllerSettings> key) {
  key.read = [name = key.name, read = key.read](const TomlValue& node, ControllerSettings& settings) {
    std::vector<std::string_view> texts;
    for (const TomlValue& item : items_of(node)) {
      texts.push_back(item.text);
    }
    settings.placement.queues.back().keys.push_back(
        {.name = name, .text = fmt::format("{}", fmt::join(texts, ","))});
    return read(node, settings);
  };
  return key;
}

std::vector<SchemaKey<ControllerSettings>> queue_keys() {
  constexpr auto kQueues = &PlacementSettings::queues;
  const auto of = [](auto... arguments) { return key<kPlacement, kQueues>(arguments...); };
  auto keys = zone_keys<kQueues>(of("domain", &Zone::domain, read_zone_name));
  for (auto& key : keys) {
    if (key.name == "nodes") {
      key = {
          .name = key.name,
          .refusal = "a queue has no nodes of its own; put them in a [[domain]], and name that with domain"};
    } else if (key.name != "name" && key.name != "domain") {
      key = remembered(key);
    }
  }
  for (const JobOption& option : job_options()) {
    if (!option.has_ceiling) {
      continue;
    }
    keys.push_back(remembered(limit_key(fmt::format("default_{}", option.name), option, &Queue::defaults)));
    auto ceiling = remembered(limit_key(std::string(option.name), option, &Queue::ceilings));
    // `gpus` is a gate if it is true or false, and a ceiling if it is a number.
    if (const auto gate = std::ranges::find(keys, ceiling.name, &decltype(ceiling)::name);
        gate != keys.end()) {
      gate->read = [as_gate = gate->read, as_ceiling = ceiling.read](const TomlValue& node,
                                                                     ControllerSettings& settings) {
        return (node.kind == TomlValue::Kind::kBoolean ? as_gate : as_ceiling)(node, settings);
      };
    } else {
      keys.push_back(std::move(ceiling));
    }
  }
  keys.insert(keys.end(),
              {of("priority", &Queue::priority, read_queue_priority),
               of("default", &Queue::is_default, read_boolean), of("route", &Queue::route, read_route)});
  return keys;
}

Status check_queue(const PlacementSettings& placement, const Queue& queue) {
  if (!queue.domain.empty() && std::ranges::count(placement.domains, queue.domain, &Zone::name) == 0) {
    return fail("{} runs in domain {}, but no [[domain]] has that name", queue.name, queue.domain);
  }
  for (const std::string& name : queue.route) {
    if (const Queue* next = placement.find_queue(name); next == nullptr || !next->route.empty()) {
      return fail("{} routes to {}, {}", queue.name, name,
                  next == nullptr ? "but no [[queue]] has that name"
                                  : "which has a route too; name the queues that run jobs");
    }
  }
  if (!queue.route.empty() && (!queue.domain.empty() || queue.priority != 0 ||
                               queue.in_all != CumulativeLimits() || queue.each_user != CumulativeLimits())) {
    return fail(
        "{} only passes jobs on; give its domain, priority and total_ or user_ limits to the queues in its "
        "route",
        queue.name);
  }
  return for_each_scalar([&](const auto& limit) -> Status {
    return limit.in(queue.defaults) && limit.bound(queue.defaults) > limit.bound(queue.ceilings)
               ? fail("in {}, the default for --{} is over its ceiling; lower it", queue.name, limit.option)
               : Status();
  });
}

Status check_queues(const ControllerSettings& settings, const std::set<std::string>& /*given*/) {
  const std::vector<Queue>& queues = settings.placement.queues;
  TRY(check_zones({queues.begin(), queues.end()}));
  if (std::ranges::count(queues, true, &Queue::is_default) > 1) {
    return fail("several have default = true; keep one");
  }
  for (const Queue& queue : queues) {
    TRY(check_queue(settings.placement, queue));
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
      {.name = "queue",
       .keys = queue_keys(),
       .append = [](ControllerSettings& settings) { settings.placement.queues.emplace_back(); },
       .check = check_queues},
      {.name = "balancer",
       .keys = {key<kPlacement, &PlacementSettings::balancer>(
           "do_not_disturb", &BalancerSettings::do_not_disturb,
           quantity(parse_duration, 0s, std::chrono::days(365)))},
       .turn_on = [](ControllerSettings& settings) { settings.placement.balancer.on = true; }},
  };
}

}  // namespace bridle
