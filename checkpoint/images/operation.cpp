#include "checkpoint/images/operation.h"

#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "checkpoint/images/digest.h"
#include "checkpoint/images/virtual_mounts.h"
#include "checkpoint/network/private_network.h"
#include "common/proto/framing.h"
#include "common/util/cgroup_files.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"

namespace bridle::checkpoint {
namespace {

constexpr auto kDyingPatience = std::chrono::seconds(10);

Status make_empty(const std::string& directory) {
  std::error_code error;
  std::filesystem::remove_all(directory, error);
  if (!std::filesystem::create_directories(directory, error)) {
    return fail_with_code(error.value(), "cannot make " + directory);
  }
  return {};
}

std::pair<dev_t, ino_t> identity_of(const std::string& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return {status.st_dev, status.st_ino};
}

// CRIU runs there as root, so whoever made those namespaces must not have chosen what it is, or what it
// reads.
Status enter_namespaces(const Order& order) {
  const std::vector<std::string> trusted = {"/", "/etc", "/usr", order.criu, order.work_directory};
  std::vector<std::pair<dev_t, ino_t>> ours(trusted.size());
  std::ranges::transform(trusted, ours.begin(), identity_of);
  std::vector<Fd> namespaces;
  for (const auto& path : order.namespace_files) {
    namespaces.push_back(TRY(open_file(path, O_RDONLY)));
    // Once the agent has gone, its pid may be anyone's.
    if (!path.starts_with(fmt::format("/proc/{}/", getppid()))) {
      return fail("the agent has gone");
    }
  }
  const Fd own_mounts = TRY(open_file("/proc/self/ns/mnt", O_RDONLY));
  for (const auto& space : namespaces) {
    if (setns(space.get(), 0) != 0) {
      return fail_errno("cannot enter the namespaces of the job's caller");
    }
  }
  for (size_t index = 0; index < trusted.size(); ++index) {
    if (identity_of(trusted[index]) != ours[index]) {
      setns(own_mounts.get(), CLONE_NEWNS);
      return fail("the job's caller has another {} than the agent, as in a container; start it from the host",
                  trusted[index]);
    }
  }
  return {};
}

// One for all agents of the host, where that can be. Only root can open it, so no user can hold it.
Result<Fd> open_restore_lock(const Order& order) {
  constexpr int kFlags = O_RDONLY | O_CREAT | O_NOFOLLOW;
  auto lock = open_file("/run/bridle-restore.lock", kFlags, 0600);
  return lock ? std::move(lock) : open_file(order.root + "/restore.lock", kFlags, 0600);
}

}  // namespace

Result<Operation> Operation::begin(const Order& order, int agent_socket) {
  TRY(make_empty(order.work_directory));
  Operation operation;
  operation.order = order;
  operation.agent_socket_ = agent_socket;
  operation.key = order.directory ? load_key(order) : std::string();
  operation.progress_ =
      TRY(open_file(order.work_directory + std::string(kProgressFile), O_WRONLY | O_CREAT, 0600));
  if (order.task == Task::kRestore || order.task == Task::kRehearse) {
    operation.restore_lock = TRY(open_restore_lock(order));
  }
  TRY(enter_namespaces(order));
  TRY(order.virtual_node ? operation.enter_virtual_node() : Status());
  return operation;
}

// CRIU takes the namespaces that it is in for the host's, and so neither saves nor makes them.
Status Operation::enter_virtual_node() {
  if (!order.directory) {
    return fail("a job on several nodes needs a shared directory for its images; give it --checkpoint-dir");
  }
  if (order.task == Task::kRestore) {
    TRY(make_private_network(order));
    return make_virtual_mounts(order);
  }
  if (order.task != Task::kSave) {
    return {};
  }
  init = TRY(open_pidfd(order.init));
  if (setns(init.get(), CLONE_NEWNET | CLONE_NEWUTS) != 0) {
    return fail_errno("cannot enter the job's network");
  }
  return borrow_virtual_mounts(init.get());
}

void Operation::show_progress(TransferStage stage, Bytes done, Bytes total) const {
  const std::string line = fmt::format("{:20} {:20} {:20}\n", done.count, total.count, word_for(stage));
  std::ignore = pwrite(progress_.get(), line.data(), line.size(), 0);
}

Result<std::string> Operation::fresh_images() const {
  const std::string images = order.work_directory + "/images";
  TRY(make_empty(images));
  return images;
}

// A descriptor that waits in a socket is open, so the agent need only keep its end.
void Operation::hand_over(int descriptor) const { std::ignore = send_frame(agent_socket_, "", descriptor); }

Status report(const Order& order, const Outcome& outcome) {
  const std::string path = order.work_directory + std::string(kOutcomeFile);
  const std::string draft = path + ".new";
  TRY(write_all(TRY(open_file(draft, O_WRONLY | O_CREAT | O_TRUNC, 0600)).get(), encode(outcome)));
  return rename(draft.c_str(), path.c_str()) == 0 ? Status() : fail_errno("cannot make {}", path);
}

void kill_job(const Order& order) {
  std::ignore = write_control(order.cgroup + "/cgroup.kill", "1");
  const Instant deadline = instant_now() + kDyingPatience;
  while (cgroup_reports(order.cgroup, "populated") && instant_now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace bridle::checkpoint
