// The memory that one running process still lacks, which it gets through its userfaultfd.
#pragma once

#include <linux/userfaultfd.h>

#include "checkpoint/paging/extents.h"
#include "common/util/handles.h"
#include "common/util/result.h"
#include "common/util/units.h"

namespace bridle::checkpoint {

// Once the descriptor is closed, whatever is still missing reads as zeros. So after an error the process must
// be killed before this is destroyed.
class AddressSpace {
 public:
  AddressSpace(Fd faults, Extents missing) : faults_(std::move(faults)), missing_(std::move(missing)) {}

  // For when `descriptor` is readable. Gives the process the pages that it waits for, and follows those that
  // it has moved or freed. Each process that it has forked lacks the same pages, and is added to `forks`.
  Status serve(std::vector<AddressSpace>& forks);
  // Loads up to so many bytes that nobody waits for yet. Returns whether it got anywhere.
  Result<bool> load_ahead(uint64_t most);

  [[nodiscard]] int descriptor() const { return faults_.get(); }
  // None, once the process is found to have gone.
  [[nodiscard]] uint64_t missing_bytes() const { return missing_.bytes(); }
  [[nodiscard]] Duration age() const { return instant_now() - born_; }

 private:
  Status follow(const uffd_msg& message, std::vector<AddressSpace>& forks);
  Status follow_move(AddressRange from, uint64_t to);
  Status serve_fault(uint64_t address);
  Result<bool> load(Extent extent, uint64_t most);

  Fd faults_;
  Extents missing_;
  // Of the events since a page last went in, which may have come out of order.
  Extents just_moved_;
  bool has_just_forked_ = false;
  Instant born_ = instant_now();
  std::optional<Instant> refused_since_;
};

}  // namespace bridle::checkpoint
