// Sets of an array's indexes. Their size in memory goes by how irregular they are, not by how many they hold.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/util/fields.h"

namespace bridle {

constexpr int64_t kHighestIndex = 9'999'999;

struct IndexRange {
  int64_t first = 0;
  int64_t last = 0;  // a member
  int64_t step = 1;

  [[nodiscard]] int64_t size() const { return (last - first) / step + 1; }
  bool operator==(const IndexRange&) const = default;
  BRIDLE_FIELDS(first, last, step);
};

struct IndexSet {
  std::vector<IndexRange> ranges;  // each ends before the next begins

  [[nodiscard]] bool empty() const { return ranges.empty(); }
  [[nodiscard]] int64_t size() const;
  // For one that has come over a socket.
  [[nodiscard]] bool is_well_formed() const;
  // Null unless the index is a member.
  [[nodiscard]] const IndexRange* range_of(int64_t index) const;
  [[nodiscard]] bool contains(int64_t index) const { return range_of(index) != nullptr; }
  // The least member that is not below `from`.
  [[nodiscard]] std::optional<int64_t> next(int64_t from = 0) const;
  [[nodiscard]] std::vector<int64_t> members() const;

  // The index must be above every member.
  void append(int64_t index);
  // For a subset of `whole`. Each of its ranges then lies in one of those of `whole`, and has the same step.
  void insert(int64_t index, const IndexSet& whole);
  bool erase(int64_t index);
  // Takes all the members of another subset of the same whole.
  void take_all(IndexSet& other, const IndexSet& whole);

  bool operator==(const IndexSet&) const = default;
  BRIDLE_FIELDS(ranges);
};

std::optional<int64_t> next_in_both(const IndexSet& one, const IndexSet& other, int64_t from = 0);
IndexSet intersection(const IndexSet& one, const IndexSet& other);

}  // namespace bridle
