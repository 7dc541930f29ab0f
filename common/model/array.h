// An array is one job that stands for many tasks. A task becomes a job of its own when it starts or is
// changed.
#pragma once

#include <optional>

#include "common/model/index_set.h"
#include "common/model/job_id.h"
#include "common/model/spread.h"

namespace bridle {

struct ArraySpec {
  IndexSet tasks;
  std::optional<int64_t> limit;  // of tasks that run at once

  BRIDLE_FIELDS(tasks, limit);
};

// Each task is in at most one of the sets. Those that are in none have succeeded.
struct ArrayStatus : ArraySpec {
  IndexSet waiting;
  IndexSet withdrawn;  // cancelled while they were waiting
  // These have become jobs.
  IndexSet live;
  IndexSet failed;
  IndexSet killed;
  // Of the live ones. They are shown, and never stored.
  int64_t running = 0;
  int64_t suspended = 0;
  int64_t checkpointed = 0;  // and not to come back by themselves
  TaskUsage used;

  [[nodiscard]] bool is_over() const { return waiting.empty() && live.empty(); }
  [[nodiscard]] bool has_failures() const { return !failed.empty() || !killed.empty() || !withdrawn.empty(); }
  [[nodiscard]] int64_t queued() const {
    return waiting.size() + live.size() - running - suspended - checkpointed;
  }
  [[nodiscard]] IndexSet cancelled() const;
  [[nodiscard]] int64_t succeeded() const {
    return tasks.size() - waiting.size() - withdrawn.size() - live.size() - failed.size() - killed.size();
  }
  BRIDLE_FIELDS(tasks, limit, waiting, withdrawn, live, failed, killed, running, suspended, checkpointed,
                used);
};

// "c12_7"
JobId task_id(const JobId& array, int64_t index);
// "c12", for that array, a task of it or a range of its tasks.
JobId array_of(const JobId& id);
// Nothing unless the id is that of one task.
std::optional<int64_t> index_of(const JobId& id);

}  // namespace bridle
