// Puts most of a job's memory on disk before the job is stopped, where the kernel tracks the pages that
// change. It starts from the previous image if it can, and then copies in rounds while the job runs.
#pragma once

#include "checkpoint/criu/criu.h"
#include "checkpoint/images/image_store.h"

namespace bridle::checkpoint {

struct Precopy {
  bool is_tracked = false;
  int64_t layers = 0;
  int64_t rounds = 0;
  Bytes inherited;
  std::vector<ImageFile> files;  // of those layers, which are in the draft
};

// `dump` is the call for the final dump, and `memory` about how much the job has.
Result<Precopy> copy_ahead(const Order& order, const ImageStore& image_store, Criu& criu,
                           const CriuCall& dump, Bytes memory);

// The agent has measured the job before the rounds. What it uses during them belongs in its image too.
class UsageMeter {
 public:
  explicit UsageMeter(std::string cgroup);
  [[nodiscard]] Usage added_to(Usage usage) const;

 private:
  std::string cgroup_;
  std::string first_reading_;
  std::optional<Instant> running_since_;
};

}  // namespace bridle::checkpoint
