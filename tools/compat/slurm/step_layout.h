#pragma once

#include <functional>
#include <span>

#include "common/model/job_brief.h"
#include "tools/compat/dialects/draft.h"

// Where in its job the tasks of an srun go.
namespace bridle::compat::slurm {

struct StepSize {
  std::vector<int64_t> candidates;  // the nodes that it may use, by their places in the job
  std::vector<int64_t> tasks;       // on each node that it gets
  int64_t cpus_per_task = 1;
  int64_t gpus_per_task = 0;
  int64_t gpus_per_node = 0;  // that its tasks share
  bool overcommits = false;

  [[nodiscard]] int64_t slots_on(size_t node) const {
    return (overcommits ? 1 : tasks[node]) * cpus_per_task;
  }
  [[nodiscard]] int64_t gpus_on(size_t node) const {
    return std::max(gpus_per_node, tasks[node] * gpus_per_task);
  }
};

// What the command line leaves open comes from the job's variables, in `environment`.
Result<StepSize> size_step(const Draft& asked, const JobBrief& job, std::span<const std::string> environment);

// What a step has of one of the job's nodes. All are counted from 0.
struct NodeShare {
  int64_t node = 0;
  std::vector<int64_t> slots;
  std::vector<int64_t> gpus;
};

// The sruns of one job share out its slots and GPUs by locking bytes of a file, so that whatever a dead one
// held is free.
class StepLocks {
 public:
  // With no path, no other step is known.
  static Result<StepLocks> open(const std::optional<std::string>& path);

  // Waits until there is room, which is then held for as long as this lives. One that `overlaps` takes no
  // notice of the others, nor they of it.
  Result<std::vector<NodeShare>> take(const StepSize& size, const JobBrief& job, bool overlaps,
                                      const std::function<void()>& on_delay);
  // Counted from 0, by `take`.
  [[nodiscard]] int64_t step_number() const { return step_number_; }

 private:
  [[nodiscard]] std::vector<int64_t> free_among(int64_t first, int64_t count, int64_t wanted,
                                                bool overlaps) const;
  [[nodiscard]] std::vector<NodeShare> find_room(const StepSize& size, const JobBrief& job,
                                                 bool overlaps) const;
  Status lock(int64_t byte, short type) const;
  Status count_step();

  Fd file_;
  int64_t step_number_ = 0;
};

}  // namespace bridle::compat::slurm
