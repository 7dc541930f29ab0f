#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace bridle::checkpoint {

struct AddressRange {
  uint64_t start = 0;
  uint64_t end = 0;

  [[nodiscard]] uint64_t size() const { return end - start; }
  auto operator<=>(const AddressRange&) const = default;
};

// A piece of a process's memory, and where an image has it.
struct Extent {
  AddressRange range;
  int file = -1;
  uint64_t offset = 0;

  // The ranges must overlap.
  [[nodiscard]] Extent clipped_to(AddressRange bounds) const;
};

// None of them overlap.
class Extents {
 public:
  void add(const Extent& extent);
  void remove(AddressRange range);

  // In order, and clipped to the range.
  [[nodiscard]] std::vector<Extent> within(AddressRange range) const;
  [[nodiscard]] std::optional<Extent> first_from(uint64_t address) const;
  [[nodiscard]] uint64_t bytes() const { return bytes_; }

 private:
  std::map<uint64_t, Extent> by_end_;
  uint64_t bytes_ = 0;
};

}  // namespace bridle::checkpoint
