#include "tools/step/ranks.h"

#include <sys/resource.h>
#include <sys/wait.h>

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
  for (const char* name :
       {"BRIDLE_NODE", "BRIDLE_NODE_RANK", "BRIDLE_SCRATCH", "BRIDLE_HOSTFILE", "BRIDLE_SOCKET"}) {
    changes.push_back(fmt::format("{}={}", name, value_in(own, name).value_or("")));
  }
  if (const auto gpus = value_in(own, "CUDA_VISIBLE_DEVICES");
      gpus && value_in(own, "BRIDLE_NODE") != value_in(callers, "BRIDLE_NODE")) {
    changes.push_back(fmt::format("CUDA_VISIBLE_DEVICES={}", *gpus));
  }
  return with_defaults(merge_environment(std::move(callers), changes), open_mpi_node_defaults(own));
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

Status Ranks::start(TaskPlan common, std::span<const std::string> own_environment, const std::string& token,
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
  const std::vector<CoreList> cores = topology_->divide(count);
  for (int64_t local = 0; local < count; ++local) {
    const int64_t rank = layout_.first_on(layout_.own_node) + local;
    std::vector variables{fmt::format("BRIDLE_RANK={}", rank), fmt::format("BRIDLE_LOCAL_RANK={}", local),
                          fmt::format("BRIDLE_TASKS={}", layout_.size())};
    const Fd socket = TRY(pmi_.add_rank(rank, variables));
    TRY(pmix_->add_rank(rank, variables));
    TaskPlan plan = common;
    plan.environment = merge_environment(std::move(plan.environment), variables);
    plan.has_input = rank == 0;
    plan.label = layout_.label        ? fmt::format("{}: ", rank)
                 : layout_.size() > 1 ? std::optional<std::string>("")
                                      : std::nullopt;
    plan.cores = cores.empty() ? CoreList() : cores.at(local);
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
