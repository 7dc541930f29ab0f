// How a job's id gives the key of its row.
//
// A task's key is negative, and is made of its array's number and its index. So tasks use up no numbers, the
// rows of one array's tasks lie together in order, and a walk from key 0 passes over them all.
#pragma once

#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "common/model/job_id.h"

namespace bridle {

constexpr int64_t kHighestJobNumber = int64_t{1} << 38;
constexpr int64_t kBeforeAllRows = std::numeric_limits<int64_t>::min();

// The number behind an id with that prefix, of which a node's own jobs have none; absent if it is no such id.
std::optional<int64_t> job_number(const JobId& id, std::string_view id_prefix = "");

// Of a job or a task.
std::optional<int64_t> row_key(const JobId& id, std::string_view id_prefix);
JobId id_of_row(int64_t key, std::string_view id_prefix);

// The row whose launch starts this one: a task's array, or else itself.
int64_t launching_row(int64_t key);
// The least and the greatest key that a task of this array could have.
std::pair<int64_t, int64_t> task_rows(int64_t array);

}  // namespace bridle
