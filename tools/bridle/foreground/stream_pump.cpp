#include "tools/bridle/foreground/stream_pump.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <climits>
#include <filesystem>

#include "tools/client/waiting.h"

namespace bridle::cli {
namespace {

bool is_same_file(int stream, const struct stat& other) {
  struct stat status {};
  return fstat(stream, &status) == 0 && status.st_dev == other.st_dev && status.st_ino == other.st_ino;
}

std::optional<std::string> name_of_input() {
  std::error_code ignored;
  const std::string path = std::filesystem::read_symlink("/proc/self/fd/0", ignored);
  struct stat named {};
  const bool is_unread_file = stat(path.c_str(), &named) == 0 && S_ISREG(named.st_mode) &&
                              lseek(STDIN_FILENO, 0, SEEK_CUR) == 0 && access(path.c_str(), R_OK) == 0;
  return (is_unread_file || path == "/dev/null") && is_same_file(STDIN_FILENO, named) ? std::optional(path)
                                                                                      : std::nullopt;
}

}  // namespace

Result<StreamPump> StreamPump::open(JobPaths& paths) {
  StreamPump pump;
  paths.input = paths.input ? paths.input : name_of_input();
  TRY(paths.input ? Status() : pump.add(STDIN_FILENO));
  if (paths.output) {
    return pump;
  }
  TRY(pump.add(STDOUT_FILENO));
  // One pipe keeps the two in order.
  if (struct stat output{}; fstat(STDOUT_FILENO, &output) == 0 && is_same_file(STDERR_FILENO, output)) {
    pump.job_ends_[STDERR_FILENO] = pump.job_ends_[STDOUT_FILENO];
  } else if (!paths.error) {
    TRY(pump.add(STDERR_FILENO));
  }
  return pump;
}

Status StreamPump::add(int stream) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    return fail_errno("cannot make a pipe for the job");
  }
  flows_.push_back(stream == STDIN_FILENO ? Flow{stream, ends[1], Fd(ends[1]), Fd(ends[0])}
                                          : Flow{ends[0], stream, Fd(ends[0]), Fd(ends[1])});
  job_ends_.at(stream) = flows_.back().job_end.get();
  return {};
}

pollfd StreamPump::Flow::wanted() const {
  if (!our_end) {
    return {.fd = -1};
  }
  return pending.empty() ? pollfd{.fd = from, .events = POLLIN} : pollfd{.fd = to, .events = POLLOUT};
}

// No more at once than a pipe that is ready takes without blocking. Closing our end passes on an end of
// input, or a broken pipe.
void StreamPump::Flow::advance() {
  ssize_t count = 0;
  if (pending.empty()) {
    pending.resize(PIPE_BUF);
    count = read(from, pending.data(), pending.size());
    pending.resize(std::max<ssize_t>(count, 0));
  } else {
    count = write(to, pending.data(), pending.size());
    pending.erase(0, std::max<ssize_t>(count, 0));
  }
  if (count == 0 || (count < 0 && errno != EAGAIN)) {
    our_end.reset();
  }
}

Result<bool> StreamPump::pump(std::span<pollfd> others, std::optional<Instant> deadline) {
  while (true) {
    std::vector<pollfd> watched(others.begin(), others.end());
    for (const Flow& flow : flows_) {
      watched.push_back(flow.wanted());
    }
    TRY(poll_until(watched, deadline));
    for (size_t index = 0; index < flows_.size(); ++index) {
      if (watched[others.size() + index].revents != 0) {
        flows_[index].advance();
      }
    }
    std::copy_n(watched.begin(), others.size(), others.begin());
    const bool ready =
        std::any_of(others.begin(), others.end(), [](const pollfd& one) { return one.revents != 0; });
    if (ready || (deadline && instant_now() >= *deadline)) {
      return ready;
    }
  }
}

void StreamPump::drain() {
  for (Flow& flow : flows_) {
    for (pollfd next = flow.wanted();
         flow.from != STDIN_FILENO && flow.our_end && poll(&next, 1, flow.pending.empty() ? 0 : -1) > 0;
         next = flow.wanted()) {
      flow.advance();
    }
  }
}

}  // namespace bridle::cli
