#pragma once

#include "tools/compat/dialects/draft.h"

// A job with no command of its own, which lasts for as long as the salloc or srun that asked for it.
//
// Its first process is a step that runs nothing. A child of ours, in a session of its own, keeps the stream
// to that step alive. So the job outlasts Ctrl-Z, and ends when this process does, in whatever way.
namespace bridle::compat::slurm {

// Names the file in which the steps of one job share out its slots.
constexpr const char* kStepLocksVariable = "BRIDLE_STEP_LOCKS";

class Allocation {
 public:
  // Waits until the job runs. A signal meanwhile cancels it.
  static Result<Allocation> obtain(Draft& draft, bool announces);

  [[nodiscard]] const JobRecord& job() const { return job_; }
  // The job's variables, with those by which srun finds it.
  [[nodiscard]] const std::vector<std::string>& environment() const { return environment_; }
  // Readable once the job has been ended by someone else.
  [[nodiscard]] int revocation_fd() const { return keeper_.get(); }
  // Ends the job with that exit status, and waits for that.
  Result<JobRecord> release(int exit_status);

 private:
  JobRecord job_;
  std::vector<std::string> environment_;
  Fd keeper_;
  Fd step_locks_;
};

}  // namespace bridle::compat::slurm
