#include "checkpoint/errand.h"

#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "checkpoint/digest.h"
#include "checkpoint/network_lock.h"
#include "checkpoint/shelf.h"
#include "common/base/cgroup_files.h"
#include "common/base/files.h"
#include "common/proto/framing.h"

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
  const std::vector<std::string> trusted = {"/", "/etc", "/usr", order.criu, order.desk};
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

Status dispatch(Errand& errand, Outcome& outcome) {
  switch (errand.order.task) {
    case Task::kSave:
      return save(errand, outcome);
    case Task::kRestore:
      return restore(errand, outcome);
    case Task::kRemove:
      release_network_lock(errand.order, errand.order.generation);
      return Shelf(errand).remove(errand.order.generation);
    case Task::kRehearse:
      return rehearse(errand, outcome);
  }
  return {};
}

}  // namespace

Result<Errand> Errand::begin(const Order& order, int agent_socket) {
  TRY(make_empty(order.desk));
  Errand errand;
  errand.order = order;
  errand.agent_socket_ = agent_socket;
  errand.key = order.directory ? load_key(order) : std::string();
  errand.progress_ = TRY(open_file(order.desk + std::string(kProgressFile), O_WRONLY | O_CREAT, 0600));
  if (order.task == Task::kRestore || order.task == Task::kRehearse) {
    errand.restore_lock = TRY(open_restore_lock(order));
  }
  TRY(enter_namespaces(order));
  return errand;
}

void Errand::show_progress(std::string_view stage, Bytes done, Bytes total) const {
  const std::string line = fmt::format("{:20} {:20} {:20}\n", done.count, total.count, stage);
  std::ignore = pwrite(progress_.get(), line.data(), line.size(), 0);
}

Result<std::string> Errand::fresh_images() const {
  const std::string images = order.desk + "/images";
  TRY(make_empty(images));
  return images;
}

// A descriptor that waits in a socket is open, so the agent need only keep its end.
void Errand::hand_over(int descriptor) const { std::ignore = send_frame(agent_socket_, "", descriptor); }

Status report(const Order& order, const Outcome& outcome) {
  const std::string path = order.desk + std::string(kOutcomeFile);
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

void perform(const Order& order, int agent_socket) {
  Outcome outcome;
  const Status done =
      Errand::begin(order, agent_socket).and_then([&](Errand errand) { return dispatch(errand, outcome); });
  if (!done) {
    outcome.error = done.error().message;
    const int code = done.error().code;
    outcome.is_nodes_fault =
        code == ENOSPC || code == EIO || code == EROFS || code == ESTALE || code == EINTR;
  }
  // On a full disk, a failure can be told only once the work is out of the way.
  const bool told = done && report(order, outcome);
  std::error_code ignored;
  std::filesystem::remove_all(order.desk + "/images", ignored);
  if (!told && !report(order, outcome)) {
    std::ignore = send_frame(agent_socket, encode(outcome));
  }
}

}  // namespace bridle::checkpoint
