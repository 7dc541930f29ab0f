#include "agent/core/instance.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <thread>

#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "common/util/units.h"

namespace bridle::agent {
namespace {

// Record locks, since they name their holder and no child inherits them.
constexpr off_t kAgentByte = 0;
constexpr off_t kEmbeddedByte = 1;
constexpr Duration kHandOverPatience = std::chrono::seconds(10);
// An agent that was killed a moment ago holds its lock until the kernel has cleared it away, and so does a
// helper that it was starting.
constexpr Duration kPredecessorPatience = std::chrono::seconds(1);

flock lock_on(off_t byte) { return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1}; }

bool take(const Fd& file, off_t byte) {
  flock lock = lock_on(byte);
  return fcntl(file.get(), F_SETLK, &lock) == 0;
}

pid_t holder(const Fd& file, off_t byte) {
  flock lock = lock_on(byte);
  return fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

void wait_for_holder(const Fd& file) {
  const pid_t pid = holder(file, kAgentByte);
  const auto pidfd = open_pidfd(pid);
  const bool leaving = pidfd && holder(file, kEmbeddedByte) == pid && signal_process(pidfd->get(), SIGTERM);
  const Instant deadline = instant_now() + (leaving ? kHandOverPatience : kPredecessorPatience);
  // Its other files are closed after that one.
  while ((holder(file, kAgentByte) != 0 || (pidfd && !has_exited(pidfd->get()))) &&
         instant_now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

Result<Fd> lock_directory(const std::string& directory, bool embedded) {
  Fd file = TRY(open_file(directory + "/lock", O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
  if (!embedded) {
    wait_for_holder(file);
  }
  if (!take(file, kAgentByte) || (embedded && !take(file, kEmbeddedByte))) {
    return fail(
        "another agent (process {}) holds the lock on {}; stop it, or give this one its own --state-dir",
        holder(file, kAgentByte), directory);
  }
  return file;
}

Result<std::string> make_state_directory(const std::string& path) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directories(path, error);
  const std::string directory = error ? path : std::filesystem::canonical(path, error).string();
  struct stat status {};
  if (error || (is_new && chmod(directory.c_str(), 0700) != 0) || stat(directory.c_str(), &status) != 0) {
    return fail_with_code(error ? error.value() : errno, "cannot make the state directory " + path);
  }
  // The store says what to run as whom.
  if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return fail(
        "users other than root can write to the state directory {0}; run `chown root {0}; chmod 700 {0}`",
        directory);
  }
  return directory;
}

Result<std::string> lasting_id(const std::string& directory) {
  const std::string path = directory + "/instance";
  std::string id(trim(read_file(path).value_or("")));
  if (id.empty()) {
    id = random_name();
    const Fd file = TRY(open_file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600));
    if (const auto written = write_all(file.get(), id + "\n"); !written) {
      return fail_with_code(written.error().code, "cannot write " + path);
    }
  }
  return id;
}

}  // namespace

std::string random_name() { return fmt::format("{:08x}", std::random_device()()); }

Result<Instance> claim_instance(const std::string& state_directory, const std::string& socket,
                                bool embedded) {
  Instance instance;
  instance.state_directory = TRY(make_state_directory(state_directory));
  instance.socket = std::filesystem::absolute(socket);
  instance.lock = TRY(lock_directory(instance.state_directory, embedded));
  instance.id = TRY(lasting_id(instance.state_directory));
  instance.boot_id = trim(TRY(read_file("/proc/sys/kernel/random/boot_id")));
  utsname names{};
  uname(&names);
  instance.hostname = names.nodename;
  return instance;
}

int64_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int64_t>(limit.rlim_cur);
}

}  // namespace bridle::agent
