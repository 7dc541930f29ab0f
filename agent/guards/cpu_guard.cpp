#include "agent/guards/guard.h"
#include "agent/guards/load_meter.h"
#include "enforce/cgroup/members.h"
#include "enforce/cgroup/readings.h"

namespace bridle::agent {
namespace {

struct CpuSubject {
  CpuUser facts;
  std::shared_ptr<const cgroup::Group> group;
};

struct CpuCheck {
  HostLoad host;
  std::vector<CpuUser> jobs;
};

// Used by one worker at a time.
class CpuSurvey {
 public:
  explicit CpuSurvey(const CpuOffenderSettings& settings) : meter(settings), settings_(settings) {}

  // Something only at the end of a check period.
  Result<std::optional<CpuCheck>> advance(const std::vector<CpuSubject>& subjects) {
    TRY(meter.sample());
    if (meter.period_so_far() == Duration(0)) {
      take_cpu_times(subjects);
    }
    if (meter.period_so_far() < settings_.interval) {
      return std::nullopt;
    }
    CpuCheck check{.host = meter.close_period(), .jobs = take_cpu_times(subjects)};
    if (is_overloaded(settings_, check.host.cpus, check.host.load, check.host.utilization)) {
      for (size_t index = 0; index < subjects.size(); ++index) {
        check.jobs[index].load = cgroup::load_of(*subjects[index].group);
      }
    }
    return check;
  }

  LoadMeter meter;

 private:
  std::vector<CpuUser> take_cpu_times(const std::vector<CpuSubject>& subjects) {
    std::map<uint64_t, Duration> before = std::exchange(cpu_by_group_, {});
    std::vector<CpuUser> jobs;
    for (const auto& [facts, group] : subjects) {
      const Duration earlier = before[group->id()];
      const Duration total = cpu_by_group_[group->id()] = cgroup::cpu_time(*group).value_or(earlier);
      jobs.emplace_back(facts).cpu = total - earlier;
    }
    return jobs;
  }

  CpuOffenderSettings settings_;
  std::map<uint64_t, Duration> cpu_by_group_;
};

// What would lift the rule's restraint on the job, if it has one.
std::optional<Action> way_out_for(const Job& job) {
  if (is_suspended_for(job, SuspendReason::kCpuOffender)) {
    return Action::kResume;
  }
  return job.record.throttled_cpus && job.phase() == Phase::kRunning ? std::optional(Action::kUnthrottle)
                                                                     : std::nullopt;
}

class CpuGuard final : public Guard {
 public:
  explicit CpuGuard(Lifecycle& lifecycle) : lifecycle_(lifecycle) {}

  void configure() override {
    const CpuOffenderSettings wanted =
        lifecycle_.core.stopping ? CpuOffenderSettings() : lifecycle_.core.settings.cpu_offender;
    if (!wanted.on || wanted.dry_run) {
      for (const auto& job : lifecycle_.core.jobs.all()) {
        if (const auto action = way_out_for(*job)) {
          carry_out(lifecycle_,
                    lifted_with_its_rule(lifecycle_.core, *job, *action, SuspendReason::kCpuOffender));
        }
      }
    }
    if (std::exchange(settings_, wanted) != wanted) {
      timer_ = {};
      episode_ = {};
      untouched_.clear();
      survey_ = wanted.on ? std::make_shared<CpuSurvey>(wanted) : nullptr;
      look();
    }
  }

 private:
  void look() {
    if (!survey_) {
      return;
    }
    std::vector<CpuSubject> subjects;
    for (const auto& job : top_level_jobs(lifecycle_.core)) {
      const JobRecord& record = job->record;
      const bool dealt_with = job->phase() != Phase::kRunning || way_out_for(*job) || is_vacating(*job) ||
                              untouched_.contains(record.id);
      subjects.push_back({{.id = record.id,
                           .slots = record.limits.slots.value_or(Cpus::whole(1)),
                           .multi_host = record.nodes.size() > 1,
                           .dealt_with = dealt_with},
                          job->group});
    }
    lifecycle_.core.queries.run(
        [survey = survey_, subjects = std::move(subjects)] { return survey->advance(subjects); },
        [this, survey = survey_](const Result<std::optional<CpuCheck>>& check) {
          if (survey != survey_) {
            return;
          }
          if (!check) {
            lifecycle_.core.log.warn(check.error().message);
          } else if (*check) {
            judge(**check);
          }
          timer_ = lifecycle_.core.loop.after(survey->meter.sampling_interval(), [this] { look(); });
        });
  }

  void judge(const CpuCheck& check) {
    if (const auto verdict = judge_overload(settings_, check.host, check.jobs, episode_)) {
      if (verdict->dry_run || verdict->action == Action::kWarn) {
        untouched_.insert(verdict->job);
      }
      carry_out(lifecycle_, *verdict);
    }
    if (!is_overloaded(settings_, check.host.cpus, check.host.load, check.host.utilization)) {
      untouched_.clear();
      relieve_one(check.host);
    }
  }

  // One for each check, so that they do not all come back together and overload the host again.
  void relieve_one(const HostLoad& host) {
    for (const auto& job : lifecycle_.core.jobs.all()) {
      if (const auto action = way_out_for(*job)) {
        carry_out(lifecycle_, relief(job->record.id, *action, host));
        return;
      }
    }
  }

  Lifecycle& lifecycle_;
  CpuOffenderSettings settings_;
  std::shared_ptr<CpuSurvey> survey_;
  OverloadEpisode episode_;
  // Found out in this episode, but only warned or in a dry run. They count as dealt with.
  std::set<JobId> untouched_;
  Watch timer_;
};

}  // namespace

std::unique_ptr<Guard> make_cpu_guard(Lifecycle& lifecycle) { return std::make_unique<CpuGuard>(lifecycle); }

}  // namespace bridle::agent
