#include "agent/lifecycle/change_limits.h"

#include <algorithm>

#include "agent/lifecycle/deadlines.h"
#include "agent/lifecycle/running.h"
#include "agent/lifecycle/shortages.h"
#include "common/text/unit_text.h"
#include "enforce/cgroup/readings.h"
#include "enforce/cgroup/write_limits.h"
#include "enforce/policy/admission.h"

namespace bridle::agent {
namespace {

struct Change {
  JobId job;
  std::shared_ptr<const cgroup::Group> group;
  Limits before;
  Limits after;
  CoreList cores;         // what it will run on, whether it was pinned or not; empty if that is not changing
  CoreList cores_before;  // likewise; empty if neither it nor a job around it that is changing was pinned
};
// Parents before the jobs nested in them.
using Changes = std::vector<Change>;

// On v1 a child's CPU quota and cores must lie within its parent's, and an I/O rate does not reach children.
Limits narrowed(Limits nested, const Limits& parent, const CoreList& parent_cores) {
  const Limits both = tightest(nested, parent);
  nested.cpus = nested.cpus ? both.cpus : std::nullopt;
  nested.io_rate = both.io_rate;
  if (!nested.cores.empty() && !parent_cores.empty()) {
    nested.cores = tightest({.cores = parent_cores}, {.cores = nested.cores}).cores;
  }
  return nested;
}

void plan_nested(const Core& core, const Job& job, const Limits& around, Changes& changes) {
  const CoreList cores = changes.back().cores;
  const CoreList cores_before = changes.back().cores_before;
  for (const auto& nested : core.jobs.nested_in(job)) {
    if (nested->group && nested->is_active()) {
      const Limits& before = nested->record.limits;
      const Limits after = narrowed(before, around, cores);
      changes.push_back({.job = nested->record.id,
                         .group = nested->group,
                         .before = before,
                         .after = after,
                         .cores = cores.empty() || after.cores.empty() ? cores : after.cores,
                         .cores_before = before.cores.empty() ? cores_before : before.cores});
      plan_nested(core, *nested, tightest(around, after), changes);
    }
  }
}

// The kernel would meet it by killing the job.
Status check_memory_fits(const Change& change) {
  Usage usage;
  cgroup::read_usage(*change.group, usage);
  if (change.after.memory && change.after.memory != change.before.memory &&
      usage.memory > change.after.memory) {
    return fail(
        "--mem {} is less than the {} that the job holds now; give more, or end the job with `bridle kill`",
        format_size(*change.after.memory), format_size(*usage.memory));
  }
  return {};
}

Status widen_cores(const cgroup::Group& group, const CoreList& cores) {
  const CoreList present = cgroup::usable_cores(group);
  Limits wide;
  std::set_union(present.begin(), present.end(), cores.begin(), cores.end(), std::back_inserter(wide.cores));
  return cgroup::write_limits(group, wide, Limits());
}

// Cores are first widened from the top down, and then everything is set from the bottom up.
Status write_changes(const Changes& changes) {
  for (const auto& change : changes) {
    if (!change.cores.empty()) {
      TRY(widen_cores(*change.group, change.cores));
    }
  }
  for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
    Limits before = change->before;
    Limits after = change->after;
    before.cores = {};
    after.cores = change->cores;
    TRY(cgroup::write_limits(*change->group, after, before));
  }
  return {};
}

Status write_old_limits(const Change& change) {
  Limits limits = change.before;
  limits.cores = change.cores_before;
  return cgroup::write_limits(*change.group, limits, std::nullopt);
}

// From wherever write_changes stopped. The first two passes only clear the way for the last.
Status rewrite(const Changes& changes) {
  for (const auto& change : changes) {
    std::ignore = change.cores_before.empty() ? write_old_limits(change)
                                              : widen_cores(*change.group, change.cores_before);
  }
  for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
    std::ignore = write_old_limits(*change);
  }
  Status all;
  for (const auto& change : changes) {
    const Status written = write_old_limits(change);
    all = all ? written : all;
  }
  return all;
}

Status make_changes(const Core& core, const Changes& changes) {
  if (changes.empty()) {
    return {};
  }
  TRY(check_memory_fits(changes.front()));
  Status written = write_changes(changes);
  if (!written) {
    core.log.warn_if(rewrite(changes));
  }
  return written;
}

// What the node holds a job to, beside its own limits.
struct Restraints {
  std::optional<Cpus> cap;
  CoreList cores;
};

