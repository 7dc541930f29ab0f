#include "agent/jobs/change_limits.h"

#include <algorithm>

#include "agent/jobs/deadlines.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/running.h"
#include "common/base/unit_text.h"
#include "enforce/cgroup/readings.h"
#include "enforce/cgroup/write_limits.h"
#include "enforce/policy/admission.h"

namespace bridle {
namespace {

struct Change {
  JobId job;
  std::shared_ptr<const cgroup::Group> group;
  Limits before;
  Limits after;
  CoreList cores;  // what it will run on, whether it was pinned or not; empty if that is not changing
};
// Parents before the jobs nested in them.
using Changes = std::vector<Change>;

// On v1 a child's CPU quota and cores must lie within its parent's, and an I/O rate does not reach children.
Limits narrowed(Limits nested, const Limits& parent, const CoreList& parent_cores) {
  const Limits both = tightest(nested, parent);
  nested.cpus = nested.cpus ? both.cpus : std::nullopt;
  nested.io_rate = both.io_rate;
  if (!nested.cores.empty() && !parent_cores.empty()) {
    const CoreList shared = tightest({.cores = nested.cores}, {.cores = parent_cores}).cores;
    nested.cores = shared.empty() ? parent_cores : shared;
  }
  return nested;
}

void plan_nested(const Node& node, const Job& job, const Limits& around, const CoreList& cores,
                 Changes& changes) {
  for (const auto& nested : node.jobs.nested_in(job)) {
    if (nested->group && nested->is_active()) {
      const Limits after = narrowed(nested->record.limits, around, cores);
      const CoreList own_cores = cores.empty() || after.cores.empty() ? cores : after.cores;
      changes.push_back({nested->record.id, nested->group, nested->record.limits, after, own_cores});
      plan_nested(node, *nested, tightest(around, after), own_cores, changes);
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

// Cores are first widened from the top down, and then everything is set from the bottom up.
Status write_changes(const Changes& changes) {
  for (const auto& change : changes) {
    if (!change.cores.empty()) {
      const CoreList present = cgroup::usable_cores(*change.group);
      Limits wide;
      std::set_union(present.begin(), present.end(), change.cores.begin(), change.cores.end(),
                     std::back_inserter(wide.cores));
      TRY(cgroup::write_limits(*change.group, wide, Limits()));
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

Status rewrite(const Changes& changes) {
  for (const auto& change : changes) {
    TRY(cgroup::write_limits(*change.group, change.before, std::nullopt));
  }
  return {};
}

Status make_changes(const Node& node, const Changes& changes) {
  if (changes.empty()) {
    return {};
  }
  TRY(check_memory_fits(changes.front()));
  Status written = write_changes(changes);
  if (!written) {
    node.log.warn_if(rewrite(changes));
  }
  return written;
}

Changes plan(const Node& node, const Job& job, const Limits& limits) {
  if (!job.group) {
    return {};
  }
  const CoreList cores = limits.cores != job.record.limits.cores ? limits.cores : CoreList();
  Changes changes = {{job.record.id, job.group, job.record.limits, limits, cores}};
  plan_nested(node, job, limits, cores, changes);
  return changes;
}

void record_nested(Node& node, const Job& outer, const Changes& changes) {
  for (const auto& change : changes) {
    const JobPtr nested = node.jobs.find(change.job);
    if (nested && nested.get() != &outer && change.after != change.before) {
      nested->record.limits = change.after;
      note(node, *nested,
           {.action = "set",
            .rule = "parent",
            .message = fmt::format("its limits were narrowed with those of job {}", outer.record.id.text)});
      save_eventually(node, *nested);
    }
  }
}

void end_flux(Node& node, const JobPtr& job) {
  job->life.limits_in_flux = false;
  save_eventually(node, *job);
}

}  // namespace

void change_limits(Node& node, const JobPtr& job, const Limits& limits, std::function<void(Status)> done) {
  job->life.limits_in_flux = true;
  if (const Status saved = save(node, *job); !saved) {
    job->life.limits_in_flux = false;
    done(saved);
    return;
  }
  const Changes changes = plan(node, *job, limits);
  node.workers.run([&node, changes] { return make_changes(node, changes); },
                   [&node, job, limits, changes, done = std::move(done)](const Status& applied) {
                     if (applied) {
                       job->record.limits = limits;
                       record_nested(node, *job, changes);
                     }
                     end_flux(node, job);
                     done(applied);
                     if (job->is_active()) {
                       watch_processes(node, job);
                     }
                     if (job->phase() == Phase::kRunning || job->phase() == Phase::kQueued) {
                       review_deadlines(node, job);
                     }
                     review_room_soon(node);
                   });
}

void restore_limits(Node& node, const JobPtr& job) {
  node.workers.run([changes = plan(node, *job, job->record.limits)] { return rewrite(changes); },
                   [&node, job](const Status& rewritten) {
                     node.log.warn_if(rewritten);
                     end_flux(node, job);
                   });
}

Limits limits_around(const Node& node, JobPtr job) {
  Limits around;
  for (; job; job = node.jobs.parent_of(*job)) {
    around = tightest(around, job->record.limits);
  }
  return {.cpus = around.cpus,
          .cores = around.cores,
          .memory = around.memory,
          .swap = around.swap,
          .pids = around.pids,
          .io_rate = around.io_rate};
}

}  // namespace bridle
