#pragma once

#include <deque>
#include <list>

#include "agent/node.h"
#include "agent/runtime/site_program.h"

namespace bridle {

// Runs one of the site's programs for each text, a few at a time. Nothing else waits for them.
class Couriers {
 public:
  struct Errand {
    std::vector<std::string> command;
    std::string input;
  };

  explicit Couriers(Node& node) : node_(node) {}

  void post(Errand errand);
  [[nodiscard]] bool busy() const { return !running_.empty(); }

 private:
  void start_next();

  Node& node_;
  std::deque<Errand> waiting_;
  std::list<std::shared_ptr<ProgramRun>> running_;
};

}  // namespace bridle
