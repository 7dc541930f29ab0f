#include "tests/support/test_cgroup.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "tests/support/checked.h"

namespace bridle::test {
namespace {

struct ParentCgroup {
  std::string unified;
  std::string memory;
};

// The path after `label` in /proc/self/cgroup.
std::optional<std::string> own_cgroup(std::string_view label) {
  const std::string text = "\n" + checked(read_file("/proc/self/cgroup"));
  const size_t start = text.find(label);
  if (start == std::string::npos) {
    return std::nullopt;
  }
  const std::string path =
      text.substr(start + label.size(), text.find('\n', start + 1) - start - label.size());
  return path == "/" ? "" : path;
}

// A cgroup2 directory with processes cannot give its children a controller. In the VM the root serves
// instead.
ParentCgroup find_parent_cgroup() {
  const std::string unified = own_cgroup("\n0::").value_or("");
  if (const auto memory = own_cgroup(":memory:")) {
    return {"/sys/fs/cgroup/unified" + unified, "/sys/fs/cgroup/memory" + *memory};
  }
  const std::string parent_cgroup = "/sys/fs/cgroup" + (in_vm() ? "" : unified);
  if (!write_control(parent_cgroup + "/cgroup.subtree_control", "+memory")) {
    std::filesystem::create_directory(parent_cgroup + "/tests");
    checked(write_control(parent_cgroup + "/tests/cgroup.procs", "0"));
    if (!write_control(parent_cgroup + "/cgroup.subtree_control", "+memory")) {
      checked(write_control(parent_cgroup + "/cgroup.procs", "0"));
      rmdir((parent_cgroup + "/tests").c_str());
      throw std::runtime_error("this needs a cgroup of its own: use systemd-run --scope -p Delegate=yes");
    }
  }
  return {parent_cgroup, parent_cgroup};
}

}  // namespace

void execute(const Args& command) {
  std::vector<char*> words;
  for (const std::string& word : command) {
    words.push_back(const_cast<char*>(word.c_str()));
  }
  words.push_back(nullptr);
  execvp(words.front(), words.data());
  _exit(127);
}

Child::Child(const std::function<void()>& body) {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "pipe2");
  const Fd waiting(ends[0]);
  gate_.reset(ends[1]);
  pid_ = checked(fork(), "fork");
  if (pid_ == 0) {
    constexpr unsigned kLifetimeSeconds = 600;
    alarm(kLifetimeSeconds);
    gate_.reset();
    if (char go = 0; read(waiting.get(), &go, 1) == 1) {
      try {
        body();
      } catch (const std::exception& error) {
        fmt::print(stderr, "{}\n", error.what());
        _exit(1);
      }
    }
    _exit(0);
  }
  pidfd_ = checked(open_pidfd(pid_));
}

Child::Child(const Args& command) : Child([&] { execute(command); }) {}

Child::~Child() {
  if (!reaped_) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
}

void Child::start() { checked(write_all(gate_.get(), "g")); }

void Child::await_exit() const {
  siginfo_t info{};
  checked(waitid(P_PID, pid_, &info, WEXITED | WNOWAIT), "waitid");
}

int Child::reap(rusage* usage) {
  int status = 0;
  checked(wait4(pid_, &status, 0, usage), "wait4");
  reaped_ = true;
  return status;
}

TestCgroup::TestCgroup(const TestCgroup* parent) {
  static const ParentCgroup kHome = find_parent_cgroup();
  static int made = 0;
  const std::string name = fmt::format("/kernel-test-{}-{}", getpid(), ++made);
  job_.directory = (parent != nullptr ? parent->job_.directory : kHome.unified) + name;
  memory_ = (parent != nullptr ? parent->memory_ : kHome.memory) + name;
  job_.memory_directory = memory_;
  if (parent != nullptr) {
    job_.parent = parent->group();
    if (!is_hybrid()) {
      checked(write_control(parent->memory_ + "/cgroup.subtree_control", "+memory"));
    }
  }
  std::filesystem::create_directories(job_.directory + "/main");
  std::filesystem::create_directory(memory_);
  struct stat status {};
  checked(stat(job_.directory.c_str(), &status), "stat");
  job_.group = status.st_ino;
}

TestCgroup::~TestCgroup() {
  if (write_control(job_.directory + "/cgroup.kill", "1") && eventually([&] { return is_empty(); })) {
    for (const std::string& directory : {job_.directory + "/main", job_.directory, memory_}) {
      rmdir(directory.c_str());
    }
  }
}

bool TestCgroup::is_empty() const {
  return keyed_number(read_file(job_.directory + "/cgroup.events").value_or(""), "populated") == 0;
}

void TestCgroup::add(pid_t pid) const {
  checked(write_control(job_.directory + "/main/cgroup.procs", std::to_string(pid)));
  if (is_hybrid()) {
    checked(write_control(memory_ + "/cgroup.procs", std::to_string(pid)));
  }
}

void TestCgroup::limit_memory(Bytes memory, Bytes swap) const {
  checked(write_control(memory_ + (is_hybrid() ? "/memory.limit_in_bytes" : "/memory.max"),
                        std::to_string(memory.count)));
  const std::string swap_file = memory_ + (is_hybrid() ? "/memory.memsw.limit_in_bytes" : "/memory.swap.max");
  if (std::filesystem::exists(swap_file)) {
    checked(write_control(swap_file, std::to_string((is_hybrid() ? memory + swap : swap).count)));
  }
}

bool TestCgroup::kill_all_on_oom() const {
  return write_control(memory_ + "/memory.oom.group", "1").has_value();
}

}  // namespace bridle::test
