#pragma once

#include <string>
#include <vector>

#include "tests/support/sandbox.h"

namespace bridle::test {

// A private Slurm from tests/support/slurm_lab, which runs for as long as this does.
class Slurm {
 public:
  // Each setting is a Key=Value of slurm.conf.
  explicit Slurm(const Args& settings = {});
  Slurm(const Slurm&) = delete;
  Slurm& operator=(const Slurm&) = delete;
  ~Slurm();

  // The output of a bash script, which must succeed. `completed` lists the jobs that have ended.
  std::string shell(const std::string& script);
  // The processes of this Slurm that have one of those names.
  std::vector<pid_t> processes(const Args& names);

 private:
  Sandbox sandbox_;
  Process lab_;
  int scripts_ = 0;
};

}  // namespace bridle::test
