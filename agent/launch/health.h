// Whether the node is fit to start jobs. While it has a fault, jobs that run go on and the others wait.
#pragma once

#include <map>

#include "agent/core/core.h"
#include "agent/core/site_program.h"
#include "agent/launch/fault.h"

namespace bridle::agent {

class Health {
 public:
  explicit Health(Core& core) : core_(core) {}

  // At the start, and after each change of the settings. Everything is checked afresh.
  void configure();
  // The checks that take no time, for just before a job is let start.
  void refresh();
  // Those and the slow ones.
  void run_own_checks(const std::function<void()>& done);
  // The site's too. Faults that no check can see are forgotten.
  void check_afresh(const std::function<void()>& done = [] {});

  // What a start or a hook has met. If no check can see it, it lapses after a while that doubles each time.
  void report(const Fault& fault);
  void note_good_start(std::optional<uid_t> account);
  void set(HealthCheck check, const Status& status);

  [[nodiscard]] bool is_well() const { return faults_.empty() && !is_unchecked_; }
  // The site's check has yet to finish for the first time, or a device node to be made, and nothing else is
  // wrong.
  [[nodiscard]] bool is_getting_ready() const {
    return !is_well() && faults_.size() == (has(HealthCheck::kDevices) ? 1U : 0U);
  }
  [[nodiscard]] bool has(HealthCheck check) const { return faults_.contains(check); }
  [[nodiscard]] const std::map<HealthCheck, std::string>& faults() const { return faults_; }
  [[nodiscard]] std::vector<std::string> texts() const;
  // Why no job starts: "the node is unhealthy: …".
  [[nodiscard]] std::string text() const;
  // A user whom the user database has lately known.
  [[nodiscard]] std::optional<uid_t> known_user() const { return known_user_; }

 private:
  void run_hook();
  void schedule_own_checks();

  Core& core_;
  std::map<HealthCheck, std::string> faults_;
  bool is_configured_ = false;
  bool is_unchecked_ = false;
  int failed_starts_ = 0;  // in a row
  std::optional<uid_t> known_user_;
  std::optional<uid_t> missing_user_;
  bool is_checking_ = false;
  std::shared_ptr<ProgramRun> hook_;
  std::vector<std::function<void()>> awaiting_hook_;
  Watch own_timer_;
  Watch hook_timer_;
  Watch lapse_timer_;
};

constexpr std::string_view kIsUnhealthy = "the node is unhealthy";

// Slow. The account of a job's owner, who had that name where the job was submitted. Nothing if they had none
// there either. `known_user` tells a user who has gone from a database that is down.
tl::expected<std::optional<Credentials>, Fault> account_of_owner(uid_t uid, const std::string& user,
                                                                 std::optional<uid_t> known_user);

}  // namespace bridle::agent
