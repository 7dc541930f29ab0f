#include "agent/jobs/finishing.h"

#include <sys/wait.h>

#include "agent/checkpoints/errands.h"
#include "agent/checkpoints/followers.h"
#include "agent/checkpoints/images.h"
#include "agent/checkpoints/self_saving.h"
#include "agent/cluster/link.h"
#include "agent/cluster/saved_parts.h"
#include "agent/health/hooks.h"
#include "agent/jobs/delivery.h"
#include "agent/jobs/ending.h"
#include "agent/jobs/history.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/measure.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/shutdown.h"
#include "agent/jobs/strays.h"
#include "common/base/unit_text.h"

namespace bridle {
namespace {

constexpr auto kRetryInterval = std::chrono::seconds(1);

struct LastLook {
  std::vector<pid_t> strays;  // if there were any, the job is not over
  Usage usage;
  std::optional<LeaderExit> leader_exit;
};

LastLook take_last_look(const Node& node, const std::shared_ptr<const cgroup::Group>& group, Usage usage,
                        bool sampled) {
  LastLook look{.usage = std::move(usage)};
  if (!group) {
    return look;
  }
  if (node.sampler->had_strays(group->id())) {
    look.strays = return_strays(node, node.sampler->find_strays().value_or(std::vector<Stray>()), *group);
  }
  if (look.strays.empty()) {
    const auto measurement = node.sampler->finish(group->id());
    combine_usage(*group, measurement && sampled ? std::optional(measurement->usage) : std::nullopt,
                  look.usage);
    look.leader_exit = measurement ? measurement->leader_exit : std::nullopt;
  }
  return look;
}

void take_exit_status(Job& job, const LeaderExit& exit) {
  if (WIFSIGNALED(exit.wait_status)) {
    job.record.signal = WTERMSIG(exit.wait_status);
  } else {
    job.record.exit_code = WEXITSTATUS(exit.wait_status);
  }
  // The kernel's time is right even if the agent was away.
  if (exit.time) {
    job.life.attempt.leader_gone = exit.time;
  }
}

std::string how_it_finished(const JobRecord& record) {
  std::string text = "its first process's exit status is unknown";
  if (!record.started_at) {
    text = "it never started";
  } else if (record.signal) {
    text = fmt::format("its first process was ended by {}", format_signal(*record.signal));
  } else if (record.exit_code) {
    text = fmt::format("its first process exited with status {}", *record.exit_code);
  }
  if (const auto& victim = record.usage.sampled.oom_victim) {
    text += fmt::format("; the kernel had killed {} (pid {}) for memory", victim->name, victim->pid);
  }
  return text;
}

// A job that runs its command again has its limits afresh. One that goes on from an image does not.
void wait_to_run_again(Node& node, const JobPtr& job) {
  JobRecord& record = job->record;
  const auto& vacated = job->life.vacated;
  // A drain or a shutdown gave its room to no other job.
  const auto reason = job->life.attempt.end_reason;
  job->life.displaced = vacated ? vacated->hold != Hold::kDrain
                                : reason != EndReason::kDrained && reason != EndReason::kNodeFailure;
  job->life.earlier_runs = record.usage;
  job->life.attempt = {};
  job->life.was_queued = true;
  if (!vacated) {
    record.uncharged = {record.usage.cpu.value_or(Duration(0)), record.usage.wall.value_or(Duration(0))};
    record.restarts += record.image ? 0 : 1;
  }
  transition(node, job, Trigger::kGivenUp);
}

void close_run(Node& node, const JobPtr& job, LastLook look) {
  if (const auto status = job->life.attempt.wait_status; status && !look.leader_exit) {
    look.leader_exit = {.wait_status = *status};
  }
  if (look.leader_exit) {
    take_exit_status(*job, *look.leader_exit);
  }
  read_clock(*job, look.usage);
  job->record.usage = with_earlier_runs(look.usage, job->life.earlier_runs);
  job->record.announced_stop.reset();
  job->record.throttled_cpus.reset();
  judge_own_exit(node, job, [&node, job] {
    const auto& vacated = job->life.vacated;
    // Where a cluster's job goes on is for the controller to say.
    job->record.comes_back = vacated && vacated->comes_back && !job->life.terms;
    job->life.attempt.requeue &= !job->life.terms;
    if (vacated || job->life.attempt.requeue) {
      job->record.exit_code = job->record.signal = std::nullopt;
    }
    if (job->record.comes_back || job->life.attempt.requeue) {
      wait_to_run_again(node, job);
    } else {
      conclude(node, job);
    }
  });
}

void settle(Node& node, Job& job) {
  report_soon(node, job);
  job.settled = true;
  continue_foreground(job);
  notify_observers(job);
}

Status retire(Node& node, const Job& job) {
  return node.store.batch([&]() -> Status {
    TRY(is_detached(job) && job.record.state == JobState::kEnded
            ? node.store.keep_for_rerun(job.record, encode(job.life))
            : Status());
    return node.store.retire(job.record.id);
  });
}

// Then its files must stay as it left them.
bool goes_on_elsewhere(const Job& job) {
  const JobRecord& record = job.record;
  const auto& terms = job.life.terms;
  return terms && record.reason == EndReason::kNodeFailure &&
         (!record.started_at || record.sharing.outlasts_its_node(record.image || terms->generation > 0));
}

void clear_away(Node& node, const JobPtr& job) {
  node.workers.run(
      [&node, position = job->life.position, group = job->group, init = job->init.get()] {
        kill_and_reap(init);
        return dismantle(node, position, group);
      },
      [&node, job](const Status& removed) {
        const Status retired = removed.and_then([&] { return retire(node, *job); });
        if (retired) {
          release(node, job);
          return;
        }
        if (!job->settled) {
          node.log.warn(retired.error().message);
        }
        settle(node, *job);
        retry_phase(node, job);
      });
}

void store_and_clear_away(Node& node, const JobPtr& job) {
  if (job->unsaved && !save(node, *job)) {
    settle(node, *job);
    retry_phase(node, job);
    return;
  }
  if (job->leader) {
    reap(job->leader.get());
  }
  clear_away(node, job);
}

}  // namespace

void enter_finishing(Node& node, const JobPtr& job) {
  job->watches = {};
  node.workers.run(
      [&node, group = job->group, usage = Usage{.leftover_processes = job->record.usage.leftover_processes},
       sampled = !job->life.sampling_has_gap, position = job->life.position,
       is_followed = job->record.sharing.saving.by.has_value()] {
        if (is_followed) {
          stop_follower(node, position);
        }
        return take_last_look(node, group, usage, sampled);
      },
      [&node, job](const LastLook& look) {
        if (!look.strays.empty()) {
          note_strays(node, *job, look.strays);
          job->life.attempt.kill_at = instant_now();
          transition(node, job, Trigger::kKill);
          return;
        }
        run_epilog(node, job, [&node, job, look] { close_run(node, job, look); });
      });
}

void finalise_record(Node& node, Job& job) {
  JobRecord& record = job.record;
  const Attempt& attempt = job.life.attempt;
  record.reason = attempt.end_reason.value_or(record.signal ? EndReason::kSignaled : EndReason::kExited);
  const Duration since_end = attempt.leader_gone ? instant_now() - *attempt.leader_gone : Duration(0);
  record.ended_at = std::max(time_now() - since_end, record.started_at.value_or(record.submitted_at));
  close_history(record);
  ++node.tallies.ended[*record.reason];
  note(node, job,
       {.action = "finish",
        .rule = std::string(word_for(*record.reason)),
        .message = how_it_finished(record)});
}

void conclude(Node& node, const JobPtr& job) {
  job->record.comes_back = false;
  if (job->life.vacated) {
    job->record.pid.reset();
  } else {
    finalise_record(node, *job);
  }
  transition(node, job, Trigger::kConcluded);
}

// Until the record is stored, the zombie, the cgroups and the sampler stay as they are: a successor could
// work it out from them again.
void enter_ended(Node& node, const JobPtr& job) {
  job->watches = {};
  review_room_soon(node);
  retire_images(node, job, [&node, job] {
    const auto go_on = [&node, job] { store_and_clear_away(node, job); };
    goes_on_elsewhere(*job) ? go_on() : deliver_ending(node, job, go_on);
  });
}

Status dismantle(const Node& node, const cgroup::Position& position,
                 const std::shared_ptr<const cgroup::Group>& group) {
  rmdir(errand_cgroup(node, position).c_str());
  stop_follower(node, position);
  TRY(cgroup::remove(node.layout, position));
  if (group) {
    node.sampler->forget(group->id());
  }
  return {};
}

void release(Node& node, const JobPtr& job) {
  job->watches = {};
  node.jobs.remove(*job);
  job->home = nullptr;
  node.homes.release_unused_soon();
  review_room_soon(node);
  settle(node, *job);
  if (job->life.terms && job->record.image) {
    watch_saved_parts(node);
  }
  if (const JobPtr parent = node.jobs.parent_of(*job); parent && parent->phase() != Phase::kRunning) {
    look_at_ending(node, parent);
  }
}

void retry_phase(Node& node, const JobPtr& job) {
  job->watches.retry = node.loop.after(
      kRetryInterval, while_alive(job, [&node](const JobPtr& due) { enter_phase(node, due); }));
}

}  // namespace bridle
