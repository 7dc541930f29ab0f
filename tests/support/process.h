#pragma once

#include <sys/types.h>

#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/util/handles.h"
#include "tests/support/waiting.h"

// Whatever here cannot do what it was asked throws, which fails the test with the message.
namespace bridle::test {

using Args = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

Args join(Args first, const Args& second);

// Needs no account. The primary group has the same number as the user.
struct User {
  uid_t uid = 0;
  std::vector<gid_t> groups;
};

struct RunOptions {
  std::optional<User> user;
  std::string input;
  bool keep_input_open = false;  // for Process::send
  bool terminal = false;         // a session of its own, on a terminal whose output is all in `out`
  std::string directory;
  Environment env;  // beside PATH and LANG; nothing is inherited
  std::string log;  // append both outputs to this file, and capture nothing
  Seconds timeout{60};
};

struct Outcome {
  int status = 0;             // as a shell reports it: 128+N for signal N
  std::optional<int> signal;  // only if the process itself died of one
  std::string out;
  std::string err;
};

// For failure messages: EXPECT_EQ(outcome.status, 0) << outcome;
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// A command running in a process group of its own. The group is killed if nobody waits for it.
class Process {
 public:
  explicit Process(const Args& command, const RunOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool running() const;
  void signal(int number) const;
  void send(std::string_view input);
  void close_input();

  // The output so far. The process blocks once it is a megabyte ahead of these calls.
  const std::string& out();
  const std::string& err();
  // Waits until `text` is in either output.
  void await_output(std::string_view text);
  // Waits for the process itself, not for others that hold its output open.
  Outcome wait();

 private:
  struct Streams;
  Streams open_pipes(const std::string& log);
  Streams open_terminal();
  void pump(int wait_ms);

  std::string description_;
  Seconds timeout_;
  pid_t pid_ = 0;
  bool reaped_ = false;
  Fd pidfd_;
  Fd input_;
  Fd input_reader_;  // held so that writing to a process that has gone raises no SIGPIPE
  Fd out_;
  Fd err_;
  std::string unsent_;
  bool close_input_when_sent_ = false;
  Outcome outcome_;
};

Outcome run_command(const Args& command, const RunOptions& options = {});
// The standard output of a command that must succeed, without the space around it.
std::string output_of(const Outcome& outcome);
// False for a zombie too.
bool is_alive(pid_t pid);

}  // namespace bridle::test
