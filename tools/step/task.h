// One process of a step, with its pipes or its terminal.
#pragma once

#include <sys/types.h>

#include "common/util/handles.h"
#include "common/util/job_files.h"
#include "common/util/result.h"
#include "common/util/units.h"
#include "tools/stream/peer.h"

namespace bridle::step {

// Passes what a task writes on to a channel.
class Output {
 public:
  Output() = default;
  // With a `label`, even an empty one, it passes on whole lines, so that several tasks can share the channel.
  Output(Fd fd, std::optional<std::string> label) : fd_(std::move(fd)), label_(std::move(label)) {}

  [[nodiscard]] int fd() const { return fd_.get(); }
  // Once the task has exited, it stops at what has been written by then, whoever else holds the pipe.
  void pass_on(stream::Outbound& channel, bool has_exited);
  void close() { fd_.reset(); }

 private:
  void write_lines(stream::Outbound& channel, bool is_last);

  Fd fd_;
  std::optional<std::string> label_;
  std::string unfinished_;
  size_t read_since_exit_ = 0;
};

struct TaskPlan {
  std::vector<std::string> command;
  std::vector<std::string> environment;
  std::optional<std::string> directory;
  std::optional<stream::Terminal> terminal;
  bool has_input = true;
  std::optional<std::string> label;
  CoreList cores;
  int kept_fd = -1;  // that it inherits
  JobPaths paths;
  bool is_like_srun = false;
};

// It leads a process group of its own. All its descriptors here are non-blocking.
struct Task {
  // A command that cannot be run says why on its own standard error, and exits as under a shell.
  static Result<Task> start(const TaskPlan& plan);

  pid_t pid = 0;
  Fd input;
  Output output;
  Output errors;  // unused with a terminal
  std::optional<int> wait_status;
  size_t fed = 0;  // of the piece of input that is being passed on
};

void resize_terminal(int terminal, stream::WindowSize size);

}  // namespace bridle::step
