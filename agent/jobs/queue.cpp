#include "agent/jobs/queue.h"

#include <sys/epoll.h>
#include <sys/sysinfo.h>

#include "agent/jobs/devices.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/running.h"
#include "common/base/unit_text.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/cgroup/readings.h"

namespace bridle {
namespace {

Capacity demand_of(const Limits& limits) {
  return {limits.slots.value_or(Cpus{0}), limits.memory.value_or(Bytes{0})};
}

Capacity free_room(const Node& node, const Job* apart_from) {
  Capacity room = capacity_of(node);
  for (const auto& job : node.jobs.all()) {
    if (job.get() != apart_from && !job->record.parent && job->phase() != Phase::kQueued &&
        job->phase() != Phase::kEnded) {
      const Capacity taken = demand_of(job->record.limits);
      room = {std::max(room.slots - taken.slots, Cpus{0}), std::max(room.memory - taken.memory, Bytes{0})};
    }
  }
  return room;
}

std::optional<std::string> shortfall(const Limits& limits, const Capacity& room, std::string_view state) {
  const Capacity demand = demand_of(limits);
  if (demand.slots > room.slots) {
    return fmt::format("it needs {} of the node's slots, and {} {}", format_cpus(demand.slots),
                       format_cpus(room.slots), state);
  }
  if (demand.memory > room.memory) {
    return fmt::format("it needs {} of the node's memory, and {} {}", format_size(demand.memory),
                       format_size(room.memory), state);
  }
  return std::nullopt;
}

std::optional<std::string> take_room(const Node& node, Job& job) {
  if (node.settings.node.when_full != WhenFull::kStart && !job.record.parent) {
    if (auto lacking = shortfall(job.record.limits, free_room(node, &job), "are free")) {
      return lacking;
    }
  }
  return claim_gpus(node, job) ? std::nullopt
                               : std::optional<std::string>("other jobs have the GPUs that it needs");
}

JobPtr first_queued(const Node& node) {
  for (const auto& job : node.jobs.all()) {
    if (job->phase() == Phase::kQueued) {
      return job;
    }
  }
  return nullptr;
}

}  // namespace

Capacity capacity_of(const Node& node) {
  // Under systemd, jobs are not beneath the agent's own cgroups.
  const Limits own = node.under_systemd ? Limits() : cgroup::limits_at(node.layout, node.own_position);
  const CoreList cores = own.cores.empty() ? cgroup::read_cores("/sys/devices/system/cpu/online") : own.cores;
  struct sysinfo host {};
  sysinfo(&host);
  const Bytes installed{static_cast<int64_t>(host.totalram * host.mem_unit)};
  return {node.settings.node.cpus.value_or(
              std::min(Cpus::whole(std::ssize(cores)), own.cpus.value_or(Cpus::max()))),
          node.settings.node.memory.value_or(std::min(installed, own.memory.value_or(Bytes::max())))};
}

Result<std::optional<std::string>> reason_to_wait(Node& node, Job& job) {
  const WhenFull when_full = node.settings.node.when_full;
  const bool can_wait =
      when_full == WhenFull::kWait && !job.record.parent && job.life.origin.way != WayIn::kAdopt;
  if (when_full != WhenFull::kStart && !job.record.parent) {
    if (const auto lacking = shortfall(job.record.limits, capacity_of(node), "is all there is")) {
      return fail("the job can never fit on this node: {}; ask for less with --slots or --mem", *lacking);
    }
  }
  if (const JobPtr ahead = can_wait ? first_queued(node) : nullptr) {
    return fmt::format("job {} was waiting before it", ahead->record.id.text);
  }
  auto lacking = take_room(node, job);
  if (lacking && !can_wait) {
    return fail("the node is full: {}; try again when a job has ended, or ask for less", *lacking);
  }
  return lacking;
}

Status check_growth(const Node& node, const Job& job, const Limits& limits) {
  const Capacity before = demand_of(job.record.limits);
  const Capacity after = demand_of(limits);
  if (node.settings.node.when_full == WhenFull::kStart || job.record.parent ||
      (after.slots <= before.slots && after.memory <= before.memory)) {
    return {};
  }
  const auto lacking = job.phase() == Phase::kQueued ? shortfall(limits, capacity_of(node), "is all there is")
                                                     : shortfall(limits, free_room(node, &job), "are free");
  return lacking ? fail("the node has no room for that: {}", *lacking) : Status();
}

void review_room_soon(Node& node) {
  if (node.chores.review_room) {
    return;
  }
  node.chores.review_room = node.loop.after(Duration(0), [&node] {
    node.chores.review_room = {};
    for (JobPtr job; !node.stopping && (job = first_queued(node)) && !take_room(node, *job);) {
      transition(node, job, Trigger::kRoomFound);
    }
  });
}

void enter_queued(Node& node, const JobPtr& job) {
  const auto cancel = while_alive(job, [&node](const JobPtr& orphan) {
    carry_out(node, {.job = orphan->record.id,
                     .action = Action::kEnd,
                     .rule = "request",
                     .message = "the `bridle run` that waited for it went away"});
  });
  if (job->leader) {
    job->watches.leader = node.loop.on_ready(job->leader.get(), EPOLLIN, cancel);
  } else if (job->life.origin.way == WayIn::kAttach) {
    cancel();
    return;
  }
  review_room_soon(node);
  review_deadlines(node, job);
}

}  // namespace bridle
