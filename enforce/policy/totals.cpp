#include "enforce/policy/totals.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/text.h"

namespace bridle {

bool holds_for(const TotalsRule& rule, const Identity& user) {
  return (rule.users.empty() && rule.groups.empty()) ||
         std::ranges::any_of(rule.users, [&](const auto& name) { return user.is_user(name); }) ||
         std::ranges::any_of(rule.groups, [&](const auto& name) { return user.is_in_group(name); });
}

Status check_within_totals(const Limits& asked, const Totals& totals, const Identity& owner) {
  const auto check = [&]<typename T>(std::string_view option, const std::optional<T>& value,
                                     T total) -> Status {
    if (value > total && value != unlimited_value<T>()) {
      return fail(
          "--{0} {1} is more than the {2} that all of {3}'s jobs on this node may have together (total_{0}); "
          "ask for no more than that",
          option, format_exactly(*value), format_exactly(total), printable(owner.user));
    }
    return {};
  };
  TRY(check("cpus", asked.cpus, totals.cpus));
  TRY(check("slots", asked.slots, totals.slots));
  TRY(check("mem", asked.memory, totals.memory));
  return check("gpus", asked.gpus, totals.gpus);
}

void lower_to_totals(const Totals& totals, Limits& limits) {
  const auto lower = [](auto& limit, auto total) { limit = limit > total ? total : limit; };
  lower(limits.cpus, totals.cpus);
  lower(limits.slots, totals.slots);
  lower(limits.memory, totals.memory);
  lower(limits.gpus, totals.gpus);
}

std::optional<std::string> total_in_the_way(const Totals& totals, const Resources& held,
                                            const Resources& demand) {
  if (demand.slots > Cpus{0} && held.slots + demand.slots > totals.slots) {
    return "total_slots " + format_cpus(totals.slots);
  }
  if (demand.memory > Bytes{0} && held.memory + demand.memory > totals.memory) {
    return "total_mem " + format_size(totals.memory);
  }
  if (demand.gpus > 0 && held.gpus + demand.gpus > totals.gpus) {
    return fmt::format("total_gpus {}", totals.gpus);
  }
  return std::nullopt;
}

// Cgroup v2 has no limit on the sum, so a total leaves no room for swap.
Bytes swap_allowed(const Limits& ceiling, const Totals& totals, std::optional<Bytes> memory) {
  if (ceiling.swap || (totals.memory == Bytes::max() && !ceiling.memory)) {
    return Bytes::max();
  }
  return totals.memory != Bytes::max()
             ? Bytes{0}
             : std::max(*ceiling.memory - memory.value_or(*ceiling.memory), Bytes{0});
}

Status check_swap_is_covered(const Limits& ceiling, const Totals& totals, const Limits& limits) {
  if (limits.swap <= swap_allowed(ceiling, totals, limits.memory)) {
    return {};
  }
  if (totals.memory != Bytes::max()) {
    return fail("--swap {} is not allowed under the site's total_mem; leave it out",
                format_exactly(*limits.swap));
  }
  return fail("--mem {} and --swap {} together are over the site's ceiling of {}; lower one of them",
              format_exactly(limits.memory.value_or(Bytes::max())), format_exactly(*limits.swap),
              format_exactly(*ceiling.memory));
}

}  // namespace bridle
