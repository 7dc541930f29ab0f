#include "agent/guards/login_guard.h"

#include <algorithm>
#include <csignal>

#include "agent/core/processes.h"
#include "agent/guards/slice_bus.h"
#include "common/store/usage_query.h"
#include "common/text/unit_text.h"
#include "common/util/pidfd.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kPenaltyKind = "penalty";

Duration look_interval(const LoginSettings& settings) {
  return std::clamp<Duration>(std::min(settings.window, settings.time_to_step_down()) / 6, 100ms, 10s);
}

Event hard_cap_event(Bytes cap) {
  return {.action = EventKind::kKill,
          .rule = Rule::kLogin,
          .message = fmt::format(
              "the user's processes reached the hard cap of {} on memory, so the kernel killed one",
              format_size(cap)),
          .advice = "that cap acts with no warning",
          .evidence = {fact("limit_memory_bytes", cap)}};
}

void record_outside_use(Core& core, const LoginSubjects& subjects) {
  std::map<std::string, Duration> cpu;
  for (const auto& [uid, subject] : subjects) {
    if (subject.outside_jobs > 0s) {
      cpu[subject.identity.user] += subject.outside_jobs;
    }
  }
  core.log.warn_if(cpu.empty() ? Status() : add_outside_use(core.store.database(), cpu));
}

}  // namespace

Status LoginGuard::recover() {
  for (const auto& bytes : TRY(accounting_.core.store.node_values(kPenaltyKind))) {
    const Penalty penalty = TRY(decode<Penalty>(bytes));
    penalties_[penalty.uid] = penalty;
  }
  return slices_.recover();
}

// Penalties outlast a stop of the agent, though its throttles do not.
void LoginGuard::configure() {
  const LoginSettings wanted = accounting_.core.stopping ? LoginSettings() : accounting_.core.settings.login;
  for (const auto& [uid, penalty] : std::map(penalties_)) {
    if (!accounting_.core.stopping &&
        (!wanted.on || !wanted.uids.holds(uid) || penalty.dry_run != wanted.dry_run)) {
      forget(uid);
    }
  }
  if (std::exchange(settings_, wanted) != wanted) {
    const auto slices = accounting_.core.layout.directory({.unified = "/user.slice"});
    survey_ = wanted.on ? std::make_shared<LoginSurvey>(
                              wanted, accounting_.core.under_systemd ? std::optional(slices) : std::nullopt)
                        : nullptr;
    working_ = {};
  } else if (wanted.on) {
    return;
  }
  caps_stale_ = in_round_;
  if (!in_round_) {
    begin_round();
  }
}

void LoginGuard::forget(uid_t uid) {
  if (penalties_.erase(uid) > 0) {
    accounting_.core.log.warn_if(accounting_.core.store.erase_node_value(kPenaltyKind, std::to_string(uid)));
  }
}

void LoginGuard::begin_round() {
  timer_ = {};
  in_round_ = true;
  if (!survey_) {
    subjects_.clear();
    apply_caps();
    return;
  }
  std::set<uid_t> penalised;
  for (const auto& [uid, penalty] : penalties_) {
    penalised.insert(uid);
  }
  accounting_.core.queries.run(
      [&sampler = *accounting_.sampler, survey = survey_, penalised] {
        return survey->look(sampler, penalised);
      },
      [this, survey = survey_](Result<LoginSubjects> subjects) {
        if (survey != survey_) {
          begin_round();
          return;
        }
        if (!subjects && working_) {
          accounting_.core.log.warn("[login] does nothing: " + subjects.error().message);
        }
        working_ = subjects.map([](const LoginSubjects& /*found*/) {});
        judge(std::move(subjects).value_or(LoginSubjects()));
        kill_victims();
      });
}

void LoginGuard::judge(LoginSubjects subjects) {
  const LoginSubjects before = std::exchange(subjects_, std::move(subjects));
  record_outside_use(accounting_.core, subjects_);
  for (const auto& [uid, subject] : subjects_) {
    if (subject.exempt) {
      forget(uid);
    } else if (subject.use.period > Duration(0)) {
      judge_user(subject, before.contains(uid) ? &before.at(uid) : nullptr);
    }
  }
}

void LoginGuard::judge_user(const LoginSubject& subject, const LoginSubject* before) {
  const uid_t uid = subject.identity.uid;
  if (before != nullptr && subject.slice_shortages > before->slice_shortages &&
      slices_.cap(uid, kMemoryMax)) {
    tell(subject.identity, hard_cap_event(settings_.memory_max.value_or(Bytes())));
  }
  Penalty& penalty =
      penalties_.try_emplace(uid, Penalty{.uid = uid, .dry_run = settings_.dry_run}).first->second;
  const int64_t offences = penalty.offences;
  const Throttle throttle = slices_.cap(uid, kCpuQuota) ? Throttle::kOn
                            : subject.slice             ? Throttle::kOff
                                                        : Throttle::kImpossible;
  if (auto verdict = judge_login(settings_, subject.use, throttle, time_now(), penalty)) {
    accounting_.core.log.warn_if(
        accounting_.core.store.put_node_value(kPenaltyKind, std::to_string(uid), encode(penalty)));
    for (const LoginProcess& victim : verdict->victims) {
      survey_->write_off(victim);
      if (!settings_.dry_run) {
        victims_.push_back(victim);
      }
    }
    tell(subject.identity, std::move(verdict->event));
  } else if (penalty.level == 0 && penalty.offences == 0 && penalty.excess == Duration(0)) {
    offences > 0 ? forget(uid) : static_cast<void>(penalties_.erase(uid));
  }
}

