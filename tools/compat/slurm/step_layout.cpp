#include "tools/compat/slurm/step_layout.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <span>
#include <thread>

#include "common/text/node_ranges.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/compat/dialects/placement.h"

namespace bridle::compat::slurm {
namespace {

// The bytes of the file. Its content is the number of steps so far.
constexpr int64_t kCounterByte = 0;
constexpr int64_t kQueueByte = 1;
constexpr int64_t first_slot_byte(int64_t node) { return 2 + node * 2 * kMostCores; }
constexpr int64_t first_gpu_byte(int64_t node) { return first_slot_byte(node) + kMostCores; }

int64_t whole_slots(const JobBrief& job) { return std::max<int64_t>(job.slots.milli / 1000, 1); }

Result<std::vector<int64_t>> candidate_nodes(const Draft& asked, const JobBrief& job) {
  const auto& [among, barred, exclusive] = asked.request.node_choice;
  for (const std::string& node : among) {
    if (std::ranges::count(job.nodes, node) == 0) {
      return fail("the job has no node {}; it has {}", quote(node), format_node_ranges(job.nodes));
    }
  }
  std::vector<int64_t> candidates;
  for (int64_t place = TRY(parse_whole(asked.given.value("--relative").value_or("0"), 0));
       place < std::ssize(job.nodes); ++place) {
    if ((among.empty() || std::ranges::count(among, job.nodes[place]) > 0) &&
        std::ranges::count(barred, job.nodes[place]) == 0) {
      candidates.push_back(place);
    }
  }
  return candidates.empty()
             ? Result<std::vector<int64_t>>(fail("it leaves none of the job's nodes to run on"))
             : candidates;
}

}  // namespace

Result<StepSize> size_step(const Draft& asked, const JobBrief& job,
                           std::span<const std::string> environment) {
  const Shape& shape = asked.shape;
  const auto of_job = [&](const char* name) {
    const auto number = parse_whole(value_in(environment, name).value_or(""));
    return number ? std::optional(*number) : std::nullopt;
  };
  StepSize size{.candidates = TRY(candidate_nodes(asked, job)),
                .overcommits = shape.overcommits || of_job("SLURM_OVERCOMMIT")};
  const int64_t available = std::ssize(size.candidates);
  const bool names_nodes = shape.nodes || available < std::ssize(job.nodes);
  const int64_t wanted = shape.nodes.value_or(available);
  const auto per_node = shape.tasks_per_node ? shape.tasks_per_node : of_job("SLURM_NTASKS_PER_NODE");
  const int64_t tasks =
      shape.tasks.value_or(per_node && (names_nodes || shape.tasks_per_node)
                               ? wanted * *per_node
                               : of_job("SLURM_NTASKS").value_or(wanted * per_node.value_or(1)));
  const int64_t nodes = std::min(
      tasks, shape.most_nodes
                 ? std::clamp(available, *shape.nodes, *shape.most_nodes)
                 : (!names_nodes && shape.tasks_per_node ? divide_up(tasks, *shape.tasks_per_node) : wanted));
  if (nodes > available) {
    return fail("it needs {}, and may use only {} of the job's", counted(nodes, "node"), available);
  }
  size.tasks = spread_evenly(tasks, nodes);
  const int64_t most_tasks = size.tasks.front();
  const int64_t inherited = of_job("SRUN_CPUS_PER_TASK").value_or(of_job("SLURM_CPUS_PER_TASK").value_or(1));
  size.cpus_per_task = shape.cpus_per_task.value_or(
      size.overcommits || inherited * most_tasks <= whole_slots(job) ? inherited : 1);
  size.gpus_per_task = shape.gpus_per_task.value_or(of_job("SLURM_GPUS_PER_TASK").value_or(0));
  size.gpus_per_node = std::max(asked.request.options.limits.gpus.value_or(0),
                                divide_up(shape.gpus_in_all.value_or(0), nodes));
  if (size.slots_on(0) > whole_slots(job) || most_tasks > kMostCores) {
    return fail("More processors requested than permitted: {} on a node, where the job has {}",
                size.slots_on(0), whole_slots(job));
  }
  if (size.gpus_on(0) > job.gpus.value_or(0)) {
    return fail("it needs {} on a node, where the job has {}", counted(size.gpus_on(0), "GPU"),
                job.gpus.value_or(0));
  }
  return size;
}

Result<StepLocks> StepLocks::open(const std::optional<std::string>& path) {
  StepLocks locks;
  locks.file_ = path ? TRY(open_file(*path, O_RDWR | O_CREAT, 0600)) : Fd(memfd_create("steps", MFD_CLOEXEC));
  return locks;
}

Status StepLocks::lock(int64_t byte, short type) const {
  const struct flock range { .l_type = type, .l_start = byte, .l_len = 1 };
  return TEMP_FAILURE_RETRY(fcntl(file_.get(), F_OFD_SETLKW, &range)) == 0
             ? Status()
             : fail_errno("cannot lock the job's list of steps");
}

std::vector<int64_t> StepLocks::free_among(int64_t first, int64_t count, int64_t wanted,
                                           bool overlaps) const {
  std::vector<int64_t> found;
  for (int64_t index = 0; index < count && std::ssize(found) < wanted; ++index) {
    struct flock range {
      .l_type = F_WRLCK, .l_start = first + index, .l_len = 1
    };
    if (overlaps || (fcntl(file_.get(), F_OFD_GETLK, &range) == 0 && range.l_type == F_UNLCK)) {
      found.push_back(index);
    }
  }
  return found;
}

std::vector<NodeShare> StepLocks::find_room(const StepSize& size, const JobBrief& job, bool overlaps) const {
  std::vector<NodeShare> shares;
  for (const int64_t node : size.candidates) {
    const size_t next = shares.size();
    if (next == size.tasks.size()) {
      break;
    }
    NodeShare share{node, free_among(first_slot_byte(node), whole_slots(job), size.slots_on(next), overlaps),
                    free_among(first_gpu_byte(node), job.gpus.value_or(0), size.gpus_on(next), overlaps)};
    if (std::ssize(share.slots) == size.slots_on(next) && std::ssize(share.gpus) == size.gpus_on(next)) {
      shares.push_back(std::move(share));
    }
  }
  return shares;
}

Status StepLocks::count_step() {
  TRY(lock(kCounterByte, F_WRLCK));
  const int64_t next =
      (pread(file_.get(), &step_number_, sizeof(step_number_), 0) > 0 ? step_number_ : 0) + 1;
  std::ignore = pwrite(file_.get(), &next, sizeof(next), 0);
  return lock(kCounterByte, F_UNLCK);
}

// Only the first in the queue looks for room, so a thousand that wait cost no more than one.
Result<std::vector<NodeShare>> StepLocks::take(const StepSize& size, const JobBrief& job, bool overlaps,
                                               const std::function<void()>& on_delay) {
  constexpr Duration kLookInterval = std::chrono::milliseconds(20);
  constexpr int kLooksBeforeRemark = 50;
  TRY(overlaps ? Status() : lock(kQueueByte, F_WRLCK));
  std::vector<NodeShare> shares;
  for (int looks = 0; (shares = find_room(size, job, overlaps)).size() < size.tasks.size();
       std::this_thread::sleep_for(kLookInterval)) {
    if (++looks == kLooksBeforeRemark) {
      on_delay();
    }
  }
  for (const NodeShare& share : overlaps ? std::vector<NodeShare>() : shares) {
    for (const int64_t slot : share.slots) {
      TRY(lock(first_slot_byte(share.node) + slot, F_WRLCK));
    }
    for (const int64_t gpu : share.gpus) {
      TRY(lock(first_gpu_byte(share.node) + gpu, F_WRLCK));
    }
  }
  TRY(count_step());
  TRY(lock(kQueueByte, F_UNLCK));
  return shares;
}

}  // namespace bridle::compat::slurm
