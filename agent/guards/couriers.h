#pragma once

#include <deque>
#include <list>

#include "agent/node.h"

namespace bridle {

// Runs one of the site's programs for each text, a few at a time. Nothing else waits for them.
class Couriers {
 public:
  struct Errand {
    std::vector<std::string> command;
    std::string input;
  };

  explicit Couriers(Node& node) : node_(node) {}
  Couriers(const Couriers&) = delete;
  Couriers& operator=(const Couriers&) = delete;
  ~Couriers();

  void post(Errand errand);
  [[nodiscard]] bool busy() const { return !running_.empty(); }

 private:
  struct Run {
    std::string program;
    pid_t pid = 0;  // 0 until it has started
    Fd pidfd;
    Watch exited;
    Watch patience;
  };

  void start_next();
  void finish(std::list<Run>::iterator run, const Status& outcome);

  Node& node_;
  std::deque<Errand> waiting_;
  std::list<Run> running_;
};

}  // namespace bridle
