#pragma once

#include "agent/guards/guard.h"
#include "agent/guards/login_survey.h"
#include "agent/guards/slice_keeper.h"

namespace bridle::agent {

// Polices what users run on a login node. It works in rounds, one at a time: look, judge, kill, bring the
// slices into line, and tell the users.
class LoginGuard final : public Guard {
 public:
  explicit LoginGuard(Accounting& accounting) : accounting_(accounting), slices_(accounting.core) {}

  Status recover();
  void configure() override;
  [[nodiscard]] std::vector<std::pair<std::string, Status>> health() const override;

  // Forgets the user's penalty and earlier offences. `done` is called once any throttle is off.
  void pardon(uid_t uid, std::function<void(Status)> done);
  [[nodiscard]] UserStanding standing_of(const Identity& user) const;
  [[nodiscard]] std::vector<UserStanding> standings() const;

 private:
  void begin_round();
  void judge(LoginSubjects subjects);
  void judge_user(const LoginSubject& subject, const LoginSubject* before);
  void tell(const Identity& user, Event event);
  void kill_victims();
  void note_in_its_job(const LoginProcess& victim, const std::string& cgroup);
  void apply_caps();
  void end_round(const SliceKeeper::Failures& failures);
  void forget(uid_t uid);
  [[nodiscard]] SliceCaps wanted_caps() const;

  Accounting& accounting_;
  LoginSettings settings_;
  std::shared_ptr<LoginSurvey> survey_;
  Status working_;
  LoginSubjects subjects_;
  std::map<uid_t, Penalty> penalties_;
  SliceKeeper slices_;
  SliceKeeper::Failures failures_;

  bool in_round_ = false;
  bool caps_stale_ = false;
  std::vector<LoginProcess> victims_;
  std::vector<LoggedEvent> untold_;
  std::vector<std::pair<uid_t, std::function<void(Status)>>> pardons_;
  Watch timer_;
};

}  // namespace bridle::agent
