#include "common/text/array_text.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {
namespace {

Result<int64_t> parse_index(std::string_view text, std::string_view item) {
  text = trim(text);
  if (text.empty() || text.find_first_not_of("0123456789") != std::string_view::npos) {
    return fail("{} is not an index or a range; write it as in 7, 1-100 or 1-100:2", quote(item));
  }
  const auto number = to_number<int64_t>(text);
  return number && number <= kHighestIndex
             ? Result<int64_t>(*number)
             : fail("{} is too large: the highest index is {}", quote(item), kHighestIndex);
}

Result<IndexRange> parse_range(std::string_view item) {
  const size_t colon = std::min(item.find(':'), item.size());
  const size_t dash = std::min(item.find('-'), colon);
  IndexRange range{.first = TRY(parse_index(item.substr(0, dash), item))};
  range.last = dash == colon ? range.first : TRY(parse_index(item.substr(dash + 1, colon - dash - 1), item));
  range.step = colon == item.size() ? 1 : TRY(parse_index(item.substr(colon + 1), item));
  if (dash == colon && colon != item.size()) {
    return fail("{} has a step and no range; write FIRST-LAST:STEP", quote(item));
  }
  if (range.last < range.first) {
    return fail("the range {} is reversed; write {}-{}", quote(item), range.last, range.first);
  }
  if (range.step == 0) {
    return fail("the step of {} is 0; it must be at least 1", quote(item));
  }
  range.last -= (range.last - range.first) % range.step;
  return range;
}

Result<IndexSet> without_overlaps(const IndexSet& given) {
  if (given.size() > 2 * (kHighestIndex + 1)) {
    return fail("its ranges overlap too much; name each index once");
  }
  std::vector<bool> is_member(std::ranges::max(given.ranges, {}, &IndexRange::last).last + 1);
  for (const auto& [first, last, step] : given.ranges) {
    for (int64_t index = first; index <= last; index += step) {
      is_member[index] = true;
    }
  }
  IndexSet set;
  for (int64_t index = 0; index < std::ssize(is_member) && set.ranges.size() <= kMostRanges; ++index) {
    if (is_member[index]) {
      set.append(index);
    }
  }
  return set;
}

}  // namespace

Result<IndexSet> parse_indexes(std::string_view text) {
  text = trim(text);
  text = text.starts_with('[') && text.ends_with(']') ? text.substr(1, text.size() - 2) : text;
  IndexSet set;
  for (const std::string_view item : split(text, ",")) {
    set.ranges.push_back(TRY(parse_range(item)));
  }
  if (set.empty()) {
    return fail("it is empty; name some indexes, as in 1-100");
  }
  std::ranges::sort(set.ranges, {}, &IndexRange::first);
  set = set.is_well_formed() ? std::move(set) : TRY(without_overlaps(set));
  return set.ranges.size() <= kMostRanges
             ? Result<IndexSet>(std::move(set))
             : fail("it is too irregular: it comes to more than {} ranges", kMostRanges);
}

Result<ArraySpec> parse_array(std::string_view text) {
  const size_t percent = text.find('%');
  ArraySpec spec{.tasks = TRY(parse_indexes(text.substr(0, percent)))};
  if (percent != std::string_view::npos) {
    spec.limit = to_number<int64_t>(trim(text.substr(percent + 1)));
    if (spec.limit < 1) {
      return fail("{} is no limit on the tasks at once; write a number from 1, as in 1-100%10",
                  quote(text.substr(percent)));
    }
  }
  return spec;
}

std::string format_indexes(const IndexSet& indexes, size_t most_ranges) {
  std::vector<std::string> items;
  for (const auto& [first, last, step] : indexes.ranges) {
    if (items.size() == most_ranges) {
      items.emplace_back("…");
      break;
    }
    items.push_back(first == last ? std::to_string(first)
                    : step == 1   ? fmt::format("{}-{}", first, last)
                                  : fmt::format("{}-{}:{}", first, last, step));
  }
  return fmt::format("{}", fmt::join(items, ","));
}

std::string task_counts(const ArrayStatus& array) {
  std::vector<std::string> counts;
  for (const auto& [count, state] : {std::pair(array.succeeded(), "succeeded"),
                                     {array.failed.size(), "failed"},
                                     {array.cancelled().size(), "cancelled"},
                                     {array.checkpointed, "checkpointed"},
                                     {array.suspended, "suspended"},
                                     {array.running, "running"},
                                     {array.queued(), "waiting"}}) {
    if (count > 0) {
      counts.push_back(fmt::format("{} {}", count, state));
    }
  }
  return fmt::format("{}", fmt::join(counts, ", "));
}

std::vector<std::string> array_explanation(const JobRecord& record) {
  const ArrayStatus& array = *record.array;
  std::vector<std::string> lines{fmt::format("{} is an array of {}: {}", job_title(record),
                                             counted(array.tasks.size(), "task"), task_counts(array))};
  if (const auto first = array.failed.next()) {
    lines.push_back(fmt::format("failed: {}; `bridle why {}` says how",
                                format_indexes(array.failed, kMostRangesShown),
                                task_id(array_of(record.id), *first).text));
  }
  const Event* cause = end_event(record);
  if (const IndexSet cancelled = array.cancelled(); !cancelled.empty()) {
    lines.push_back(fmt::format("cancelled: {}{}", format_indexes(cancelled, kMostRangesShown),
                                cause != nullptr ? "; " + printable(cause->message) : ""));
  }
  if (cause != nullptr && cause->rule == Rule::kAfter && !array.withdrawn.empty()) {
    lines.emplace_back("those wait again when you requeue that job");
  }
  if (!array.failed.empty() || (array.has_failures() && (cause == nullptr || cause->rule != Rule::kAfter))) {
    lines.push_back(fmt::format("`bridle requeue --failed {}` runs those again", array_of(record.id).text));
  }
  if (array.checkpointed > 0) {
    lines.push_back(fmt::format("`bridle restore {}` continues the tasks that are checkpointed",
                                array_of(record.id).text));
  }
  return lines;
}

}  // namespace bridle
