#include <bpf/libbpf.h>
#include <sys/stat.h>

#include <cstring>
#include <mutex>

#include "bpf/job_tally.h"
#include "bpf/loader.h"
#include "bpf/pin_directory.h"
#include "bpf/sampler.h"
#include "bpf/task_rows.h"
#include "bpf/user_watch.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"

namespace bridle {
namespace {

using RingBuffer = Handle<ring_buffer, ring_buffer__free>;

Status describe_memory(const std::string& directory, JobTotals& totals) {
  struct stat status {};
  if (stat(directory.c_str(), &status) != 0) {
    return fail_errno("cannot find the memory cgroup {}", directory);
  }
  totals.memory.group = status.st_ino;
  for (const char* file : {"/memory.swap.current", "/memory.memsw.usage_in_bytes"}) {
    if (access((directory + file).c_str(), F_OK) == 0) {
      totals.flags |= kJobSwapAccounted;
    }
  }
  return {};
}

// CPU time shows that a job has run even when all its processes have gone.
bool has_run(const WatchedJob& job) {
  return keyed_number(read_file(job.directory + "/cgroup.events").value_or(""), "populated") != 0 ||
         keyed_number(read_file(job.directory + "/cpu.stat").value_or(""), "usage_usec") != 0;
}

Failure cannot_record(GroupId group) {
  if (errno == E2BIG) {
    return fail("cannot measure more than {} jobs at once", int{kMaxJobs});
  }
  return fail_errno("cannot add cgroup {} to the BPF sampler", group);
}

class BpfSampler final : public Sampler {
 public:
  BpfSampler(PinPlace place, Pins pins, RingBuffer alarm)
      : place_(std::move(place)), pins_(std::move(pins)), alarm_(std::move(alarm)) {}

  [[nodiscard]] std::string_view name() const override { return "bpf"; }

  Status watch(const WatchedJob& job) override {
    if (job.is_scheduled_elsewhere && !scheduled_jobs_.set(job.group, 1)) {
      return cannot_record(job.group);
    }
    if (pins_.jobs.find(job.group)) {
      return {};
    }
    const JobTotals totals = TRY(first_totals(job));
    const bool nested_memory = totals.parent != 0 && totals.memory.group != 0;
    if ((nested_memory && !pins_.nested_memory.set(totals.memory.group, job.group)) ||
        !pins_.jobs.add(job.group, totals)) {
      const Failure failure = cannot_record(job.group);
      pins_.nested_memory.erase(totals.memory.group);
      return failure;
    }
    return {};
  }

  Result<std::unique_ptr<UserWatch>> watch_users(const WatchedUsers& users) override {
    return open_user_watch(pins_.directory, scheduled_jobs_.fd(), users);
  }

  Status mark_leader(GroupId group, int pidfd) override {
    const auto earlier = pins_.exits.find(group);
    if (earlier && earlier->time_ns != 0) {
      return {};
    }
    const auto pid = pid_of(pidfd);
    if (!pid) {
      return earlier ? Status() : Failure(pid.error());  // it has been reaped just now
    }
    if (!pins_.exits.add(group, {.pid = *pid}) || !pins_.leaders.set(*pid, group)) {
      return cannot_record(group);
    }
    // If the process is ending already, the kernel has left its status in its tag.
    const auto tag = pins_.tags.find(pidfd);
    if (tag && tag->exit.time_ns != 0 && !pins_.exits.set(group, tag->exit)) {
      return cannot_record(group);
    }
    return {};
  }

  void forget(GroupId group) override {
    if (const auto status = pins_.exits.find(group); status && pins_.leaders.find(status->pid) == group) {
      pins_.leaders.erase(status->pid);
    }
    pins_.exits.erase(group);
    scheduled_jobs_.erase(group);
    if (const auto totals = pins_.jobs.find(group)) {
      pins_.nested_memory.erase(totals->memory.group);
    }
    pins_.jobs.erase(group);
  }

  void forget_all_but(const std::set<GroupId>& groups) override {
    const auto prune = [&](const auto& map, auto&& group_of) {
      for (const auto key : map.keys()) {
        if (!groups.contains(group_of(key))) {
          map.erase(key);
        }
      }
    };
    prune(pins_.leaders, [&](pid_t pid) { return pins_.leaders.find(pid).value_or(0); });
    prune(pins_.nested_memory, [&](uint64_t id) { return pins_.nested_memory.find(id).value_or(0); });
    prune(pins_.exits, std::identity());
    prune(pins_.jobs, std::identity());
  }

  Result<std::map<GroupId, Measurement>> measure(std::span<const GroupId> groups) override {
    std::map<GroupId, JobTally> tallies;
    for (const GroupId group : groups) {
      if (const auto totals = pins_.jobs.find(group)) {
        tallies.try_emplace(group, *totals);
      }
    }
    if (!tallies.empty()) {
      TRY(add_live_tasks(tallies));
    }
    const SharedSettings settings = current_settings();
    std::map<GroupId, Measurement> measurements;
    for (auto& [group, tally] : tallies) {
      measurements.emplace(group, complete(group, std::move(tally), settings));
    }
    return measurements;
  }

