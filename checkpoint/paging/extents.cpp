#include "checkpoint/paging/extents.h"

#include <algorithm>

namespace bridle::checkpoint {

Extent Extent::clipped_to(AddressRange bounds) const {
  const uint64_t start = std::max(range.start, bounds.start);
  return {{start, std::min(range.end, bounds.end)}, file, offset + (start - range.start)};
}

void Extents::add(const Extent& extent) {
  by_end_[extent.range.end] = extent;
  bytes_ += extent.range.size();
}

void Extents::remove(AddressRange range) {
  for (const Extent& piece : within(range)) {
    const Extent whole = by_end_.extract(by_end_.upper_bound(piece.range.start)).mapped();
    bytes_ -= whole.range.size();
    for (const AddressRange rest : {AddressRange{whole.range.start, piece.range.start},
                                    AddressRange{piece.range.end, whole.range.end}}) {
      if (rest.size() > 0) {
        add(whole.clipped_to(rest));
      }
    }
  }
}

std::vector<Extent> Extents::within(AddressRange range) const {
  std::vector<Extent> found;
  for (auto next = by_end_.upper_bound(range.start);
       range.size() > 0 && next != by_end_.end() && next->second.range.start < range.end; ++next) {
    found.push_back(next->second.clipped_to(range));
  }
  return found;
}

std::optional<Extent> Extents::first_from(uint64_t address) const {
  const auto found = by_end_.upper_bound(address);
  return found == by_end_.end() ? std::nullopt
                                : std::optional(found->second.clipped_to({address, UINT64_MAX}));
}

}  // namespace bridle::checkpoint