// It is recorded before it is done, and the user hears of it afterwards.
void LoginGuard::tell(const Identity& user, Event event) {
  untold_.push_back(
      record_event(accounting_.core, {.uid = user.uid, .user = user.user, .event = std::move(event)}));
}

void LoginGuard::kill_victims() {
  if (victims_.empty()) {
    apply_caps();
    return;
  }
  const auto victims = std::exchange(victims_, {});
  accounting_.core.queries.run(
      [&layout = accounting_.core.layout, victims] {
        std::vector<std::pair<Fd, std::string>> found;
        found.reserve(victims.size());
        for (const LoginProcess& victim : victims) {
          found.emplace_back(reopen({victim.pid, victim.start_ticks}),
                             layout.position_of(victim.pid).value_or(cgroup::Position()).unified);
        }
        return found;
      },
      [this, victims](const std::vector<std::pair<Fd, std::string>>& found) {
        for (size_t index = 0; index < found.size(); ++index) {
          // One that has ended by now needs nothing more.
          if (const auto& [process, cgroup] = found[index];
              process && signal_process(process.get(), SIGKILL)) {
            note_in_its_job(victims[index], cgroup);
          }
        }
        apply_caps();
      });
}

void LoginGuard::note_in_its_job(const LoginProcess& victim, const std::string& cgroup) {
  if (const JobPtr job = accounting_.core.jobs.holding(cgroup)) {
    note(accounting_.core, *job,
         {.action = EventKind::kKill,
          .rule = Rule::kLogin,
          .message = fmt::format(
              "its owner stayed over the login node's limits, so its process {} (pid {}) was killed",
              printable(victim.name), victim.pid),
          .advice = fmt::format("`bridle why --user {}` has the figures", job->record.user)});
    save_eventually(accounting_.core, *job);
  }
}

SliceCaps LoginGuard::wanted_caps() const {
  SliceCaps caps;
  for (const auto& [uid, subject] : subjects_) {
    if (!settings_.on || settings_.dry_run || subject.exempt || !subject.slice) {
      continue;
    }
    if (settings_.memory_max) {
      caps[{uid, std::string(kMemoryMax)}] = settings_.memory_max->count;
    }
    if (penalties_.contains(uid) && calls_for_throttle(settings_, penalties_.at(uid))) {
      // systemd keeps only whole percentages when it reloads.
      caps[{uid, std::string(kCpuQuota)}] = settings_.cpus_when_throttled().milli / 10 * 10'000;
      if (settings_.io_rate) {
        caps[{uid, std::string(kReadRate)}] = caps[{uid, std::string(kWriteRate)}] = settings_.io_rate->count;
      }
    }
  }
  return caps;
}

void LoginGuard::apply_caps() {
  caps_stale_ = false;
  slices_.reconcile(wanted_caps(), [this](const SliceKeeper::Failures& failures) { end_round(failures); });
}

void LoginGuard::end_round(const SliceKeeper::Failures& failures) {
  for (const auto& [uid, cause] : failures) {
    if (!failures_.contains(uid)) {
      record_event(accounting_.core,
                   {.uid = uid,
                    .user = subjects_.contains(uid) ? subjects_.at(uid).identity.user : std::to_string(uid),
                    .event = {.action = EventKind::kNotice,
                              .rule = Rule::kLogin,
                              .message = "the user's slice could not be changed: " + cause}});
    }
  }
  failures_ = failures;
  for (const LoggedEvent& event : std::exchange(untold_, {})) {
    accounting_.core.notices.notify(event);
  }
  if (caps_stale_) {
    apply_caps();
    return;
  }
  in_round_ = false;
  for (const auto& [uid, done] : std::exchange(pardons_, {})) {
    done(failures.contains(uid) ? fail("{}", failures.at(uid)) : Status());
  }
  if (!accounting_.core.stopping && (survey_ || slices_.has_changes())) {
    timer_ = accounting_.core.loop.after(look_interval(settings_), [this] { begin_round(); });
  }
}

void LoginGuard::pardon(uid_t uid, std::function<void(Status)> done) {
  forget(uid);
  pardons_.emplace_back(uid, std::move(done));
  caps_stale_ = true;
  if (!std::exchange(in_round_, true)) {
    timer_ = {};
    apply_caps();
  }
}

}  // namespace bridle::agent
