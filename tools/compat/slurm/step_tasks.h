#pragma once

#include "tools/bridle/steps/remote_step.h"
#include "tools/compat/slurm/step_layout.h"

// Gives each task of an srun its variables, command, files and CPUs.
namespace bridle::compat::slurm {

struct PlacedStep {
  const Draft& asked;
  const JobBrief& job;
  StepSize size;
  std::vector<NodeShare> shares;
  int64_t number = 0;
};

struct PlannedStep {
  cli::RemoteStep remote;
  std::vector<Fd> files;  // that it writes through us
};

Result<PlannedStep> plan_tasks(const PlacedStep& step, std::vector<std::string> environment);

}  // namespace bridle::compat::slurm
