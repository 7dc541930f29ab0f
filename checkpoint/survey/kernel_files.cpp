#include "checkpoint/survey/kernel_files.h"

#include <fnmatch.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

namespace bridle::checkpoint {
namespace {

constexpr uint32_t kConfigfsMagic = 0x62656570;
constexpr uint32_t kFusectlMagic = 0x65735543;

constexpr auto kKernelFileSystems = std::to_array<uint32_t>(
    {PROC_SUPER_MAGIC, SYSFS_MAGIC, CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, TRACEFS_MAGIC,
     SECURITYFS_MAGIC, SELINUX_MAGIC, SMACK_MAGIC, BPF_FS_MAGIC, EFIVARFS_MAGIC, PSTOREFS_MAGIC,
     BINFMTFS_MAGIC, RDTGROUP_SUPER_MAGIC, kConfigfsMagic, kFusectlMagic});

// What monitors and language runtimes keep open. Whatever these hide, they hide by who reads them.
constexpr auto kHarmlessOfHost = std::to_array<const char*>(
    {"/proc/cpuinfo", "/proc/diskstats", "/proc/loadavg", "/proc/meminfo", "/proc/stat", "/proc/uptime",
     "/proc/version", "/proc/vmstat", "/sys/devices/system/cpu/online", "/sys/devices/system/cpu/possible"});
constexpr auto kHarmlessOfProcess = std::to_array<std::string_view>(
    {"cgroup", "cmdline", "comm", "limits", "mountinfo", "mounts", "stat", "statm", "status"});
constexpr auto kHarmlessOfCgroup =
    std::to_array<std::string_view>({"cpu.max", "cpu.cfs_period_us", "cpu.cfs_quota_us"});

uint32_t file_system_of(const Holding& holding) {
  struct statfs system {};
  statfs(holding.link.c_str(), &system);
  return static_cast<uint32_t>(system.f_type);
}

bool is_harmless_to_read(const Holding& holding) {
  const auto matches = [&](const char* pattern) {
    return fnmatch(pattern, holding.target.c_str(), FNM_PATHNAME) == 0;
  };
  const std::string_view name = std::string_view(holding.target).substr(holding.target.rfind('/') + 1);
  if (const uint32_t system = file_system_of(holding);
      system == CGROUP_SUPER_MAGIC || system == CGROUP2_SUPER_MAGIC) {
    return std::ranges::count(kHarmlessOfCgroup, name) > 0;
  }
  if (matches("/proc/[0-9]*/*") || matches("/proc/[0-9]*/task/[0-9]*/*")) {
    return std::ranges::count(kHarmlessOfProcess, name) > 0;
  }
  return std::ranges::any_of(kHarmlessOfHost, matches);
}

// /dev/mem, /dev/kmem, /dev/port and /dev/kmsg want a capability at the open, whatever their mode.
bool is_guarded_device(const struct stat& status) {
  constexpr std::array<unsigned, 4> kMinors = {1, 2, 4, 11};
  return S_ISCHR(status.st_mode) && major(status.st_rdev) == 1 &&
         std::ranges::count(kMinors, minor(status.st_rdev)) > 0;
}

}  // namespace

bool is_made_up_by_kernel(const Holding& holding) {
  return std::ranges::count(kKernelFileSystems, file_system_of(holding)) > 0;
}

bool may_lend_openers_rights(const Holding& holding) {
  if (!holding.target.starts_with('/') || S_ISDIR(holding.status.st_mode) ||
      (!holding.reads && !holding.writes)) {
    return false;
  }
  return is_guarded_device(holding.status) ||
         (is_made_up_by_kernel(holding) && (holding.writes || !is_harmless_to_read(holding)));
}

}  // namespace bridle::checkpoint
