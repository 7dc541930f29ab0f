#pragma once

#include "agent/accounting/measure.h"
#include "agent/core/event_log.h"
#include "agent/launch/allocation.h"

namespace bridle::agent {

// The points at which checkpoints take part in the life of a job.
class Checkpointer {
 public:
  using Done = std::function<void()>;
  virtual ~Checkpointer() = default;

  // For a job whose cgroups are ready. `launch` starts its command, if that is what it needs.
  virtual void restore_or_launch(const JobPtr& job, const Done& launch) = 0;
  // For a job that has begun to run, or been taken up from an earlier agent.
  virtual void resume_saves(const JobPtr& job) = 0;
  virtual void save(const JobPtr& job, const Verdict& verdict) = 0;
  // For a virtual node whose desired state has changed.
  virtual void follow_order(const JobPtr& job) = 0;
  // Once its processes have gone, and its status is known: settles whether it has saved itself.
  virtual void judge_exit(const JobPtr& job, const Done& done) = 0;
  virtual void retire_images(const JobPtr& job, const Done& done) = 0;
};

// Takes jobs from phase to phase. Their state is in the jobs themselves.
struct Lifecycle {
  Core& core;
  Launcher& launcher;
  Accounting& accounting;
  // Runs on a worker. It is the one step that needs root, and so tests give another.
  const std::function<Prepared(const AllocationOrder&)> allocate;
  Checkpointer* checkpointer = nullptr;

  Subscribers<> room_changed;  // a job may have freed or taken some
  Subscribers<const JobPtr&> joined_queue;
  Subscribers<const JobPtr&> began_running;
};

// The one place where a job changes phase: it stores the change, runs the new phase's entry action and tells
// those who wait. A trigger that means nothing in the job's phase is ignored.
void transition(Lifecycle& lifecycle, const JobPtr& job, Trigger trigger);

// Runs the entry action of the job's present phase, for a job that is new or has been taken up.
void enter_phase(Lifecycle& lifecycle, const JobPtr& job);

// The one place where verdicts are carried out and recorded.
void carry_out(Lifecycle& lifecycle, const Verdict& verdict);
// Settles why a job ends, ahead of carrying that verdict out.
void decide_end(Core& core, Job& job, const Verdict& verdict);

// The entry actions, for lifecycle.cpp alone.
void enter_queued(Lifecycle& lifecycle, const JobPtr& job);
void enter_starting(Lifecycle& lifecycle, const JobPtr& job);
void enter_clearing(Lifecycle& lifecycle, const JobPtr& job);
void enter_running(Lifecycle& lifecycle, const JobPtr& job);
void enter_ending(Lifecycle& lifecycle, const JobPtr& job);
void enter_killing(Lifecycle& lifecycle, const JobPtr& job);
void enter_finishing(Lifecycle& lifecycle, const JobPtr& job);
void enter_ended(Lifecycle& lifecycle, const JobPtr& job);

}  // namespace bridle::agent
