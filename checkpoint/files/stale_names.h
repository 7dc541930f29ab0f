// A process can hold a file by a name that has gone while the file has another, as with every named
// semaphore.
#pragma once

#include "checkpoint/survey/survey.h"

namespace bridle::checkpoint {

// While this lives the old names are there again, so that CRIU takes them for ordinary files. The owner makes
// them.
class StaleNames {
 public:
  explicit StaleNames(const Credentials& owner) : owner_(owner) {}
  StaleNames(const StaleNames&) = delete;
  StaleNames& operator=(const StaleNames&) = delete;
  ~StaleNames() { remove(); }

  Status make(const std::vector<Member>& members);
  // Returns them, each with the file's true name.
  std::vector<Alias> remove();

 private:
  const Credentials& owner_;
  std::vector<Alias> made_;
};

// Gives each such holding its file's true name, or fails if that is not in the same directory.
Status resolve_stale_names(std::vector<Member>& members, const Credentials& owner);

}  // namespace bridle::checkpoint
