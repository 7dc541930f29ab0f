#include "controller/accounting/queues.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "common/util/text.h"
#include "controller/accounting/entitlement.h"
#include "controller/schedule/gates.h"
#include "controller/schedule/job_request.h"
#include "controller/schedule/queue_tally.h"
#include "enforce/policy/scalars.h"

namespace bridle::controller {
namespace {

// As on a node, a ceiling is the limit of a job that asks for none.
void fill_limits(const Accounting& accounting, const Queue& queue, ClusterJob& job) {
  Limits& limits = job.record.limits;
  const bool has_own_time = limits.wall_time.has_value();
  // That gives it the longest time that its bank allows.
  std::ignore = fit_to_bank(accounting, job);
  const auto banks_time = has_own_time ? std::nullopt : std::exchange(limits.wall_time, std::nullopt);
  unwrap(for_each_scalar([&](const auto& limit) {
    const bool follows_cpus = limit.option == kSlotsLimit.option && limits.cpus;
    if (auto& value = limit.in(limits); !value && !follows_cpus) {
      value =
          limit.in(queue.defaults) || limit.is_grant ? limit.in(queue.defaults) : limit.in(queue.ceilings);
    }
    return Status();
  }));
  limits.wall_time =
      limits.wall_time && banks_time ? std::min(limits.wall_time, banks_time) : limits.wall_time;
}

Status check_admits(const Queue& queue, const ClusterJob& job) {
  const JobRequest request = request_of(job);
  if (!placing::admits(queue.gate, request)) {
    return fail("queue {} {}", queue.name, placing::closed_because(queue.gate, request));
  }
  if (const auto limit = placing::QueueTally().obstacle(queue, request)) {
    return fail("{}", *limit);
  }
  Limits asked = job.record.limits;
  asked.slots = slots_of(asked);
  return for_each_scalar([&](const auto& limit) -> Status {
    if (limit.in(asked) && limit.bound(asked) > limit.bound(queue.ceilings)) {
      return fail("--{} {} is over the ceiling of {} in queue {}", limit.option,
                  format_exactly(limit.bound(asked)), format_exactly(limit.bound(queue.ceilings)),
                  queue.name);
    }
    return {};
  });
}

Status check_open(const std::map<std::string, QueueState>& states, const Queue& queue) {
  const auto state = states.find(queue.name);
  return state != states.end() && state->second.closed
             ? fail("an operator has closed queue {} to new jobs", queue.name)
             : Status();
}

Status route(const Accounting& accounting, const std::map<std::string, QueueState>& states,
             const EmptyCluster& nodes, const Queue& router, ClusterJob& job) {
  const PlacementSettings& settings = accounting.settings.placement;
  std::vector<std::string> refusals;
  for (const std::string& name : router.route) {
    const Queue& queue = *settings.find_queue(name);
    ClusterJob tried{.record = job.record, .runtime = job.runtime, .queued_in = job.queued_in};
    tried.record.queueing->queue = name;
    fill_limits(accounting, queue, tried);
    const Status admitted =
        check_open(states, queue).and_then([&] { return check_admits(queue, tried); }).and_then([&] {
          return nodes.check_could_run(request_of(tried));
        });
    if (admitted) {
      job.record = std::move(tried.record);
      return {};
    }
    refusals.push_back(admitted.error().message);
  }
  return fail("no queue that {} routes to admits the job: {}", router.name, fmt::join(refusals, "; "));
}

}  // namespace

Result<const Queue*> find_queue(const PlacementSettings& settings, const std::string& name) {
  if (const Queue* queue = settings.find_queue(name)) {
    return queue;
  }
  std::vector<std::string_view> names(settings.queues.size());
  std::ranges::transform(settings.queues, names.begin(), &Queue::name);
  return names.empty()
             ? fail("there is no queue {}: this cluster has no named queues; leave out --queue", quote(name))
             : fail("there is no queue {}; the queues are {}", quote(name), fmt::join(names, ", "));
}

Result<std::vector<std::string>> enter_queue(const Accounting& accounting,
                                             const std::map<std::string, QueueState>& states,
                                             const EmptyCluster& nodes, std::optional<std::string> wanted,
                                             ClusterJob& job) {
  const PlacementSettings& settings = accounting.settings.placement;
  if (const auto usual = std::ranges::find(settings.queues, true, &Queue::is_default);
      !wanted && usual != settings.queues.end()) {
    wanted = usual->name;
  }
  std::vector<std::string> notices;
  if (!wanted) {
    return notices;
  }
  const Queue& queue = *TRY(find_queue(settings, *wanted));
  Limits& from_queue = job.runtime.from_queue;
  unwrap(for_each_scalar([&](const auto& limit) {
    auto& value = limit.in(job.record.limits);
    value = value == std::exchange(limit.in(from_queue), std::nullopt) ? std::nullopt : value;
    return Status();
  }));
  const Limits asked = job.record.limits;
  TRY(check_open(states, queue));
  job.record.queueing->queue = queue.name;
  fill_limits(accounting, queue, job);
  TRY(check_admits(queue, job));
  TRY(queue.route.empty() ? Status() : route(accounting, states, nodes, queue, job));
  unwrap(for_each_scalar([&](const auto& limit) {
    limit.in(from_queue) = limit.in(asked) ? std::nullopt : limit.in(job.record.limits);
    return Status();
  }));
  for (const auto& [option, value] : describe(from_queue)) {
    notices.push_back(fmt::format("queue {} gives it --{} {}", *job.record.queueing->queue, option, value));
  }
  return notices;
}

Status check_suits_its_queue(const PlacementSettings& settings, const ClusterJob& job) {
  const Queue* queue = settings.find_queue(job.record.queueing->queue.value_or(""));
  return queue != nullptr ? check_admits(*queue, job) : Status();
}

}  // namespace bridle::controller
