#pragma once

#include <tuple>

#include "agent/notify/hook_runner.h"

namespace bridle::agent {

// Tells users, and the site's command, of verdicts.
class Notifier {
 public:
  explicit Notifier(Core& core) : core_(core), mail_(core), command_(core) {
    core.notices.subscribe([this](const LoggedEvent& event) { send(event); });
  }

  // Of notices with the same user, rule and action, one goes out in each interval: the first at once, and
  // then the latest. A dry run tells no one.
  void send(const LoggedEvent& event);
  [[nodiscard]] bool busy() const { return mail_.busy() || command_.busy(); }

 private:
  using Kind = std::tuple<std::optional<uid_t>, Open<Rule>, Open<EventKind>>;
  struct Quiet {
    std::optional<LoggedEvent> latest;
    int64_t held_back = 0;
    Watch timer;
  };

  void post(const Notice& notice);
  void deliver(const Kind& kind, const LoggedEvent& event, int64_t skipped);

  Core& core_;
  std::map<Kind, Quiet> quiet_;
  // Apart, so that a mailer that hangs does not hold up the command.
  HookRunner mail_;
  HookRunner command_;
};

}  // namespace bridle::agent