  Result<Measurement> finish(GroupId group) override {
    const auto totals = pins_.jobs.find(group);
    if (!totals) {
      return fail("the BPF sampler is not watching cgroup {}", group);
    }
    return complete(group, JobTally(*totals), current_settings());
  }

  [[nodiscard]] std::optional<Duration> poll_interval() const override { return std::nullopt; }
  void poll() override {}

  [[nodiscard]] int stray_alarm() const override { return pins_.stray_alarm.get(); }

  void acknowledge_strays() override {
    const std::scoped_lock lock(mutex_);
    ring_buffer__consume(alarm_.get());
  }

  [[nodiscard]] bool had_strays(GroupId group) override {
    const auto totals = pins_.jobs.find(group);
    return totals && totals->had_strays != 0;
  }

  Result<std::vector<Stray>> find_strays() override {
    std::set<pid_t> seen;
    std::vector<Stray> strays;
    TRY(for_each_row<StrayRow>(pins_.list_strays, [&](const StrayRow& row) {
      const auto pid = static_cast<pid_t>(row.pid);
      if (seen.insert(pid).second) {
        strays.push_back({.pid = pid, .group = row.group});
      }
    }));
    return strays;
  }

  Status set_peak_sampling(bool on) override {
    const std::scoped_lock lock(mutex_);
    return set_memory_sampling(pins_, on);
  }

  void dismantle() override { remove_bpf_pins(place_); }

 private:
  [[nodiscard]] SharedSettings current_settings() const {
    return pins_.settings.find(0).value_or(SharedSettings{});
  }

  [[nodiscard]] Result<JobTotals> first_totals(const WatchedJob& job) const {
    JobTotals totals{};
    totals.watched_ns = std::chrono::nanoseconds(instant_now().time_since_epoch()).count();
    totals.flags = has_run(job) ? kJobWatchedLate : 0;
    if (job.parent) {
      const auto parent = pins_.jobs.find(*job.parent);
      if (!parent) {
        return fail("cannot measure {}: the job around it is not being measured", job.directory);
      }
      if (parent->depth + 1 >= kMaxNesting) {
        return fail("jobs can be nested at most {} deep", int{kMaxNesting});
      }
      totals.parent = *job.parent;
      totals.depth = parent->depth + 1;
      totals.memory.owner = parent->memory.owner;
    }
    if (job.memory_directory) {
      TRY(describe_memory(*job.memory_directory, totals));
      totals.memory.owner = job.group;
    }
    return totals;
  }

  // Those of `tallies` that a task of this job counts towards.
  [[nodiscard]] std::vector<JobTally*> tallies_around(GroupId group,
                                                      std::map<GroupId, JobTally>& tallies) const {
    std::vector<JobTally*> around;
    while (group != 0) {
      if (const auto found = tallies.find(group); found != tallies.end()) {
        around.push_back(&found->second);
      }
      group = pins_.jobs.find(group).value_or(JobTotals{}).parent;
    }
    return around;
  }

  Status add_live_tasks(std::map<GroupId, JobTally>& tallies) const {
    std::map<GroupId, std::vector<JobTally*>> targets;
    return for_each_row<TaskRow>(pins_.list_tasks, [&](const TaskRow& row) {
      const auto [found, is_new] = targets.try_emplace(row.group);
      if (is_new) {
        found->second = tallies_around(row.group, tallies);
      }
      for (JobTally* tally : found->second) {
        tally->add(row);
      }
    });
  }

  [[nodiscard]] Measurement complete(GroupId group, JobTally tally, const SharedSettings& settings) const {
    Measurement measurement = std::move(tally).finish(settings);
    measurement.leader_exit = leader_exit_of(pins_.exits.find(group).value_or(ExitStatus{}));
    return measurement;
  }

  PinPlace place_;
  Pins pins_;
  RingBuffer alarm_;
  // Not pinned, since each agent is told of its jobs anew.
  KernelMap<GroupId, uint8_t> scheduled_jobs_{make_scheduled_jobs_map()};
  std::mutex mutex_;  // for the alarm and the settings; all other state is the kernel's
};

Result<std::unique_ptr<Sampler>> open_in(const std::string& directory, const PinPlace& place) {
  Pins pins = TRY(open_pins(directory));
  const auto discard = [](void* /*context*/, void* /*data*/, size_t /*size*/) { return 0; };
  RingBuffer alarm(ring_buffer__new(pins.stray_alarm.get(), discard, nullptr, nullptr));
  if (!alarm) {
    return fail_errno("cannot map the BPF sampler's ring buffer");
  }
  return std::make_unique<BpfSampler>(place, std::move(pins), std::move(alarm));
}

}  // namespace

Result<std::unique_ptr<Sampler>> open_bpf_sampler(const PinPlace& place) {
  const auto directory = make_pin_directory(place);
  if (!directory) {
    remove_bpf_pins(place);
    return Failure(directory.error());
  }
  const auto earlier = list_directories(*directory);
  auto sampler = open_in(*directory, place);
  if (!sampler && earlier && earlier->empty()) {
    remove_bpf_pins(place);
  }
  return sampler;
}

}  // namespace bridle
