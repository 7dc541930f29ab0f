#include "enforce/policy/admission.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/job_files.h"
#include "common/util/overlay.h"
#include "common/util/text.h"
#include "enforce/policy/scalars.h"
#include "enforce/policy/totals.h"

namespace bridle {
namespace {

Status check_ceilings(const Limits& asked, const Limits& ceiling, const Identity& owner) {
  return for_each_scalar([&](const auto& limit) -> Status {
    if (limit.in(asked) && limit.bound(asked) > limit.bound(ceiling)) {
      return fail("--{} {} is over the site's ceiling of {} for {}; ask for no more than that", limit.option,
                  format_exactly(limit.bound(asked)), format_exactly(limit.bound(ceiling)),
                  printable(owner.user));
    }
    return {};
  });
}

JobOptions with_site_defaults(const JobOptions& asked, const JobOptions& defaults) {
  JobOptions options = asked;
  Limits& limits = options.limits;
  options.name = asked.name ? asked.name : defaults.name;
  options.environment = merge_environment(defaults.environment, asked.environment);
  limits = overlay(defaults.limits, asked.limits);
  limits.rlimits = asked.limits.rlimits;
  for (const Rlimit& rlimit : defaults.limits.rlimits) {
    if (std::ranges::count(limits.rlimits, rlimit.resource, &Rlimit::resource) == 0) {
      limits.rlimits.push_back(rlimit);
    }
  }
  return options;
}

// Returns whether the swap limit is only implied.
bool add_own_defaults(Limits& limits, const Limits& ceiling) {
  if (!limits.slots) {
    limits.slots = limits.cpus == Cpus::max() ? Cpus::whole(1) : limits.cpus.value_or(Cpus::whole(1));
  }
  limits.grace = limits.grace.value_or(kDefaultGrace);
  if (limits.swap || tightest(limits, ceiling).memory.value_or(Bytes::max()) == Bytes::max()) {
    return false;
  }
  limits.swap = Bytes{0};
  return ceiling.swap.value_or(Bytes::max()) == Bytes::max();
}

void lower_to(const Limits& bounds, Limits& limits) {
  unwrap(for_each_scalar([&](const auto& limit) {
    if (limit.in(limits) || !limit.is_grant) {
      limit.set(limits, std::min(limit.bound(limits), limit.bound(bounds)));
    }
    return Status();
  }));
}

std::vector<std::string> notices_of_lowering(const Limits& asked, const Limits& given) {
  std::vector<std::string> notices;
  const auto notice = [&](std::string_view option, const std::string& from, const std::string& to) {
    notices.push_back(fmt::format("--{} {} was lowered to {}, the limit of its caller", option, from, to));
  };
  unwrap(for_each_scalar([&](const auto& limit) {
    if (limit.in(asked) && limit.bound(given) < limit.bound(asked)) {
      notice(limit.option, format_exactly(limit.bound(asked)), format_exactly(limit.bound(given)));
    }
    return Status();
  }));
  if (!asked.cores.empty() && asked.cores != given.cores) {
    notice("cores", format_cores(asked.cores), format_cores(given.cores));
  }
  return notices;
}

Status lower_cores(const Limits& asked, const Limits& inherited, Limits& limits) {
  limits.cores = tightest(inherited, limits).cores;
  if (!within_cores(limits.cores, asked.cores)) {
    return fail("--cores {} has none of the cores that its caller may use; choose from {}",
                format_cores(asked.cores), format_cores(inherited.cores));
  }
  return {};
}

}  // namespace

Result<Admitted> admit(const JobOptions& asked, const Settings& settings, const Identity& owner,
                       const Limits& inherited, Time now, const Limits& imposed) {
  TRY(validate(asked));
  TRY(check_stop_time(asked.limits, now));
  Limits ceiling = ceiling_for(settings.ceilings, owner);
  impose(ceiling, imposed);
  TRY(check_ceilings(asked.limits, ceiling, owner));
  const Totals totals = totals_for(settings.ceilings, owner);
  TRY(check_within_totals(asked.limits, totals, owner));

  Admitted admitted{.options = with_site_defaults(asked, settings.defaults)};
  Limits& limits = admitted.options.limits;
  admitted.swap_is_implied = add_own_defaults(limits, ceiling);
  lower_to(tightest(ceiling, inherited), limits);
  lower_to_totals(totals, limits);
  if (asked.limits.swap) {
    TRY(check_swap_is_covered(ceiling, totals,
                              {.memory = limits.memory, .swap = limits.swap.value_or(Bytes::max())}));
  } else if (limits.swap) {
    limits.swap = std::min(*limits.swap, swap_allowed(ceiling, totals, limits.memory));
  }
  TRY(lower_cores(asked.limits, inherited, limits));
  if (!asked.limits.slots && limits.cpus) {
    // Slots beyond its cap would only keep other jobs waiting.
    limits.slots = std::min(limits.slots, limits.cpus);
  }
  admitted.notices = notices_of_lowering(asked.limits, limits);
  return admitted;
}

}  // namespace bridle
