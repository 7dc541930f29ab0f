#include "tools/step/ranks.h"

#include <fmt/ranges.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <span>
#include <utility>

#include "common/util/environment.h"
#include "common/util/files.h"
#include "tools/step/open_mpi.h"

namespace bridle::step {
namespace {

// The caller's, apart from what differs from node to node.
std::vector<std::string> environment_here(std::vector<std::string> callers,
                                          std::span<const std::string> own) {
  std::vector<std::string> changes;
  std::ranges::copy_if(own, std::back_inserter(changes), [](const std::string& variable) {
    return variable.starts_with("BRIDLE_") && !variable.starts_with("BRIDLE_DEFAULTS=");
  });
  const auto is_callers = [&](std::string_view name) {
    return value_in(own, name) == value_in(callers, name);
  };
  if (const auto gpus = value_in(own, "CUDA_VISIBLE_DEVICES");
      gpus && !(is_callers("BRIDLE_NODE") && is_callers("BRIDLE_JOB_ID"))) {
    changes.push_back(fmt::format("CUDA_VISIBLE_DEVICES={}", *gpus));
  }
  return with_defaults(merge_environment(std::move(callers), changes), open_mpi_node_defaults(own));
}

// `slot_cores` has the cores of each of the job's slots, and `gpus` is the job's CUDA_VISIBLE_DEVICES.
void follow(const stream::RankPlan& own, const std::vector<CoreList>& slot_cores, std::string_view gpus,
            TaskPlan& plan) {
  plan.command = own.command.empty() ? plan.command : own.command;
  plan.paths = own.paths;
  plan.environment = merge_environment(std::move(plan.environment), own.environment);
  plan.cores.clear();
  for (const size_t slot : own.slots) {
    if (slot < slot_cores.size()) {
      plan.cores.insert(plan.cores.end(), slot_cores[slot].begin(), slot_cores[slot].end());
    }
  }
  if (!own.slots.empty()) {
    plan.environment = with_defaults(std::move(plan.environment),
                                     std::vector{fmt::format("OMP_NUM_THREADS={}", own.slots.size())});
  }
  const std::vector<std::string_view> all = split(gpus, ",");
  std::vector<std::string_view> visible;
  for (const size_t gpu : own.gpus) {
    if (gpu < all.size()) {
      visible.push_back(all[gpu]);
    }
  }
  if (!visible.empty()) {
    plan.environment =
        merge_environment(std::move(plan.environment),
                          std::vector{fmt::format("CUDA_VISIBLE_DEVICES={}", fmt::join(visible, ","))});
  }
}

// Each rank takes four descriptors here.
void allow_descriptors(int64_t ranks) {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = std::min(std::max<rlim_t>(limit.rlim_cur, 4 * ranks + 256), limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

}  // namespace

Ranks::Ranks(stream::Peer& caller, stream::RankLayout layout)
    : caller_(caller), layout_(std::move(layout)), pmi_(layout_, events()) {}

Ranks::~Ranks() {
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

RankEvents Ranks::events() {
  return {.joined =
              [this] {
                if (!std::exchange(has_joined_, true)) {
                  caller_.send(stream::Joined{});
                }
              },
          .finalized = [this](int64_t rank) { finalized_.insert(rank); },
          .aborted =
              [this](int64_t rank, int code) {
                caller_.send(stream::RankEnded{rank, W_EXITCODE(code & 0xff, 0), false, true});
              },
          .fence =
              [this](std::string data, std::function<void(std::string)> done) {
                fences_.push_back(std::move(done));
                caller_.send(stream::Fence{std::move(data)});
              }};
}

Status Ranks::start(const stream::StartStep& order, TaskPlan common,
                    std::span<const std::string> own_environment, const std::string& token,
                    std::vector<Task>& tasks) {
  const int64_t count = layout_.ranks.at(layout_.own_node);
  allow_descriptors(count);
  std::string directory =
      fmt::format("{}/.step-XXXXXX", value_in(own_environment, "BRIDLE_SCRATCH").value_or(""));
  if (mkdtemp(directory.data()) == nullptr) {
    return fail_errno("cannot make {}", directory);
  }
  directory_ = directory;
  topology_ = TRY(Topology::load());
  pmix_ = TRY(PmixServer::start(layout_, *topology_, token, directory_, events()));

  const int64_t slots =
      to_number<int64_t>(value_in(own_environment, "BRIDLE_SLOTS").value_or("")).value_or(1);
  std::vector<std::string> defaults = open_mpi_rank_defaults(token);
  defaults.push_back(fmt::format("OMP_NUM_THREADS={}", std::max<int64_t>(slots / count, 1)));
  common.environment =
      with_defaults(environment_here(std::move(common.environment), own_environment), defaults);
  const std::vector<CoreList> cores = topology_->divide(order.ranks.empty() ? count : slots);
  for (int64_t local = 0; local < count; ++local) {
    const int64_t rank = layout_.first_on(layout_.own_node) + local;
    std::vector variables{fmt::format("BRIDLE_RANK={}", rank), fmt::format("BRIDLE_LOCAL_RANK={}", local),
                          fmt::format("BRIDLE_TASKS={}", layout_.size())};
    const Fd socket = TRY(pmi_.add_rank(rank, variables));
    TRY(pmix_->add_rank(rank, variables));
    TaskPlan plan = common;
    plan.environment = merge_environment(std::move(plan.environment), variables);
    plan.has_input = rank == 0 || order.shares_input;
    plan.terminal = rank == 0 ? plan.terminal : std::nullopt;
    plan.label = layout_.label                          ? fmt::format("{}: ", rank)
                 : layout_.size() > 1 && !plan.terminal ? std::optional<std::string>("")
                                                        : std::nullopt;
    if (local < std::ssize(order.ranks)) {
      follow(order.ranks[local], cores, value_in(own_environment, "CUDA_VISIBLE_DEVICES").value_or(""), plan);
    } else if (local < std::ssize(cores)) {
      plan.cores = cores[local];
    }
    plan.kept_fd = socket.get();
    tasks.push_back(TRY(Task::start(plan)));
  }
  return {};
}

void Ranks::watch(std::vector<pollfd>& watched) const {
  watched.push_back({PmixServer::fd(), POLLIN});
  pmi_.watch(watched);
}

void Ranks::serve(std::span<const pollfd> watched) {
  if (pmix_) {
    pmix_->serve();
  }
  for (const pollfd& one : watched) {
    if (one.revents != 0) {
      pmi_.serve(one.fd);
    }
  }
}

void Ranks::finish_fence(std::string data) {
  if (!fences_.empty()) {
    fences_.front()(std::move(data));
    fences_.pop_front();
  }
}

void Ranks::report_exit(size_t local_rank, int wait_status) {
  // It may have finalized since the last look.
  serve({});
  const int64_t rank = layout_.first_on(layout_.own_node) + static_cast<int64_t>(local_rank);
  caller_.send(stream::RankEnded{rank, wait_status, finalized_.contains(rank)});
}

}  // namespace bridle::step
