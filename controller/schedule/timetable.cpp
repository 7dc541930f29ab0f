#include <algorithm>

#include "controller/schedule/schedule.h"
#include "controller/schedule/site_map.h"
#include "enforce/policy/gangs.h"

namespace bridle {

Timetable draw_timetable(std::span<const Host> hosts, std::span<const JobRequest> requests) {
  const placing::HostNames names(hosts);
  std::vector<Cpus> capacity(hosts.size());
  std::ranges::transform(hosts, capacity.begin(), [](const Host& host) { return host.offer.slots; });
  std::vector<Gang> gangs;
  for (const JobRequest& request : requests) {
    if (request.gang && request.standing == Standing::kRunning) {
      gangs.push_back({request.id, request.demand.slots, request.cores, {}, names.find_all(request.placed)});
    } else if (!request.gang &&
               (request.standing == Standing::kRunning || request.standing == Standing::kLeaving)) {
      for (const placing::HostIndex host : names.find_all(request.placed)) {
        capacity[host] = capacity[host] - request.demand.slots;
      }
    }
  }
  Timetable timetable;
  for (const Party& party : form_parties(gangs, capacity)) {
    ++timetable.parties;
    for (const JobId& id : party) {
      timetable.turns[id].push_back(timetable.parties);
    }
  }
  return timetable;
}

}  // namespace bridle
