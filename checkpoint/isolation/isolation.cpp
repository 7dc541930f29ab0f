#include "checkpoint/isolation/isolation.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mount.h>

#include <numeric>

#include "checkpoint/isolation/embedded.h"
#include "checkpoint/isolation/owner.h"
#include "common/util/files.h"

namespace bridle::checkpoint {

Result<Streams> open_streams(const Credentials& owner, std::span<const std::string> paths) {
  const AsOwner acting(owner);
  Streams streams;
  for (size_t index = 0; index < std::min(paths.size(), streams.size()); ++index) {
    if (!paths[index].empty()) {
      const int flags = index == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_APPEND;
      streams.at(index) = TRY(open_file(paths[index], flags | O_NOCTTY, 0600));
    }
  }
  return streams;
}

Status take_streams(const Streams& streams) {
  const Fd null = TRY(open_file("/dev/null", O_RDWR));
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (dup2(streams.at(stream) ? streams.at(stream).get() : null.get(), stream) < 0) {
      return fail_errno("cannot redirect the job's descriptor {}", stream);
    }
  }
  return {};
}

Status copy_mounts() {
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    return fail_errno("cannot make a mount namespace for the job");
  }
  return {};
}

Status mount_own_proc() {
  while (umount2("/proc", MNT_DETACH) == 0) {
  }
  if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0) {
    return fail_errno("cannot mount /proc for the job");
  }
  return {};
}

Status isolate() {
  if (unshare(CLONE_NEWIPC) != 0) {
    return fail_errno("cannot make an IPC namespace for the job");
  }
  return mount_own_proc();
}

Status give_next_process(pid_t number) {
  return write_control("/proc/sys/kernel/ns_last_pid", std::to_string(number - 1));
}

pid_t first_pid_for(pid_t init) {
  constexpr int64_t kReserved = 300;
  constexpr double kGoldenRatio = 0.618034;
  const int64_t range =
      to_number<int64_t>(trim(read_file("/proc/sys/kernel/pid_max").value_or(""))).value_or(32768) -
      kReserved;
  auto stride = static_cast<int64_t>(static_cast<double>(range) * kGoldenRatio);
  while (std::gcd(stride, range) != 1) {
    ++stride;
  }
  return static_cast<pid_t>(kReserved + init * stride % range);
}

// Through the loader, since CRIU can restore a mapping of a file in memory, but not a program that is one.
Error become_init(pid_t leader) {
  const Fd program = init_program().value_or(Fd());
  Dl_info loader{};
  if (program && chdir("/") == 0 && dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader) != 0) {
    const std::array<const char*, 1> no_environment = {nullptr};
    execle(loader.dli_fname, "bridle-init", fmt::format("/proc/self/fd/{}", program.get()).c_str(),
           std::to_string(leader).c_str(), nullptr, no_environment.data());
  }
  return fail_errno("cannot start the job's init").value();
}

}  // namespace bridle::checkpoint
