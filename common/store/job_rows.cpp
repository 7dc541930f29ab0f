#include "common/store/job_rows.h"

#include "common/model/array.h"
#include "common/util/files.h"

namespace bridle {
namespace {

constexpr int64_t kKeysOfAnArray = int64_t{1} << 24;
static_assert(kKeysOfAnArray > kHighestIndex);

}  // namespace

std::optional<int64_t> job_number(const JobId& id, std::string_view id_prefix) {
  const auto digits = std::string_view(id.text).substr(std::min(id_prefix.size(), id.text.size()));
  const auto number = id.text.starts_with(id_prefix) ? to_number<int64_t>(digits) : std::nullopt;
  return number && *number > 0 && digits.front() != '0' ? number : std::nullopt;
}

std::optional<int64_t> row_key(const JobId& id, std::string_view id_prefix) {
  const auto index = index_of(id);
  if (!index) {
    return job_number(id, id_prefix);
  }
  const auto array = job_number(array_of(id), id_prefix);
  return array && array < 2 * kHighestJobNumber ? std::optional(task_rows(*array).first + *index)
                                                : std::nullopt;
}

JobId id_of_row(int64_t key, std::string_view id_prefix) {
  const JobId job{fmt::format("{}{}", id_prefix, launching_row(key))};
  return key < 0 ? task_id(job, (key - kBeforeAllRows) % kKeysOfAnArray) : job;
}

int64_t launching_row(int64_t key) { return key < 0 ? (key - kBeforeAllRows) / kKeysOfAnArray : key; }

std::pair<int64_t, int64_t> task_rows(int64_t array) {
  const int64_t first = kBeforeAllRows + array % (2 * kHighestJobNumber) * kKeysOfAnArray;
  return {first, first + kHighestIndex};
}

}  // namespace bridle
