#pragma once

#include <deque>
#include <list>

#include "agent/core/core.h"
#include "agent/core/site_program.h"

namespace bridle::agent {

// Runs one of the site's programs for each text, a few at a time. Nothing else waits for them.
class HookRunner {
 public:
  struct Hook {
    std::vector<std::string> command;
    std::string input;
  };

  explicit HookRunner(Core& core) : core_(core) {}

  void post(Hook hook);
  [[nodiscard]] bool busy() const { return !running_.empty(); }

 private:
  void start_next();

  Core& core_;
  std::deque<Hook> waiting_;
  std::list<std::shared_ptr<ProgramRun>> running_;
};

}  // namespace bridle::agent
