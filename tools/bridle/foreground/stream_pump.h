#pragma once

#include <poll.h>

#include <array>
#include <string>
#include <vector>

#include "common/util/handles.h"
#include "common/util/job_files.h"
#include "common/util/units.h"

namespace bridle::cli {

// Carries our standard streams to and from a job that the agent starts. The job has only pipes, which a
// restore can replace with others. We hold both ends of each, so that they outlast a vacate.
class StreamPump {
 public:
  // For the streams that `paths` gives no file. Input from a file is added to them: a pipe would lose its
  // place.
  static Result<StreamPump> open(JobPaths& paths);

  // For each standard stream, our descriptor of the job's end, or -1.
  [[nodiscard]] std::vector<int> job_ends() const { return job_ends_; }

  // Pumps until one of `others` is ready, and returns false if the deadline comes first.
  Result<bool> pump(std::span<pollfd> others, std::optional<Instant> deadline);
  // Passes on what the job has written.
  void drain();

 private:
  struct Flow {
    int from = -1;
    int to = -1;
    Fd our_end;
    Fd job_end;
    std::string pending;

    [[nodiscard]] pollfd wanted() const;
    void advance();
  };

  Status add(int stream);

  std::vector<Flow> flows_;
  std::vector<int> job_ends_ = {-1, -1, -1};
};

}  // namespace bridle::cli
