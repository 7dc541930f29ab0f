#pragma once

#include <sys/resource.h>

#include <functional>
#include <string>

#include "bpf/sampler.h"
#include "common/util/handles.h"
#include "tests/support/process.h"

namespace bridle::test {

// A forked process, which waits to be started so that it can first be put in a job. It is killed with this.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  explicit Child(const Args& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int pidfd() const { return pidfd_.get(); }
  void start();
  // Leaves it a zombie.
  void await_exit() const;
  // The wait status.
  int reap(rusage* usage = nullptr);

 private:
  pid_t pid_ = 0;
  Fd pidfd_;
  Fd gate_;
  bool reaped_ = false;
};

[[noreturn]] void execute(const Args& command);

// A directory laid out as the agent lays out a job's, with a memory cgroup on either kind of host. Its
// processes are killed, and it is removed, with this.
class TestCgroup {
 public:
  // Beneath the test's own cgroups, or beneath `parent`.
  explicit TestCgroup(const TestCgroup* parent = nullptr);
  TestCgroup(const TestCgroup&) = delete;
  TestCgroup& operator=(const TestCgroup&) = delete;
  ~TestCgroup();

  [[nodiscard]] const WatchedJob& job() const { return job_; }
  [[nodiscard]] GroupId group() const { return job_.group; }
  [[nodiscard]] bool is_empty() const;
  void add(pid_t pid) const;
  void limit_memory(Bytes memory, Bytes swap) const;
  // Whether the kernel can be, and now is, told to kill every process when memory runs out.
  bool kill_all_on_oom() const;

 private:
  [[nodiscard]] bool is_hybrid() const { return job_.memory_directory != job_.directory; }

  WatchedJob job_;
  std::string memory_;
};

}  // namespace bridle::test
