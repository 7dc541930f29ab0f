// Chooses the memory that a restore leaves for later: of each large anonymous mapping, the pages that are in
// the image's layers, and so were not written in the job's last moments.
#pragma once

#include "checkpoint/images/image_store.h"
#include "checkpoint/paging/extents.h"

namespace bridle::checkpoint {

struct DeferredMemory {
  Extents extents;
  std::vector<AddressRange> huge;  // with no gaps, where an ordinary restore would have made huge pages
};

struct Deferral {
  std::map<pid_t, DeferredMemory> processes;  // by their ids in the job
  std::vector<Fd> files;                      // of the extents

  [[nodiscard]] Bytes size() const;
};

// Marks those pages, and no others, as lazy in the image. An ordinary restore ignores the marks.
Result<Deferral> defer_pages(const ImageStore::Image& image);

}  // namespace bridle::checkpoint
