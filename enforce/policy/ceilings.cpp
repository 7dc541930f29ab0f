#include <algorithm>

#include "common/text/unit_text.h"
#include "enforce/policy/admission.h"
#include "enforce/policy/scalars.h"
#include "enforce/policy/totals.h"

namespace bridle {
namespace {

constexpr Duration kGraceUnderTimeCeiling = std::chrono::minutes(10);

}  // namespace

Limits tightest(const Limits& first, const Limits& second) {
  Limits result = first;
  unwrap(for_each_scalar([&](const auto& limit) {
    if (limit.in(second)) {
      limit.in(result) = std::min(limit.bound(first), limit.bound(second));
    }
    return Status();
  }));
  CoreList shared;
  std::ranges::set_intersection(first.cores, second.cores, std::back_inserter(shared));
  if (first.cores.empty() || !shared.empty()) {
    result.cores = first.cores.empty() ? second.cores : shared;
  }
  return result;
}

Limits ceiling_for(std::span<const Ceiling> ceilings, const Identity& user) {
  Limits result;
  for (const Ceiling& ceiling : ceilings) {
    if (holds_for(ceiling, user)) {
      result = tightest(result, ceiling.limits);
    }
  }
  // Or else a job could ignore SIGTERM, and run on for as long as it liked.
  if ((result.cpu_time || result.wall_time) && !result.grace) {
    result.grace = kGraceUnderTimeCeiling;
  }
  return result;
}

bool within_cores(const CoreList& cores, const CoreList& bound) {
  return bound.empty() || (!cores.empty() && std::ranges::includes(bound, cores));
}

Status check_stop_time(const Limits& asked, Time now) {
  if (asked.stop_at && *asked.stop_at <= now) {
    return fail("--stop-at {} passed {} ago; give a time to come, such as +2h",
                format_exactly(*asked.stop_at), format_duration(now - *asked.stop_at));
  }
  return {};
}

}  // namespace bridle
