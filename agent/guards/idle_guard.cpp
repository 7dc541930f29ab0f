#include <algorithm>

#include "agent/guards/guard.h"
#include "enforce/cgroup/readings.h"
#include "enforce/policy/idle.h"

namespace bridle::agent {
namespace {

using namespace std::chrono_literals;

class IdleGuard final : public Guard {
 public:
  explicit IdleGuard(Lifecycle& lifecycle) : lifecycle_(lifecycle) {}

  // A job that it has suspended stays so: that is for the owner to lift.
  void configure() override {
    const IdleSettings wanted = lifecycle_.core.stopping ? IdleSettings() : lifecycle_.core.settings.idle;
    if (std::exchange(settings_, wanted) != wanted) {
      spells_.clear();
      look_later();
    }
  }

 private:
  void look_later() {
    timer_ = settings_.on ? lifecycle_.core.loop.after(std::min<Duration>(settings_.after / 16, 1min),
                                                       [this] { look(); })
                          : Watch();
  }

  void look() {
    std::vector<JobPtr> jobs = top_level_jobs(lifecycle_.core);
    // A job on several nodes may be at work on another.
    std::erase_if(jobs, [](const JobPtr& job) {
      return is_suspended_for(*job, SuspendReason::kIdle) || job->record.nodes.size() > 1;
    });
    std::vector<std::shared_ptr<const cgroup::Group>> groups;
    std::transform(jobs.begin(), jobs.end(), std::back_inserter(groups),
                   [](const JobPtr& job) { return job->group; });
    lifecycle_.core.queries.run(
        [groups = std::move(groups)] {
          std::map<uint64_t, Duration> cpu_by_group;
          for (const auto& group : groups) {
            if (const auto cpu = cgroup::cpu_time(*group)) {
              cpu_by_group[group->id()] = *cpu;
            }
          }
          return cpu_by_group;
        },
        [this, jobs = std::move(jobs)](const std::map<uint64_t, Duration>& cpu_by_group) {
          judge(jobs, cpu_by_group);
          look_later();
        });
  }

  void judge(const std::vector<JobPtr>& jobs, const std::map<uint64_t, Duration>& cpu_by_group) {
    std::map<uint64_t, IdleSpell> before = std::exchange(spells_, {});
    for (const auto& job : jobs) {
      if (!settings_.on || job->phase() != Phase::kRunning || !cpu_by_group.contains(job->group->id())) {
        continue;
      }
      // It may be at work on a GPU that does not tell.
      const GpuUsage gpu = job->runtime.attempt.gpu.value_or(GpuUsage{.utilization = 0});
      if (!gpu.utilization) {
        continue;
      }
      const uint64_t group = job->group->id();
      const JobClocks now{wall_time(*job, instant_now()), cpu_by_group.at(group) + gpu.busy};
      IdleSpell& spell = spells_[group] = before.try_emplace(group, IdleSpell{now}).first->second;
      const Cpus slots = job->record.limits.slots.value_or(Cpus::whole(1));
      if (const auto verdict = judge_idleness(settings_, job->record.id, slots, now, spell)) {
        carry_out(lifecycle_, *verdict);
      }
      if (is_suspended_for(*job, SuspendReason::kIdle)) {
        spells_.erase(group);
      }
    }
  }

  Lifecycle& lifecycle_;
  IdleSettings settings_;
  std::map<uint64_t, IdleSpell> spells_;  // by cgroup, so that a requeued job starts afresh
  Watch timer_;
};

}  // namespace

std::unique_ptr<Guard> make_idle_guard(Lifecycle& lifecycle) {
  return std::make_unique<IdleGuard>(lifecycle);
}

}  // namespace bridle::agent
