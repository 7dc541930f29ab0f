#include "common/model/index_set.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace bridle {
namespace {

// The first range that does not end before the index.
auto reaching(auto& ranges, int64_t index) {
  return std::ranges::lower_bound(ranges, index, {}, &IndexRange::last);
}

}  // namespace

int64_t IndexSet::size() const {
  int64_t count = 0;
  for (const IndexRange& range : ranges) {
    count += range.size();
  }
  return count;
}

bool IndexSet::is_well_formed() const {
  int64_t before = -1;
  return std::ranges::all_of(ranges, [&](const IndexRange& range) {
    return range.first > std::exchange(before, range.last) && range.first <= range.last &&
           range.last <= kHighestIndex && range.step > 0 && range.step <= kHighestIndex &&
           (range.last - range.first) % range.step == 0;
  });
}

const IndexRange* IndexSet::range_of(int64_t index) const {
  const auto range = reaching(ranges, index);
  return range != ranges.end() && range->first <= index && (index - range->first) % range->step == 0
             ? &*range
             : nullptr;
}

std::optional<int64_t> IndexSet::next(int64_t from) const {
  const auto range = reaching(ranges, from);
  if (range == ranges.end()) {
    return std::nullopt;
  }
  return range->last - (range->last - std::max(from, range->first)) / range->step * range->step;
}

std::vector<int64_t> IndexSet::members() const {
  std::vector<int64_t> all;
  for (const auto& [first, last, step] : ranges) {
    for (int64_t index = first; index <= last; index += step) {
      all.push_back(index);
    }
  }
  return all;
}

void IndexSet::append(int64_t index) {
  const size_t count = ranges.size();
  if (count > 0 && ranges.back().last + ranges.back().step == index) {
    ranges.back().last = index;
  } else if (count > 1 && ranges.back().size() == 1 && ranges[count - 2].size() == 1 &&
             index - ranges.back().last == ranges.back().last - ranges[count - 2].last) {
    // It takes three to show a step.
    const int64_t step = index - ranges.back().last;
    ranges.pop_back();
    ranges.back() = {ranges.back().first, index, step};
  } else {
    ranges.push_back({index, index});
  }
}

void IndexSet::insert(int64_t index, const IndexSet& whole) {
  const IndexRange* home = whole.range_of(index);
  if (home == nullptr || contains(index)) {
    return;
  }
  auto added = ranges.insert(reaching(ranges, index), {index, index, home->step});
  if (const auto after = added + 1;
      index < home->last && after != ranges.end() && after->first == index + home->step) {
    added->last = after->last;
    ranges.erase(after);
  }
  if (index > home->first && added != ranges.begin() && (added - 1)->last == index - home->step) {
    (added - 1)->last = added->last;
    ranges.erase(added);
  }
}

bool IndexSet::erase(int64_t index) {
  if (!contains(index)) {
    return false;
  }
  const auto range = reaching(ranges, index);
  const auto [first, last, step] = *range;
  if (first == last) {
    ranges.erase(range);
  } else if (index == first) {
    range->first += step;
  } else {
    range->last = index - step;
    ranges.insert(range + 1, index == last ? 0 : 1, {index + step, last, step});
  }
  return true;
}

void IndexSet::take_all(IndexSet& other, const IndexSet& whole) {
  std::vector<IndexRange> all;
  std::ranges::merge(std::exchange(ranges, {}), std::exchange(other.ranges, {}), std::back_inserter(all), {},
                     &IndexRange::first, &IndexRange::first);
  for (const IndexRange& range : all) {
    if (!ranges.empty() && ranges.back().last + range.step == range.first &&
        whole.range_of(range.first) == whole.range_of(ranges.back().last)) {
      ranges.back().last = range.last;
    } else {
      ranges.push_back(range);
    }
  }
}

std::optional<int64_t> next_in_both(const IndexSet& one, const IndexSet& other, int64_t from) {
  for (auto index = one.next(from); index;) {
    const auto others = other.next(*index);
    if (!others || others == index) {
      return others;
    }
    index = one.next(*others);
  }
  return std::nullopt;
}

IndexSet intersection(const IndexSet& one, const IndexSet& other) {
  IndexSet both;
  for (auto index = next_in_both(one, other); index; index = next_in_both(one, other, *index + 1)) {
    both.append(*index);
  }
  return both;
}

}  // namespace bridle
