#pragma once

#include <map>
#include <set>

#include "bpf/sampler.h"
#include "bpf/user_watch.h"
#include "enforce/policy/access.h"
#include "enforce/policy/login_use.h"

namespace bridle::agent {

struct LoginSubject {
  Identity identity;
  bool exempt = false;
  LoginUse use;
  Duration outside_jobs{};           // CPU time, in that period
  std::optional<std::string> slice;  // its cgroup's directory, while systemd has one for the user
  int64_t slice_shortages = 0;       // how often that has run out of memory
};
using LoginSubjects = std::map<uid_t, LoginSubject>;

// Turns the kernel's running totals into each user's use since the last look. All of it is slow, and for one
// worker at a time.
class LoginSurvey {
 public:
  // `slices` is the directory that holds the users' slices, under systemd.
  LoginSurvey(LoginSettings settings, std::optional<std::string> slices)
      : settings_(std::move(settings)), slices_(std::move(slices)) {}

  // The first look has no period. `also` are users to report even if they have no process.
  Result<LoginSubjects> look(Sampler& sampler, const std::set<uid_t>& also);
  // Leaves a process out from now on, as if it had gone: one that is slow to die, or in a dry run.
  void write_off(const LoginProcess& process) { written_off_.emplace(process.pid, process.start_ticks); }

 private:
  using ProcessKey = std::pair<pid_t, int64_t>;

  LoginUse use_between(const UserExpense& before, const UserExpense& now, Duration period);
  LoginSubject describe_user(uid_t uid);
  Status follow_subordinate_uids();

  LoginSettings settings_;
  std::optional<std::string> slices_;
  std::unique_ptr<UserWatch> watch_;
  std::string subordinate_uids_;  // the text of /etc/subuid
  std::map<uid_t, UserExpense> latest_;
  std::optional<Instant> looked_at_;
  std::map<ProcessKey, Rates> brief_before_;
  std::map<ProcessKey, Rates> brief_now_;
  std::set<ProcessKey> written_off_;
  std::set<ProcessKey> still_written_off_;
  std::map<uid_t, Identity> accounts_;
  Instant accounts_since_;
};

}  // namespace bridle::agent
