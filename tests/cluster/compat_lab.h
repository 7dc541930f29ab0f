#pragma once

#include "tests/cluster/lab.h"

namespace bridle::test {

// A cluster whose users have Slurm's and PBS's commands first on their PATH.
class CompatLab : public Lab {
 public:
  explicit CompatLab(const LabOptions& options = {});

  // As the owner.
  [[nodiscard]] Outcome as_user(const std::string& script, Seconds timeout = Seconds(60)) const;
  // Its output. It must succeed.
  std::string says(const std::string& script, Seconds timeout = Seconds(60)) const;
  // Into the working directory, from tests/compat.
  void copy_in(const std::string& name) const;
};

}  // namespace bridle::test
