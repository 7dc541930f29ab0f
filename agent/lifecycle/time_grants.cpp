#include "agent/lifecycle/time_grants.h"

#include "common/text/unit_text.h"
#include "enforce/policy/admission.h"

namespace bridle::agent {
namespace {

Limits ceiling_on(const Core& core, const Job& job) {
  return tightest(ceiling_for(core.settings.ceilings, job.runtime.origin.identity), job.runtime.imposed);
}

}  // namespace

Status check_has_time_left(const Core& core, const Job& job, const Uncharged& used) {
  const Limits ceiling = ceiling_on(core, job);
  for (const auto& [option, total, most] : {std::tuple("cpu-time", used.cpu, ceiling.cpu_time),
                                            std::tuple("wall-time", used.wall, ceiling.wall_time)}) {
    if (most && total >= *most) {
      return fail("job {} has used all of the site's ceiling of {} on --{}, so it cannot go on",
                  job.record.public_id().text, format_duration(*most), option);
    }
  }
  return {};
}

Status grant_afresh(const Core& core, Job& job) {
  const Limits ceiling = ceiling_on(core, job);
  const Usage used = earlier_use(job);
  const auto uncharged = [&](std::optional<Duration> total, auto limit) {
    const Duration most = (ceiling.*limit).value_or(Duration::max());
    return std::clamp(most - (job.record.limits.*limit).value_or(Duration(0)), Duration(0),
                      total.value_or(Duration(0)));
  };
  job.record.uncharged = {uncharged(used.cpu, &Limits::cpu_time), uncharged(used.wall, &Limits::wall_time)};
  // A move from node to node grants nothing.
  if (const auto& desired = job.runtime.desired) {
    Uncharged& own = job.record.uncharged;
    own = {std::min(own.cpu, desired->uncharged.cpu), std::min(own.wall, desired->uncharged.wall)};
  }
  return check_has_time_left(core, job, {used.cpu.value_or(Duration(0)), used.wall.value_or(Duration(0))});
}

}  // namespace bridle::agent