Limits restrained(Limits limits, const Restraints& restraints) {
  const auto& cap = restraints.cap;
  limits.cpus = cap ? std::min(*cap, limits.cpus.value_or(*cap)) : limits.cpus;
  limits.cores = limits.cores.empty() ? restraints.cores : limits.cores;
  return limits;
}

Changes plan(const Core& core, const Job& job, const Limits& limits) {
  if (!job.group) {
    return {};
  }
  const Limits before = limits_in_force(job);
  const CoreList cores = limits.cores != before.cores ? limits.cores : CoreList();
  Changes changes = {{job.record.id, job.group, before, limits, cores, before.cores}};
  plan_nested(core, job, limits, changes);
  return changes;
}

void record_nested(Core& core, const Job& outer, const Changes& changes) {
  for (const auto& change : changes) {
    const JobPtr nested = core.jobs.find(change.job);
    if (nested && nested.get() != &outer && change.after != change.before) {
      nested->record.limits = change.after;
      note(core, *nested,
           {.action = EventKind::kSet,
            .rule = Rule::kParent,
            .message = fmt::format("its limits were narrowed with those of job {}", outer.record.id.text)});
      save_eventually(core, *nested);
    }
  }
}

void end_flux(Core& core, const JobPtr& job) {
  job->runtime.limits_in_flux = false;
  save_eventually(core, *job);
}

void change_both(Lifecycle& lifecycle, const JobPtr& job, const Limits& limits, const Restraints& restraints,
                 std::function<void(Status)> done) {
  job->runtime.limits_in_flux = true;
  if (const Status saved = save(lifecycle.core, *job); !saved) {
    job->runtime.limits_in_flux = false;
    done(saved);
    return;
  }
  const Changes changes = plan(lifecycle.core, *job, restrained(limits, restraints));
  lifecycle.core.workers.run(
      [&lifecycle, changes] { return make_changes(lifecycle.core, changes); },
      [&lifecycle, job, limits, restraints, changes, done = std::move(done)](const Status& applied) {
        if (applied) {
          job->record.limits = limits;
          job->record.throttled_cpus = job->is_active() ? restraints.cap : std::nullopt;
          job->record.cores = limits.cores.empty() ? restraints.cores : CoreList();
          record_nested(lifecycle.core, *job, changes);
        }
        end_flux(lifecycle.core, job);
        done(applied);
        if (job->is_active()) {
          watch_processes(lifecycle, job);
        }
        if (job->phase() == Phase::kRunning || job->phase() == Phase::kQueued) {
          review_deadlines(lifecycle, job);
        }
        lifecycle.room_changed.notify();
        notify_observers(*job);
      });
}

}  // namespace

void change_limits(Lifecycle& lifecycle, const JobPtr& job, const Limits& limits,
                   std::function<void(Status)> done) {
  change_both(lifecycle, job, limits, {job->record.throttled_cpus, job->record.cores}, std::move(done));
}

void change_throttle(Lifecycle& lifecycle, const JobPtr& job, std::optional<Cpus> cap,
                     std::function<void(Status)> done) {
  change_both(lifecycle, job, job->record.limits, {cap, job->record.cores}, std::move(done));
}

void change_cores(Lifecycle& lifecycle, const JobPtr& job, const CoreList& cores,
                  std::function<void(Status)> done) {
  change_both(lifecycle, job, job->record.limits, {job->record.throttled_cpus, cores}, std::move(done));
}

Limits limits_in_force(const Job& job) {
  return restrained(job.record.limits, {job.record.throttled_cpus, job.record.cores});
}

void restore_limits(Lifecycle& lifecycle, const JobPtr& job) {
  lifecycle.core.workers.run(
      [changes = plan(lifecycle.core, *job, limits_in_force(*job))] { return rewrite(changes); },
      [&lifecycle, job](const Status& rewritten) {
        end_flux(lifecycle.core, job);
        if (!rewritten && job->is_active()) {
          lifecycle.core.log.warn(rewritten.error().message);
          end_if_over_memory_limit(lifecycle, *job);
        }
        notify_observers(*job);
      });
}

Limits limits_around(const Core& core, JobPtr job) {
  Limits around;
  for (; job; job = core.jobs.parent_of(*job)) {
    around = tightest(around, limits_in_force(*job));
  }
  return {.cpus = around.cpus,
          .cores = around.cores,
          .memory = around.memory,
          .swap = around.swap,
          .pids = around.pids,
          .io_rate = around.io_rate};
}

}  // namespace bridle::agent
