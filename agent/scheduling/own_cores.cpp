#include "agent/scheduling/own_cores.h"

#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "agent/launch/helper_process.h"
#include "agent/lifecycle/change_limits.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/programs.h"

namespace bridle::agent {
namespace {

// Gangs take turns on the same cores, and a job with a higher --cpus is meant to go beyond its slots.
size_t cores_due(const Job& job) {
  const Limits& limits = job.record.limits;
  const Cpus slots = slots_of(limits);
  const bool is_due = job.runtime.desired && !job.record.sharing.is_gang() && limits.cores.empty() &&
                      slots.milli % 1000 == 0 && limits.cpus.value_or(slots) <= slots;
  return is_due ? slots.milli / 1000 : 0;
}

bool uses_its_cores(const Job& job) {
  const bool has_made_way = is_left_frozen(job) || is_suspended_for(job, SuspendReason::kPreemption) ||
                            job.runtime.attempt.preemption ||
                            (job.runtime.desired && job.runtime.desired->phase == DesiredPhase::kSuspend);
  const bool is_about_to_start =
      job.phase() == Phase::kStarting || (job.phase() == Phase::kQueued && job.runtime.desired);
  return !job.record.parent && !has_made_way && (job.is_active() || is_about_to_start);
}

void take_from(CoreList& free, const CoreList& taken) {
  std::erase_if(free, [&](int core) { return std::ranges::binary_search(taken, core); });
}

struct Occupancy {
  CoreList free;
  std::vector<JobPtr> misplaced;
};

// --cores comes first, and then the older job.
Occupancy occupancy_of(const Scheduler& scheduler) {
  std::vector<JobPtr> jobs = scheduler.core.jobs.unqueued();
  std::erase_if(jobs, [](const JobPtr& job) {
    return (job->record.cores.empty() && job->record.limits.cores.empty()) || !uses_its_cores(*job);
  });
  Occupancy occupancy{scheduler.cores};
  for (const JobPtr& job : jobs) {
    take_from(occupancy.free, job->record.limits.cores);
  }
  for (const JobPtr& job : jobs) {
    if (const CoreList& cores = job->record.cores;
        cores.size() == cores_due(*job) && std::ranges::includes(occupancy.free, cores)) {
      take_from(occupancy.free, cores);
    } else if (!cores.empty()) {
      occupancy.misplaced.push_back(job);
    }
  }
  return occupancy;
}

// Agents that share a host start their search at different places.
CoreList choose_among(const Scheduler& scheduler, const CoreList& free, const Job& job) {
  return choose_cores(scheduler.topology, free, cores_due(job),
                      std::hash<std::string>()(scheduler.core.instance.id) % 4096);
}

Result<std::string> topology_text() {
  const std::string program = TRY(installed_program("bridle-step"));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return fail_errno("cannot make a pipe");
  }
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writer.get(), STDOUT_FILENO);
  const std::array<const char*, 3> words{"bridle-step", "--topology", nullptr};
  pid_t pid = 0;
  const int code =
      posix_spawn(&pid, program.c_str(), &actions, nullptr, const_cast<char* const*>(words.data()), nullptr);
  posix_spawn_file_actions_destroy(&actions);
  writer.reset();
  auto text = code == 0 ? read_all(reader.get()) : fail_with_code(code, "cannot run " + program);
  int status = 0;
  return code == 0 && waitpid(pid, &status, 0) == pid && status != 0 ? fail("{} --topology failed", program)
                                                                     : text;
}

}  // namespace

void read_topology(Scheduler& scheduler) {
  scheduler.topology = {scheduler.cores};
  scheduler.core.workers.run(topology_text, [&scheduler](const Result<std::string>& text) {
    if (!text) {
      scheduler.core.log.warn("jobs get cores with no regard to caches: " + text.error().message);
      return;
    }
    for (const std::string_view line : split(*text)) {
      scheduler.topology.push_back(parse_cores(line).value_or(CoreList()));
    }
  });
}

CoreList choose_own_cores(const Scheduler& scheduler, const Job& job) {
  return cores_due(job) == 0 ? CoreList() : choose_among(scheduler, occupancy_of(scheduler).free, job);
}

void review_cores(Scheduler& scheduler) {
  if (scheduler.topology.empty()) {
    return;
  }
  auto [free, misplaced] = occupancy_of(scheduler);
  for (const JobPtr& job : misplaced) {
    if (job->phase() != Phase::kRunning || job->runtime.limits_in_flux || job->keeps_its_cores) {
      continue;
    }
    const CoreList own = choose_among(scheduler, free, *job);
    take_from(free, own);
    if (const CoreList& cores = own.empty() ? scheduler.cores : own; cores != job->record.cores) {
      change_cores(scheduler.lifecycle, job, cores, [&scheduler, job](const Status& changed) {
        job->keeps_its_cores = !changed;
        scheduler.core.log.warn_if(job->is_active() ? changed : Status());
      });
    }
  }
}

}  // namespace bridle::agent
