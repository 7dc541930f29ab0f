#include "agent/checkpoint/joint_saves.h"

#include <fcntl.h>

#include "agent/checkpoint/operations.h"
#include "agent/checkpoint/saving.h"
#include "agent/lifecycle/deadlines.h"
#include "agent/lifecycle/ending.h"
#include "agent/lifecycle/suspension.h"
#include "checkpoint/network/private_network.h"

namespace bridle::agent {
namespace {

constexpr Duration kOrderPatience = std::chrono::milliseconds(500);
constexpr Duration kLinkRetry = std::chrono::seconds(1);

// Its image may yet count, so its processes stay frozen and its link closed.
bool awaits_commit_of_vacate(const Job& job) {
  const auto& own = job.runtime.attempt.joint;
  const auto& order = job.runtime.desired->joint;
  return own && own->stage == JointStage::kSeal && order->number == own->number && order->vacate;
}

// A job must not run on past its limit, or into a drain, because the controller is away.
void park_if_unanswered(Checkpoints& checkpoints, const JobPtr& job) {
  const auto& wished = job->runtime.attempt.wished_save;
  if (!wished || wished->action != Action::kVacate || job->watches.wish) {
    return;
  }
  job->watches.wish = checkpoints.core.loop.after(
      kOrderPatience, while_alive(job, [&checkpoints](const JobPtr& due) {
        due->watches.wish = {};
        if (due->phase() == Phase::kRunning && due->runtime.attempt.wished_save && !is_being_dumped(*due) &&
            !awaits_commit_of_vacate(*due) && !is_suspended_for(*due, SuspendReason::kCluster)) {
          due->saving.is_parked = true;
          set_suspended(checkpoints.core, due, SuspendReason::kCluster, true);
          suspension_changed(checkpoints.lifecycle, due);
        }
        park_if_unanswered(checkpoints, due);
      }));
}

void keep_link_open(Checkpoints& checkpoints, const JobPtr& job) {
  SaveProgress& saving = job->saving;
  if (saving.link_is_open || saving.is_opening_link || !job->is_active() || job->runtime.vacated ||
      job->runtime.desired->phase == DesiredPhase::kPrepare || awaits_commit_of_vacate(*job)) {
    return;
  }
  saving.is_opening_link = true;
  checkpoints.core.workers.run(
      [init = std::make_shared<Fd>(fcntl(job->init.get(), F_DUPFD_CLOEXEC, 0))] {
        return checkpoint::set_link(init->get(), true);
      },
      [&checkpoints, job](const Status& opened) {
        const auto go_on = while_alive(job, [&checkpoints](const JobPtr& same) {
          same->saving.is_opening_link = false;
          follow_joint_order(checkpoints, same);
        });
        job->saving.link_is_open = opened.has_value();
        if (opened) {
          go_on();
        } else if (job->phase() == Phase::kRunning) {
          checkpoints.core.log.warn(opened.error().message);
          job->watches.link = checkpoints.core.loop.after(kLinkRetry, go_on);
        }
      });
}

void take_commit(Checkpoints& checkpoints, const JobPtr& job) {
  Attempt& attempt = job->runtime.attempt;
  const int64_t generation = job->runtime.desired->image_generation;
  job->record.image = {generation, time_now(), attempt.joint.value_or(JointProgress()).size};
  job->saving.failures = 0;
  attempt.tracked_generation = attempt.joint_is_tracked ? generation : 0;
  if (attempt.joint_serves_wish) {
    attempt.wished_save.reset();
  }
  save_eventually(checkpoints.core, *job);
  run_operation(checkpoints, nullptr, order_for(checkpoints.core, checkpoint::Task::kPrune, *job),
                [&checkpoints, job](const checkpoint::Outcome& outcome) {
                  checkpoints.core.log.warn(outcome.error.value_or(""));
                });
}

void leave_for_good(Checkpoints& checkpoints, const JobPtr& job) {
  Attempt& attempt = job->runtime.attempt;
  attempt.joint.reset();
  attempt.wished_save.reset();
  job->runtime.vacated = Verdict{.job = job->record.id, .action = Action::kVacate, .rule = Rule::kCluster};
  let_go_of_frozen(checkpoints.lifecycle, job);
  tell_awaiting_save(*job, {});
}

// Unless the controller has given up, it tries again, and the wish stands.
void go_on_after_save(Checkpoints& checkpoints, const JobPtr& job) {
  Attempt& attempt = job->runtime.attempt;
  const JointOrder order = *job->runtime.desired->joint;
  const bool has_failed = order.number == attempt.joint->number && order.stage == JointStage::kAbort;
  const Error error{order.error, order.is_nodes_fault ? EIO : 0};
  attempt.joint.reset();
  if (job->group) {
    freeze_leaf(checkpoints.core, *job, false);
  }
  if (has_failed && attempt.joint_serves_wish) {
    fall_back(checkpoints.lifecycle, job, *std::exchange(attempt.wished_save, std::nullopt), error);
    tell_awaiting_save(*job, Failure(error));
  } else if (!attempt.wished_save) {
    tell_awaiting_save(*job, {});
  }
  attempt.joint_serves_wish = false;
  save_eventually(checkpoints.core, *job);
  checkpoints.core.job_changed.notify(*job);
  keep_saving(checkpoints.lifecycle, job);
  review_deadlines(checkpoints.lifecycle, job);
}

void join_save(Checkpoints& checkpoints, const JobPtr& job, const JointOrder& order) {
  Attempt& attempt = job->runtime.attempt;
  if (std::exchange(job->saving.is_parked, false)) {
    set_suspended(checkpoints.core, job, SuspendReason::kCluster, false);
  }
  attempt.joint = {.number = order.number};
  attempt.joint_serves_wish =
      attempt.wished_save && (order.vacate || attempt.wished_save->action != Action::kVacate);
  attempt.joint_is_tracked = false;
  attempt.saves = {{.job = job->record.id, .action = order.vacate ? Action::kVacate : Action::kCheckpoint}};
  begin_save(checkpoints, job);
}

}  // namespace

void wish_for_save(Checkpoints& checkpoints, const JobPtr& job, const Verdict& verdict) {
  Attempt& attempt = job->runtime.attempt;
  if (job->runtime.vacated || (attempt.wished_save && attempt.wished_save->action == Action::kVacate)) {
    return;
  }
  attempt.wished_save = verdict;
  attempt.joint_serves_wish = attempt.joint && job->runtime.desired->joint->vacate;
  save_eventually(checkpoints.core, *job);
  checkpoints.core.job_changed.notify(*job);
  park_if_unanswered(checkpoints, job);
}

std::optional<SaveWish> wish_of(const Job& job) {
  const auto& wished = job.runtime.attempt.wished_save;
  if (!wished || job.phase() != Phase::kRunning) {
    return std::nullopt;
  }
  return SaveWish{wished->action == Action::kVacate, allows_live_copy(*wished), wished->rule,
                  wished->message};
}

void follow_joint_order(Checkpoints& checkpoints, const JobPtr& job) {
  if (!is_virtual_node(*job) || !job->is_active() || is_being_dumped(*job) || job->runtime.vacated ||
      job->runtime.attempt.is_harmed) {
    return;
  }
  const DesiredState& desired = *job->runtime.desired;
  const JointOrder order = desired.joint.value_or(JointOrder{.stage = JointStage::kCommit});
  const auto& own = job->runtime.attempt.joint;
  const bool is_to_end = desired.phase == DesiredPhase::kEnd;
  if (desired.image_generation > job->record.image.value_or(Image()).generation) {
    take_commit(checkpoints, job);
  }
  if (order.vacate && order.stage == JointStage::kCommit && !is_to_end && !job->runtime.attempt.end_reason) {
    leave_for_good(checkpoints, job);
    return;
  }
  if (own && (order.number != own->number || order.is_decided() || is_to_end)) {
    go_on_after_save(checkpoints, job);
  }
  keep_link_open(checkpoints, job);
  park_if_unanswered(checkpoints, job);
  // The operation closes the link, and must not be overtaken by its opening.
  if (!own && order.stage <= JointStage::kHold && !is_to_end && !job->saving.is_opening_link) {
    join_save(checkpoints, job, order);
  }
}

void end_joint_dump(Checkpoints& checkpoints, const JobPtr& job, const checkpoint::Outcome& outcome) {
  Attempt& attempt = job->runtime.attempt;
  attempt.joint = {.number = attempt.joint->number,
                   .stage = outcome.generation > 0 ? JointStage::kSeal : JointStage::kAbort,
                   .generation = outcome.generation,
                   .size = outcome.size,
                   .written = outcome.written,
                   .pause = outcome.pause,
                   .error = outcome.error.value_or(""),
                   .is_nodes_fault = outcome.is_nodes_fault,
                   .may_pass = outcome.may_pass};
  attempt.is_harmed = outcome.harmed && job->record.image;
  attempt.joint_is_tracked = outcome.is_tracked;
  attempt.saves.clear();
  job->saving.link_is_open = false;
  apply_suspension(checkpoints.core, job);
  if (job->group && !awaits_commit_of_vacate(*job) && !attempt.is_harmed) {
    freeze_leaf(checkpoints.core, *job, false);
  }
  save_eventually(checkpoints.core, *job);
  checkpoints.core.job_changed.notify(*job);
  if (job->is_active() && (attempt.leader_gone || !job->leader)) {
    on_leader_exit(checkpoints.lifecycle, job);
  }
  follow_joint_order(checkpoints, job);
}

}  // namespace bridle::agent
