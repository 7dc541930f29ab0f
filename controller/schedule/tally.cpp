#include "controller/schedule/tally.h"

#include <algorithm>
#include <map>

#include "controller/schedule/gates.h"

namespace bridle::placing {

Tally::Tally(const SiteMap& map) : map_(map) {
  for (ZoneIndex zone = 0; zone < map.zone_count(); ++zone) {
    has_limits_ |=
        map.zone(zone).in_all != CumulativeLimits() || map.zone(zone).each_user != CumulativeLimits();
  }
}

void Tally::count(Holdings& holdings, const JobRequest& request, const HostList& hosts, int sign) const {
  if (!has_limits_) {
    return;
  }
  std::map<ZoneIndex, int64_t> nodes_in;
  for (const HostIndex host : hosts) {
    ++nodes_in[map_.address(host).domain];
    ++nodes_in[map_.address(host).region];
  }
  for (const auto& [zone, nodes] : nodes_in) {
    for (Held* held : {&holdings[{zone, std::nullopt}], &holdings[{zone, request.owner.uid}]}) {
      held->jobs += sign;
      held->nodes += sign * nodes;
      held->slots.milli += sign * nodes * request.demand.slots.milli;
    }
  }
}

Tally::Bound Tally::tightest(ZoneIndex zone, const JobRequest& request, bool outlasts_promises) const {
  Bound bound;
  const auto apply = [&](const CumulativeLimits& limits, bool each_user) {
    if (limits == CumulativeLimits()) {
      return;
    }
    Held held;
    for (const Holdings* holdings : {&held_, &kept_}) {
      const auto found = holdings->find({zone, each_user ? std::optional(request.owner.uid) : std::nullopt});
      if (found != holdings->end() && (holdings == &held_ || outlasts_promises)) {
        held = {held.jobs + found->second.jobs, held.nodes + found->second.nodes,
                held.slots + found->second.slots};
      }
    }
    const auto lower_to = [&](int64_t nodes, Measure measure) {
      if (std::max<int64_t>(nodes, 0) < bound.nodes) {
        bound = {std::max<int64_t>(nodes, 0), measure, each_user};
      }
    };
    if (held.jobs >= limits.jobs) {
      lower_to(0, Measure::kJobs);
    }
    if (limits.nodes != kUnlimitedCount) {
      lower_to(limits.nodes - held.nodes, Measure::kNodes);
    }
    if (limits.slots != Cpus::max() && request.demand.slots.milli > 0) {
      lower_to((limits.slots - held.slots).milli / request.demand.slots.milli, Measure::kSlots);
    }
  };
  apply(map_.zone(zone).each_user, true);
  apply(map_.zone(zone).in_all, false);
  return bound;
}

std::string Tally::limit_on(ZoneIndex zone, const JobRequest& request, bool outlasts_promises) const {
  const Bound bound = tightest(zone, request, outlasts_promises);
  const CumulativeLimits& limits = bound.each_user ? map_.zone(zone).each_user : map_.zone(zone).in_all;
  const auto allows = [&](auto amount, std::string_view noun) {
    return fmt::format("{} allows {}{} at once ({}_{}s)", map_.title(zone),
                       bound.each_user ? "each user " : "", counted(amount, noun),
                       bound.each_user ? "user" : "total", noun);
  };
  if (bound.measure == Measure::kSlots) {
    return allows(limits.slots, "slot");
  }
  return bound.measure == Measure::kJobs ? allows(limits.jobs, "job") : allows(limits.nodes, "node");
}

}  // namespace bridle::placing
