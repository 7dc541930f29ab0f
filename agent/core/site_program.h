// Runs one of the site's own programs, such as a hook, as root and with no shell.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/runtime/workers.h"

namespace bridle::agent {

struct SiteProgram {
  std::vector<std::string> command;
  std::vector<std::string> environment;  // beside PATH
  std::string input;
  Duration timeout{};
  bool may_leave_children = true;  // otherwise its process group is killed when it exits
  bool is_quoted = false;  // its last line goes into the error. Otherwise its errors go to the agent's log
};

// Destroying it kills the program, with all that it has started, and `done` is then not called.
class ProgramRun {
 public:
  static std::shared_ptr<ProgramRun> start(EventLoop& loop, Workers& workers, SiteProgram program,
                                           std::function<void(Status)> done);

 private:
  struct Child;
  static Result<std::shared_ptr<Child>> spawn(SiteProgram program);
  [[nodiscard]] Status collect() const;
  void time_out(EventLoop& loop, Duration timeout);
  void finish(const Status& outcome);

  std::function<void(Status)> done_;
  std::shared_ptr<Child> child_;
  std::optional<std::string> overdue_;
  Watch exited_;
  Watch patience_;
};

}  // namespace bridle::agent
