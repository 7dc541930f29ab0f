// What the login guard can tell of its users, and of itself.

#include "agent/guards/login_guard.h"
#include "agent/guards/slice_bus.h"

namespace bridle::agent {

UserStanding LoginGuard::standing_of(const Identity& user) const {
  UserStanding standing{
      .uid = user.uid, .user = user.user, .watched = settings_.on && settings_.uids.holds(user.uid)};
  if (!standing.watched) {
    return standing;
  }
  standing.dry_run = settings_.dry_run;
  standing.exempts_jobs = settings_.exempt_jobs;
  standing.limits = {.cpus = settings_.cpus, .memory = settings_.memory, .io_rate = settings_.io_rate};
  standing.advice = accounting_.core.settings.notify.advice;
  for (const Remedy step : settings_.steps) {
    standing.steps.emplace_back(word_for(step));
  }
  if (const auto subject = subjects_.find(user.uid); subject != subjects_.end()) {
    const LoginUse& use = subject->second.use;
    standing.watched = !subject->second.exempt;
    if (use.period > Duration(0)) {
      standing.cpus = use.rates.cpus;
      standing.memory = use.memory;
      standing.io_rate = Bytes{static_cast<int64_t>(use.rates.io_bytes)};
    }
  }
  if (const auto found = penalties_.find(user.uid); found != penalties_.end()) {
    const Penalty& penalty = found->second;
    standing.level = std::min(penalty.level, std::ssize(settings_.steps));
    standing.offences = penalty.offences;
    if (penalty.level > 0) {
      standing.lifts_in = settings_.time_to_step_down() * standing.level - penalty.calm;
    }
  }
  if (const auto quota = slices_.cap(user.uid, kCpuQuota)) {
    standing.throttled_cpus = Cpus{*quota / 1000};
  }
  return standing;
}

std::vector<UserStanding> LoginGuard::standings() const {
  std::vector<UserStanding> all;
  for (const auto& [uid, subject] : subjects_) {
    if (!subject.exempt) {
      all.push_back(standing_of(subject.identity));
    }
  }
  return all;
}

std::vector<std::pair<std::string, Status>> LoginGuard::health() const {
  if (!settings_.on) {
    return {};
  }
  std::vector<std::pair<std::string, Status>> checks{{"login", working_}};
  checks.emplace_back("login-throttle",
                      accounting_.core.under_systemd
                          ? Status()
                          : fail("users cannot be throttled without systemd, though they are warned and "
                                 "their processes killed; run the host under systemd"));
  for (const std::string& program : settings_.exempt_programs) {
    if (access(program.c_str(), X_OK) != 0) {
      checks.emplace_back("login-exempt",
                          fail("{} is not a program; correct exempt_programs in [login]", program));
    }
  }
  return checks;
}

}  // namespace bridle::agent
