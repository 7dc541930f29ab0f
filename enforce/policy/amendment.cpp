#include <algorithm>

#include "common/text/unit_text.h"
#include "enforce/policy/admission.h"
#include "enforce/policy/scalars.h"

namespace bridle {
namespace {

// One thing that a change may not pass.
struct Bound {
  const Limits* limits;
  std::string_view source;
  std::string_view remedy;
  // A job that an operator has put past such a bound may still be tightened by any amount.
  bool only_against_loosening = true;
};

std::vector<Bound> in_force(const Limits& current, const Bounds& bounds) {
  std::vector<Bound> found{
      {&bounds.inherited, "the limit of the job's caller", "no job may have more than its caller", false}};
  if (bounds.caller_is_inside) {
    found.push_back({&current, "the job's present limit", "it can be loosened only from outside the job"});
  }
  if (!bounds.may_exceed) {
    found.push_back({&bounds.site, "the site's ceiling", "only an operator may pass it"});
    found.push_back({&bounds.imposed, "the limit that an operator has set", "only an operator may pass it"});
  }
  return found;
}

Status check_changeable(const Limits& change) {
  for (const JobOption& option : job_options()) {
    if (!option.changeable && option.show != nullptr && !option.show(change).empty()) {
      return fail("--{} cannot be changed once a job has started; start a new job with it", option.name);
    }
  }
  return {};
}

template <typename T>
T most_allowed(const ScalarLimit<T>& limit, const Limits& current, const Bound& bound) {
  const T most = limit.bound(*bound.limits);
  return bound.only_against_loosening ? std::max(most, limit.bound(current)) : most;
}

Status check_bound(const Limits& current, const Limits& change, const Bound& bound) {
  const bool narrows = bound.only_against_loosening && within_cores(change.cores, current.cores);
  if (!change.cores.empty() && !narrows && !within_cores(change.cores, bound.limits->cores)) {
    return fail("--cores {} goes beyond {}, {}; {}", format_cores(change.cores),
                format_cores(bound.limits->cores), bound.source, bound.remedy);
  }
  return for_each_scalar([&](const auto& limit) -> Status {
    if (limit.in(change) && limit.bound(change) > most_allowed(limit, current, bound)) {
      return fail("--{} {} is over {}, {}; {}", limit.option, format_exactly(limit.bound(change)),
                  format_exactly(limit.bound(*bound.limits)), bound.source, bound.remedy);
    }
    return {};
  });
}

}  // namespace

void impose(Limits& imposed, const Limits& change) {
  unwrap(for_each_scalar([&](const auto& limit) {
    if (limit.in(change)) {
      limit.in(imposed) = limit.in(change);
    }
    return Status();
  }));
  imposed.cores = change.cores.empty() ? imposed.cores : change.cores;
}

Result<Limits> amend(const Limits& current, const Limits& change, const Bounds& bounds, bool implied_swap,
                     Time now) {
  TRY(validate({.limits = change}));
  TRY(check_changeable(change));
  TRY(check_stop_time(change, now));
  const std::vector<Bound> binding = in_force(current, bounds);
  for (const Bound& bound : binding) {
    TRY(check_bound(current, change, bound));
  }

  Limits amended = current;
  amended.cores = change.cores.empty() ? current.cores : change.cores;
  unwrap(for_each_scalar([&](const auto& limit) {
    if (limit.in(change)) {
      limit.set(amended, limit.bound(change));
    }
    return Status();
  }));
  if (change.cpus && amended.cpus && !change.slots && current.slots == current.cpus) {
    Cpus slots = *amended.cpus;
    for (const Bound& bound : binding) {
      slots = std::min(slots, most_allowed(kSlotsLimit, current, bound));
    }
    amended.slots = slots;
  }
  if (implied_swap && amended.memory && !current.memory && !current.swap && !change.swap) {
    amended.swap = Bytes{0};
  }
  const bool swap_is_free = std::ranges::none_of(
      binding, [](const Bound& bound) { return bound.limits->swap.value_or(Bytes::max()) != Bytes::max(); });
  if (current.memory && !amended.memory && current.swap == Bytes{0} && !change.swap && swap_is_free) {
    amended.swap.reset();
  }
  return amended;
}

}  // namespace bridle
