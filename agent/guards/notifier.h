#pragma once

#include <tuple>

#include "agent/guards/couriers.h"

namespace bridle {

// Tells users, and the site's command, of verdicts.
class Notifier {
 public:
  explicit Notifier(Node& node) : node_(node), mail_(node), command_(node) {}

  // Of notices with the same user, rule and action, one goes out in each interval: the first at once, and
  // then the latest. A dry run tells no one.
  void send(const LoggedEvent& event);
  [[nodiscard]] bool busy() const { return mail_.busy() || command_.busy(); }

 private:
  using Kind = std::tuple<std::optional<uid_t>, std::string, std::string>;
  struct Quiet {
    std::optional<LoggedEvent> latest;
    int64_t held_back = 0;
    Watch timer;
  };

  void deliver(const Kind& kind, const LoggedEvent& event, int64_t skipped);

  Node& node_;
  std::map<Kind, Quiet> quiet_;
  // Apart, so that a mailer that hangs does not hold up the command.
  Couriers mail_;
  Couriers command_;
};

}  // namespace bridle
