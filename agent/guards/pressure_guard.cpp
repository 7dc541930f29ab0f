#include <sys/epoll.h>

#include "agent/guards/guard.h"
#include "bpf/host_activity.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/cgroup/readings.h"
#include "enforce/policy/memory_pressure.h"

namespace bridle::agent {
namespace {

constexpr const char* kPressureFile = "/proc/pressure/memory";

struct MemorySubject {
  MemoryUser facts;
  std::shared_ptr<const cgroup::Group> group;
};

Result<Fd> open_trigger(const MemoryPressureSettings& settings) {
  auto file = open_file(kPressureFile, O_RDWR | O_NONBLOCK);
  const auto stall = std::chrono::round<Duration>(settings.window * settings.stall);
  // The kernel overwrites the last byte.
  const Status set = file.and_then([&](const Fd& opened) {
    return write_all(opened.get(), fmt::format("some {} {}\n", stall.count(), settings.window.count()));
  });
  if (!set) {
    return fail("{} takes no trigger ({}), so [memory_pressure] does nothing; {}", kPressureFile,
                set.error().message,
                set.error().code == EINVAL ? "make its window a multiple of 2s"
                                           : "boot a kernel with CONFIG_PSI, and psi=1");
  }
  return file;
}

Result<std::vector<MemoryPool>> measure_pools(const cgroup::Layout& layout,
                                              const std::vector<MemorySubject>& subjects) {
  const HostMemory host = TRY(read_host_memory());
  std::map<std::string, MemoryPool> pools{{"", {"the host", host.total, host.available}}};
  std::map<std::string, std::vector<cgroup::Enclosure>> enclosures_by_parent;
  for (const auto& [facts, group] : subjects) {
    Usage usage;
    cgroup::read_usage(*group, usage);
    MemoryUser job = facts;
    job.memory = usage.memory.value_or(Bytes{0});
    pools[""].jobs.push_back(job);
    const std::string parent_cgroup = group->position().parent().of(cgroup::Controller::kMemory);
    if (!enclosures_by_parent.contains(parent_cgroup)) {
      enclosures_by_parent[parent_cgroup] = cgroup::memory_enclosures(layout, parent_cgroup);
    }
    for (const auto& [path, limit, held] : enclosures_by_parent[parent_cgroup]) {
      const MemoryPool pool{"the cgroup " + path, limit, std::max(limit - held, Bytes{0})};
      pools.try_emplace(path, pool).first->second.jobs.push_back(job);
    }
  }
  std::vector<MemoryPool> found;
  found.reserve(pools.size());
  for (auto& [path, pool] : pools) {
    found.push_back(std::move(pool));
  }
  return found;
}

class PressureGuard final : public Guard {
 public:
  explicit PressureGuard(Lifecycle& lifecycle) : lifecycle_(lifecycle) {}

  void configure() override {
    const MemoryPressureSettings wanted =
        lifecycle_.core.stopping ? MemoryPressureSettings() : lifecycle_.core.settings.memory_pressure;
    for (const auto& job : !wanted.on || wanted.dry_run ? suspended_jobs() : std::vector<JobPtr>()) {
      carry_out(lifecycle_,
                lifted_with_its_rule(lifecycle_.core, *job, Action::kResume, SuspendReason::kMemoryPressure));
    }
    if (std::exchange(settings_, wanted) == wanted) {
      return;
    }
    watch_ = {};
    recovery_ = {};
    trigger_ = wanted.on ? open_trigger(wanted) : Fd();
    if (!trigger_) {
      lifecycle_.core.log.warn(trigger_.error().message);
    } else if (wanted.on) {
      watch_ = lifecycle_.core.loop.on_ready(trigger_->get(), EPOLLPRI, [this] { on_pressure(); });
    }
    await_recovery();
  }

  [[nodiscard]] std::vector<std::pair<std::string, Status>> health() const override {
    if (!settings_.on) {
      return {};
    }
    return {{"memory-pressure", trigger_.map([](const Fd& /*trigger*/) {})}};
  }

 private:
  [[nodiscard]] std::vector<JobPtr> suspended_jobs() const {
    return jobs_suspended_for(lifecycle_.core, SuspendReason::kMemoryPressure);
  }

  void on_pressure() {
    if (instant_now() < settled_at_) {
      return;
    }
    std::vector<MemorySubject> subjects;
    for (const auto& job : top_level_jobs(lifecycle_.core)) {
      const bool dealt_with = job->phase() != Phase::kRunning ||
                              is_suspended_for(*job, SuspendReason::kMemoryPressure) || is_vacating(*job);
      subjects.push_back(
          {{.id = job->record.id, .rank = job->record.sharing.rank(), .dealt_with = dealt_with}, job->group});
    }
    settled_at_ = Instant::max();
    lifecycle_.core.workers.run(
        [&layout = lifecycle_.core.layout, subjects = std::move(subjects)] {
          return measure_pools(layout, subjects);
        },
        [this](const Result<std::vector<MemoryPool>>& pools) {
          settled_at_ = {};
          lifecycle_.core.log.warn_if(pools.map([this](const auto& measured) { judge(measured); }));
        });
  }

  void judge(const std::vector<MemoryPool>& pools) {
    const auto verdict = settings_.on ? judge_pressure(settings_, pools) : std::nullopt;
    if (!verdict) {
      return;
    }
    // One that changes nothing would be repeated at every trigger.
    const bool idle_words = verdict->dry_run || verdict->job.text.empty() || verdict->action == Action::kWarn;
    if (!idle_words || said_.insert(verdict->job).second) {
      carry_out(lifecycle_, *verdict);
    }
    // The next trigger may be for stalls from before this took effect.
    settled_at_ = idle_words ? Instant() : instant_now() + 2 * settings_.window;
    await_recovery();
  }

  // One job at a time goes on.
  void await_recovery() {
    if (!settings_.on || (said_.empty() && suspended_jobs().empty() && instant_now() >= settled_at_)) {
      return;
    }
    recovery_ = lifecycle_.core.loop.after(settings_.recovery, [this] {
      said_.clear();
      const auto jobs = lifecycle_.core.jobs.all();
      // A job that is being vacated is not held yet.
      if (std::any_of(jobs.begin(), jobs.end(), [](const JobPtr& job) { return is_vacating(*job); })) {
        settled_at_ = instant_now() + settings_.window;
      } else if (const auto held = suspended_jobs(); !held.empty()) {
        carry_out(lifecycle_, {.job = held.front()->record.id,
                               .action = Action::kResume,
                               .rule = Rule::kMemoryPressure,
                               .message = fmt::format("there has been no pressure for {}",
                                                      format_duration(settings_.recovery)),
                               .suspend_reason = SuspendReason::kMemoryPressure,
                               .notify = true});
      }
      await_recovery();
    });
  }

  Lifecycle& lifecycle_;
  MemoryPressureSettings settings_;
  Result<Fd> trigger_;
  Watch watch_;
  Watch recovery_;
  Instant settled_at_;
  std::set<JobId> said_;
};

}  // namespace

std::unique_ptr<Guard> make_pressure_guard(Lifecycle& lifecycle) {
  return std::make_unique<PressureGuard>(lifecycle);
}

}  // namespace bridle::agent
