// Turns the options of `launch` into a count of ranks for each node.
#pragma once

#include <optional>
#include <vector>

#include "common/model/job_id.h"
#include "common/util/result.h"

namespace bridle {

struct RankRoom {
  JobId job;
  int64_t nodes = 1;
  int64_t slots = 1;  // on each
};

// How many ranks each of the job's first nodes gets. The blocks are as even as can be.
Result<std::vector<int64_t>> lay_out_ranks(const RankRoom& room, std::optional<int64_t> tasks,
                                           std::optional<int64_t> tasks_per_node);

}  // namespace bridle
