#include "agent/launch/gpu_lock.h"

#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "agent/core/event_log.h"
#include "agent/core/processes.h"
#include "agent/core/users.h"
#include "agent/launch/devices.h"
#include "common/proto/wire.h"
#include "common/util/cgroup_files.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

constexpr std::string_view kClosedGpuKind = "closed-gpu";
constexpr mode_t kOwnerOnly = 0600;
// Below this are services, such as NVIDIA's own.
constexpr uid_t kFirstOrdinaryUid = 1000;

// The owner of a workstation has its GPU for their desktop, and Slurm's jobs have those that Slurm grants.
bool closes_gpus(const Settings& settings) {
  return settings.devices.close_gpus.value_or(!settings.owner.on &&
                                              access("/etc/slurm/gres.conf", F_OK) != 0 &&
                                              access("/run/slurm/conf/gres.conf", F_OK) != 0);
}

// Such a device may stand in for a GPU in a trial, and the host could not do without it.
bool is_needed_by_all(const std::string& path) {
  constexpr std::array kCommon{"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                               "/dev/urandom", "/dev/tty",  "/dev/ptmx"};
  std::error_code ignored;
  return std::ranges::count(kCommon, std::filesystem::canonical(path, ignored)) > 0;
}

int64_t ticks_since_boot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  const int64_t each_second = sysconf(_SC_CLK_TCK);
  return now.tv_sec * each_second + now.tv_nsec * each_second / std::nano::den;
}

Status set_access(const std::string& path, uid_t uid, gid_t gid, mode_t mode) {
  return chown(path.c_str(), uid, gid) == 0 && chmod(path.c_str(), mode) == 0
             ? Status()
             : fail_errno("cannot change who may open {}", path);
}

}  // namespace

Status GpuLock::recover() {
  for (const std::string& bytes : TRY(core_.store.node_values(kClosedGpuKind))) {
    const ClosedGpu gpu = TRY(decode<ClosedGpu>(bytes));
    if (gpu.boot_id == core_.instance.boot_id) {
      closed_[gpu.path] = gpu;
    } else {
      TRY(core_.store.erase_node_value(kClosedGpuKind, gpu.path));
    }
  }
  return {};
}

void GpuLock::configure() {
  const Settings& settings = core_.settings;
  wanted_ = !settings.devices.gpus.empty() && closes_gpus(settings) ? settings.devices.gpus
                                                                    : std::vector<std::string>();
  std::erase_if(wanted_, is_needed_by_all);
  for (const auto& [path, gpu] : std::map(closed_)) {
    if (std::ranges::count(wanted_, path) == 0 && !health_.has(HealthCheck::kGpus) && !core_.settings_fault) {
      open(path);
    }
  }
  if (!wanted_.empty() && !changes_) {
    changes_ = Fd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    changes_watch_ = !changes_ ? Watch() : core_.loop.on_ready(changes_.get(), EPOLLIN, [this] {
      std::ignore = read_all(changes_.get());
      health_.refresh();
      review();
    });
  }
  review();
}

std::map<std::string, JobPtr> GpuLock::holders() const {
  std::map<std::string, JobPtr> found;
  for (const JobPtr& job : core_.jobs.unqueued()) {
    if (!job->record.parent && job->phase() != Phase::kQueued && job->phase() != Phase::kEnded) {
      for (const std::string& path : job->record.limits.devices) {
        found[path] = job;
      }
    }
  }
  return found;
}

void GpuLock::review() {
  if (wanted_.empty()) {
    return;
  }
  const auto jobs = holders();
  Status all;
  bool may_be_open = false;
  for (const std::string& path : wanted_) {
    const auto was_open = close(path, jobs.contains(path) ? jobs.at(path)->record.uid : 0);
    may_be_open |= was_open.value_or(false);
    all = was_open ? all : Failure(was_open.error());
  }
  if (std::exchange(status_, all)) {
    core_.log.warn_if(all);
  }
  if (may_be_open) {
    sweep();
  }
}

