#include <fcntl.h>

#include <csignal>
#include <mutex>

#include "bpf/proc_history.h"
#include "bpf/sampler.h"
#include "bpf/user_watch.h"
#include "common/util/cgroup_files.h"
#include "common/util/pidfd.h"

namespace bridle {
namespace {

constexpr Duration kPollInterval = std::chrono::milliseconds(500);

// All that a reading needs, so that it can be made without the sampler's lock.
struct Target {
  WatchedJob job;
  std::shared_ptr<const Fd> leader;
};

// A zombie is no longer in its cgroup, but it has its exit status and the totals of its children.
void add_leader(int pidfd, JobReading& reading) {
  const bool exited = has_exited(pidfd);
  const auto pid = pid_of(pidfd);
  if (!pid || (!exited && reading.processes.contains(*pid))) {
    return;
  }
  const auto leader = read_process(*pid);
  if (!leader || !pid_of(pidfd)) {
    return;  // reaped meanwhile, so the pid may have been another's
  }
  reading.processes.insert_or_assign(*pid, *leader);
  if (exited) {
    reading.leader_exit = LeaderExit{.wait_status = leader->wait_status};
  }
}

JobReading read_job(const Target& target) {
  JobReading reading{.time = instant_now()};
  for (const pid_t pid : cgroup_processes(target.job.directory)) {
    if (auto process = read_process(pid)) {
      reading.processes.emplace(pid, *std::move(process));
    }
  }
  if (target.job.memory_directory) {
    reading.memory = read_memory(*target.job.memory_directory);
  }
  if (target.leader) {
    add_leader(target.leader->get(), reading);
  }
  // A child that has been reaped since it was read may be in its parent's totals as well.
  std::erase_if(reading.processes,
                [](const auto& entry) { return kill(entry.first, 0) != 0 && errno == ESRCH; });
  return reading;
}

class ProcSampler final : public Sampler {
 public:
  [[nodiscard]] std::string_view name() const override { return "proc"; }

  Status watch(const WatchedJob& job) override {
    std::string memory_cgroup = job.memory_directory ? path_in_hierarchy(*job.memory_directory) : "";
    const std::scoped_lock lock(mutex_);
    jobs_.try_emplace(
        job.group,
        Job{.target = {.job = job}, .memory_cgroup = std::move(memory_cgroup), .with_peaks = sampling_});
    return {};
  }

  Result<std::unique_ptr<UserWatch>> watch_users(const WatchedUsers& /*users*/) override {
    return fail("users can be measured only with BPF; see the check named bpf");
  }

  Status mark_leader(GroupId group, int pidfd) override {
    Fd copy(fcntl(pidfd, F_DUPFD_CLOEXEC, 0));
    if (!copy) {
      return fail_errno("cannot keep hold of the job's first process");
    }
    const std::scoped_lock lock(mutex_);
    const auto found = jobs_.find(group);
    if (found == jobs_.end()) {
      return not_watched(group);
    }
    found->second.target.leader = std::make_shared<const Fd>(std::move(copy));
    return {};
  }

  void forget(GroupId group) override {
    const std::scoped_lock lock(mutex_);
    jobs_.erase(group);
  }

  void forget_all_but(const std::set<GroupId>& groups) override {
    const std::scoped_lock lock(mutex_);
    std::erase_if(jobs_, [&](const auto& entry) { return !groups.contains(entry.first); });
  }

  Result<std::map<GroupId, Measurement>> measure(std::span<const GroupId> groups) override {
    std::map<GroupId, Measurement> measurements;
    for (const GroupId group : groups) {
      if (auto measurement = finish(group)) {
        measurements.emplace(group, *std::move(measurement));
      }
    }
    return measurements;
  }

  Result<Measurement> finish(GroupId group) override {
    update(group);
    const std::scoped_lock lock(mutex_);
    const auto found = jobs_.find(group);
    if (found == jobs_.end()) {
      return not_watched(group);
    }
    return found->second.history.measurement(found->second.with_peaks);
  }

  [[nodiscard]] std::optional<Duration> poll_interval() const override { return kPollInterval; }

  void poll() override {
    for (const GroupId group : watched_groups()) {
      update(group);
    }
  }

  [[nodiscard]] int stray_alarm() const override { return -1; }
  void acknowledge_strays() override {}
  [[nodiscard]] bool had_strays(GroupId /*group*/) override { return false; }
  Result<std::vector<Stray>> find_strays() override { return std::vector<Stray>(); }

  Status set_peak_sampling(bool on) override {
    const std::scoped_lock lock(mutex_);
    sampling_ = on;
    for (auto& [group, job] : jobs_) {
      job.with_peaks = job.with_peaks && on;
    }
    return {};
  }

  void dismantle() override {}

 private:
  struct Job {
    Target target;
    std::string memory_cgroup;
    bool with_peaks = true;
    ProcHistory history;
  };

  static Failure not_watched(GroupId group) {
    return fail("the /proc sampler is not watching cgroup {}", group);
  }

  std::vector<GroupId> watched_groups() {
    const std::scoped_lock lock(mutex_);
    std::vector<GroupId> groups;
    groups.reserve(jobs_.size());
    for (const auto& [group, job] : jobs_) {
      groups.push_back(group);
    }
    return groups;
  }

  void update(GroupId group) {
    std::unique_lock lock(mutex_);
    auto found = jobs_.find(group);
    if (found == jobs_.end()) {
      return;
    }
    const Target target = found->second.target;
    lock.unlock();
    JobReading reading = read_job(target);
    lock.lock();
    add_oom_kills();  // first, while the history still has the victim
    found = jobs_.find(group);
    if (found != jobs_.end()) {
      found->second.history.add(std::move(reading));
    }
  }

  void add_oom_kills() {
    for (const OomKill& kill : oom_log_.read_new()) {
      for (auto& [group, job] : jobs_) {
        job.history.add(kill, !job.memory_cgroup.empty() &&
                                  is_within(kill.memory_cgroup.value_or(""), job.memory_cgroup));
      }
    }
  }

  std::mutex mutex_;  // never held while a process's files are read
  std::map<GroupId, Job> jobs_;
  OomLog oom_log_;
  bool sampling_ = true;
};

}  // namespace

std::unique_ptr<Sampler> open_proc_sampler() { return std::make_unique<ProcSampler>(); }

}  // namespace bridle
