// Arrays as people write and read them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/model/job_record.h"
#include "common/util/result.h"

namespace bridle {

constexpr size_t kMostRanges = 10'000;
constexpr size_t kMostRangesShown = 20;

// "1-100:2,200", in brackets or not. An index that is named twice counts once.
Result<IndexSet> parse_indexes(std::string_view text);
// The same, with "%10" after it for the limit.
Result<ArraySpec> parse_array(std::string_view text);

// After `most_ranges` it ends in "…".
std::string format_indexes(const IndexSet& indexes, size_t most_ranges = std::string::npos);

// "290 succeeded, 8 failed, 2 running"
std::string task_counts(const ArrayStatus& array);
// Printable lines: how its tasks stand, which have failed, and what to do about those.
std::vector<std::string> array_explanation(const JobRecord& record);

}  // namespace bridle