Result<bool> GpuLock::close(const std::string& path, uid_t owner) {
  // NVIDIA's own programs put the mode back, and udev may make the node anew.
  inotify_add_watch(changes_.get(), path.c_str(), IN_ATTRIB);
  struct stat node {};
  if (stat(path.c_str(), &node) != 0 || !S_ISCHR(node.st_mode)) {
    return false;
  }
  const bool was_closed = closed_.contains(path);
  if (!was_closed) {
    const ClosedGpu gpu{path,        core_.instance.boot_id, ticks_since_boot(), node.st_uid,
                        node.st_gid, node.st_mode & ALLPERMS};
    TRY(core_.store.put_node_value(kClosedGpuKind, path, encode(gpu)));
    closed_[path] = gpu;
  }
  if (node.st_uid == owner && (node.st_mode & ALLPERMS) == kOwnerOnly) {
    return false;
  }
  TRY(set_access(path, owner, node.st_gid, kOwnerOnly));
  return was_closed && (node.st_uid != 0 || (node.st_mode & ALLPERMS) != kOwnerOnly);
}

void GpuLock::open(const std::string& path) {
  const ClosedGpu gpu = closed_.extract(path).mapped();
  core_.log.warn_if(access(gpu.path.c_str(), F_OK) == 0 ? set_access(gpu.path, gpu.uid, gpu.gid, gpu.mode)
                                                        : Status());
  core_.log.warn_if(core_.store.erase_node_value(kClosedGpuKind, gpu.path));
}

void GpuLock::open_all() {
  wanted_.clear();
  while (!closed_.empty()) {
    open(closed_.begin()->first);
  }
}

Status GpuLock::status() const {
  TRY(status_);
  return keyed_number(read_file("/proc/driver/nvidia/params").value_or(""), "ModifyDeviceFiles:") == 1U
             ? fail(
                   "NVIDIA's programs keep reopening the GPUs, and whoever gets in meanwhile has to be "
                   "killed; load "
                   "the driver with NVreg_DeviceFileMode=0600")
             : Status();
}

std::vector<GpuLock::Intruder> GpuLock::find_users_of(const cgroup::Layout& layout,
                                                      const std::vector<std::string>& gpus) {
  std::vector<Intruder> found;
  for (const std::string& name : list_directories("/proc").value_or(std::vector<std::string>())) {
    const auto facts = to_number<pid_t>(name) ? facts_of(*to_number<pid_t>(name)) : fail("no process");
    const auto owner = facts.and_then([](const ProcessFacts& each) { return owner_of(each.ref.pid); });
    if (!owner || owner->effective.uid < kFirstOrdinaryUid) {
      continue;
    }
    if (auto held = devices_held_by(facts->ref.pid, gpus); !held.empty()) {
      found.push_back({facts->ref, facts->name, identity_of(owner->effective),
                       layout.position_of(facts->ref.pid).value_or(cgroup::Position()).unified,
                       std::move(held)});
    }
  }
  return found;
}

// A descriptor outlasts the right to open it.
void GpuLock::sweep() {
  sweeps_again_ = std::exchange(is_sweeping_, true);
  if (sweeps_again_) {
    return;
  }
  core_.queries.run([&layout = core_.layout, gpus = wanted_] { return find_users_of(layout, gpus); },
                    [this](const std::vector<Intruder>& found) {
                      is_sweeping_ = false;
                      end_intruders(found);
                      if (sweeps_again_) {
                        sweep();
                      }
                    });
}

// What ran before a GPU was first closed may finish.
void GpuLock::end_intruders(const std::vector<Intruder>& found) {
  const auto jobs = holders();
  for (const Intruder& each : found) {
    const auto taken = std::ranges::find_if(each.gpus, [&](const std::string& path) {
      const JobPtr holder = jobs.contains(path) ? jobs.at(path) : nullptr;
      return closed_.contains(path) && each.process.start_ticks > closed_.at(path).since_ticks &&
             !(holder && (holder->record.uid == each.user.uid ||
                          is_within(each.cgroup, holder->runtime.position.unified)));
    });
    if (taken != each.gpus.end() && signal_process(reopen(each.process).get(), SIGKILL)) {
      core_.notices.notify(record_event(
          core_, {.uid = each.user.uid,
                  .user = each.user.user,
                  .event = {.action = EventKind::kKill,
                            .rule = Rule::kGpus,
                            .message = fmt::format(
                                "{} (pid {}) had {} open, which no job of the user's holds, and was killed",
                                printable(each.name), each.process.pid, *taken),
                            .advice = "use a GPU from a job with --gpus"}}));
    }
  }
}

}  // namespace bridle::agent
