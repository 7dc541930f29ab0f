#include "tools/client/embedded.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "common/util/files.h"
#include "common/util/job_files.h"

namespace bridle::cli {
namespace {

constexpr std::string_view kEmbeddedOption = "--embedded";
constexpr Duration kLongestStart = std::chrono::seconds(60);
// systemd makes it when it starts bridled.service, and keeps it until the next boot.
constexpr const char* kServiceMark = "/run/bridle/service";

Result<std::string> find_agent() {
  std::error_code error;
  const auto directory = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  if (error) {
    return fail("no agent is running, and without /proc none can be started; mount /proc");
  }
  for (const auto& candidate : {directory / "bridled", directory.parent_path() / "sbin/bridled"}) {
    if (access(candidate.c_str(), X_OK) == 0) {
      return candidate.string();
    }
  }
  return fail(
      "no agent is running, and there is no bridled in {} or its ../sbin; install it, or set "
      "BRIDLE_SOCKET",
      directory.string());
}

void reset_signals() {
  for (int number = 1; number < NSIG; ++number) {
    std::signal(number, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

[[noreturn]] void become_agent(const std::string& program, int messages) {
  const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  if (dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 && dup2(messages, STDERR_FILENO) >= 0 &&
      chdir("/") == 0) {
    closefrom(STDERR_FILENO + 1);
    umask(S_IWGRP | S_IWOTH);
    reset_signals();
    execl(program.c_str(), program.c_str(), kEmbeddedOption.data(), nullptr);
  }
  std::ignore = write_all(STDERR_FILENO, fail_errno("cannot run {}", program).value().message);
  _exit(kExitRefused);
}

Result<std::string> read_to_end(int fd, const Waiter& waiter) {
  std::string text;
  std::array<char, 4096> buffer;
  while (TRY(waiter(fd, kLongestStart))) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count <= 0) {
      break;
    }
    text.append(buffer.data(), count);
  }
  return text;
}

}  // namespace

Result<std::string> start_embedded_agent(const Waiter& waiter) {
  if (access(kServiceMark, F_OK) == 0) {
    // With this code the caller tries again for a while, as it must if the service is only being restarted.
    return Failure(
        Error{"the service bridled is stopped; start it with 'systemctl start bridled'", ECONNREFUSED});
  }
  const std::string program = TRY(find_agent());
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return fail_errno("cannot start an agent");
  }
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t middle = fork();
  if (middle < 0) {
    return fail_errno("cannot start an agent");
  }
  if (middle == 0) {
    if (setsid() >= 0 && fork() == 0) {
      become_agent(program, writer.get());
    }
    _exit(0);
  }
  writer.reset();
  TEMP_FAILURE_RETRY(waitpid(middle, nullptr, 0));
  const std::string said = TRY(read_to_end(reader.get(), waiter));
  return fmt::format("{}", fmt::join(split(said, "\n"), "; "));
}

bool is_service(pid_t agent) {
  // An agent that has just exited has no command line.
  const std::string line = read_file(fmt::format("/proc/{}/cmdline", agent)).value_or("");
  return !line.empty() && line.find(kEmbeddedOption) == std::string::npos;
}

}  // namespace bridle::cli
