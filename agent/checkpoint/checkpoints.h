#pragma once

#include "agent/lifecycle/lifecycle.h"

namespace bridle::agent {

class Checkpoints final : public Checkpointer {
 public:
  Checkpoints(Lifecycle& its_lifecycle, Result<HelperProgram> its_program)
      : core(its_lifecycle.core), lifecycle(its_lifecycle), program(std::move(its_program)) {
    lifecycle.checkpointer = this;
  }

  void restore_or_launch(const JobPtr& job, const Done& launch) override;
  void resume_saves(const JobPtr& job) override;
  void save(const JobPtr& job, const Verdict& verdict) override;
  void follow_order(const JobPtr& job) override;
  void judge_exit(const JobPtr& job, const Done& done) override;
  void retire_images(const JobPtr& job, const Done& done) override;

  Core& core;
  Lifecycle& lifecycle;
  const Result<HelperProgram> program;  // bridle-checkpoint
  Subscribers<const JobRecord&> image_expired;
  int operations = 0;  // that this agent has started, and that have not ended
};

}  // namespace bridle::agent
