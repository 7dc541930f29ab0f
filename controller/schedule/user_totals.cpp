#include "controller/schedule/user_totals.h"

#include "enforce/policy/totals.h"

namespace bridle::placing {
namespace {

Resources part_of_demand(const JobRequest& request, Share share, int sign) {
  const Resources& all = request.demand;
  const int rest = share == Share::kSlots ? 0 : sign;
  return {
      {share == Share::kTheRest ? 0 : sign * all.slots.milli}, {rest * all.memory.count}, rest * all.gpus};
}

}  // namespace

UserTotals::UserTotals(std::span<const Host> hosts) : hosts_(hosts) {
  for (HostIndex host = 0; host < hosts.size(); ++host) {
    has_any_ |= !hosts[host].totals.empty();
    for (const auto& [uid, held] : hosts[host].local_users) {
      held_[{host, uid}] = held;
    }
  }
}

void UserTotals::add(const JobRequest& request, HostIndex host, Share share, int sign) {
  if (has_any_ && !hosts_[host].totals.empty()) {
    held_[{host, request.owner.uid}] += part_of_demand(request, share, sign);
  }
}

std::optional<std::string> UserTotals::obstacle(const JobRequest& request, HostIndex host, bool alone) const {
  if (!has_any_ || hosts_[host].totals.empty()) {
    return std::nullopt;
  }
  const auto held = alone ? held_.end() : held_.find({host, request.owner.uid});
  Resources demand = part_of_demand(request, share_wanted(request), 1);
  demand.slots = request.node_choice.exclusive ? hosts_[host].size.slots : demand.slots;
  return total_in_the_way(totals_for(hosts_[host].totals, request.owner),
                          held != held_.end() ? held->second : Resources(), demand);
}

}  // namespace bridle::placing
