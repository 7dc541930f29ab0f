#include "agent/cluster/link.h"
#include "agent/health/hooks.h"
#include "agent/jobs/finishing.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/shutdown.h"
#include "agent/launch/starting.h"
#include "common/base/cgroup_files.h"
#include "enforce/cgroup/members.h"

namespace bridle {
namespace {

// Only a spawned process is ours to kill. Any other goes back to where it came from.
Status undo(const Node& node, const Life& life, const std::shared_ptr<const cgroup::Group>& group, int leader,
            int init) {
  if (life.origin.way == WayIn::kSpawn) {
    if (group && cgroup::is_populated(*group)) {
      TRY(cgroup::kill_all(*group));
    }
    kill_and_reap(leader);
    kill_and_reap(init);
  } else {
    // An agent that died in the middle of a move has left the process in only some of them.
    std::vector<std::string> directories = node.layout.v1_directories(life.position);
    directories.push_back(node.layout.directory(life.position));
    for (const std::string& directory : directories) {
      for (const pid_t pid : cgroup_processes(directory)) {
        node.log.warn_if(cgroup::move_process(node.layout, pid, life.origin.cgroups));
      }
    }
  }
  return dismantle(node, life.position, group);
}

void forget_attempt(Job& job) {
  job.group = nullptr;
  job.freezer_on.reset();
  job.memory_judged = false;
  job.record.pid.reset();
  job.init = {};
  job.image_lock = {};
  if (!job.life.earlier_runs) {
    job.record.started_at.reset();
    job.record.sampler.reset();
  }

  job.life.attempt.started.reset();
  if (job.life.origin.way == WayIn::kSpawn) {
    job.leader = {};
    job.life.attempt.leader.reset();
  }
}

Status move_on(Node& node, const JobPtr& job) {
  forget_attempt(*job);
  if (!job->life.was_queued) {
    TRY(node.store.erase(job->record.id));
    release(node, job);
  } else if ((job->life.attempt.end_reason && !job->life.attempt.requeue) ||
             (job->life.vacated && !job->record.comes_back)) {
    conclude(node, job);
  } else {
    job->life.attempt = {.leader = job->life.attempt.leader};
    transition(node, job, Trigger::kRequeued);
  }
  return {};
}

}  // namespace

Event failed_start_event(const Node& node, std::string_view cause) {
  const ClusterSettings& cluster = node.settings.cluster;
  return {.action = "notice",
          .rule = "health",
          .message = fmt::format("{} could not start it: {}", cluster.on ? cluster.name : "the node", cause)};
}

void abandon_for_fault(Node& node, const JobPtr& job, const Fault& fault) {
  constexpr Duration kFirstYield = std::chrono::seconds(15);
  constexpr int kMostDoublings = 5;
  node.health.report(fault);
  Life& life = job->life;
  life.was_queued |= may_wait(node, *job) && (is_detached(*job) || life.origin.way == WayIn::kAttach);
  if (!life.was_queued) {
    abandon_start(node, job, Refusal{.message = fault.message});
    return;
  }
  if (job->failed_starts++ < kMostDoublings) {
    note(node, *job, failed_start_event(node, fault.message));
  }
  if (life.terms) {
    life.attempt.end_reason = life.attempt.end_reason.value_or(EndReason::kNodeFailure);
    if (fault.may_be_the_jobs && node.link) {
      node.link->parts.suspect(life.terms->id);
    }
  } else if (fault.may_be_the_jobs && job->failed_starts > 1) {
    job->yields_until = instant_now() + kFirstYield * (1 << std::min(job->failed_starts - 1, kMostDoublings));
  }
  abandon_start(node, job, std::nullopt);
}

bool abandon_if_unwanted(Node& node, const JobPtr& job) {
  Life& life = job->life;
  const bool is_put_off = node.health.has(HealthCheck::kShutdown) && (is_detached(*job) || life.terms);
  if (life.origin.way != WayIn::kSpawn ||
      !(is_put_off || (life.attempt.end_reason && !life.attempt.requeue))) {
    return false;
  }
  if (life.terms) {
    life.attempt.end_reason = life.attempt.end_reason.value_or(EndReason::kNodeFailure);
  }
  life.was_queued = true;
  abandon_start(node, job, std::nullopt);
  return true;
}

void abandon_start(Node& node, const JobPtr& job, std::optional<Refusal> failure) {
  // A restore says why it failed only in words, so the disk is looked at again.
  if (failure && !job->record.parent && job->life.origin.way != WayIn::kAdopt &&
      (is_nodes_error(failure->code) || (job->life.was_queued && !check_room_in_store(node)))) {
    abandon_for_fault(
        node, job,
        {.message = failure->message, .may_be_the_jobs = failure->code == EAGAIN || failure->code == ENOMEM});
    return;
  }
  job->start_failure = std::move(failure);
  if (!job->life.was_queued) {
    // So that its caller's next try makes a job of its own.
    node.log.warn_if(node.store.forget_token(job->record.id));
  } else if (job->start_failure && job->life.vacated) {
    job->record.comes_back = false;
    note(node, *job, {.action = "notice", .rule = "checkpoint", .message = job->start_failure->message});
  } else if (job->start_failure && !job->life.attempt.end_reason) {
    job->life.attempt.end_reason = EndReason::kLaunchFailed;
    job->record.exit_code = job->start_failure->exit_status;
    note(node, *job, {.action = "end", .rule = "launch", .message = job->start_failure->message});
  }
  transition(node, job, Trigger::kGivenUp);
}

void enter_clearing(Node& node, const JobPtr& job) {
  node.workers.run([&node, life = job->life, group = job->group, leader = job->leader.get(),
                    init = job->init.get()] { return undo(node, life, group, leader, init); },
                   [&node, job](const Status& undone) {
                     const auto go_on = [&node, job, undone] {
                       if (const Status cleared = undone.and_then([&] { return move_on(node, job); });
                           !cleared) {
                         node.log.warn(cleared.error().message);
                         retry_phase(node, job);
                       }
                     };
                     undone ? run_epilog(node, job, go_on) : go_on();
                   });
}

}  // namespace bridle
