#include "checkpoint/criu/two_way_pipes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "checkpoint/isolation/owner.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"

namespace bridle::checkpoint {
namespace {

// Any others are left to CRIU.
constexpr size_t kMostTwoWayPipes = 256;
constexpr size_t kMostUnread = 4096;

struct PipeEnds {
  Fd reader;
  Fd writer;
};

Result<PipeEnds> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    return fail_errno("cannot make a pipe");
  }
  return PipeEnds{Fd(ends[0]), Fd(ends[1])};
}

// Without taking it from the job.
Result<std::string> unread_in(const Holding& pipe) {
  const Fd source = TRY(open_file(pipe.link, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  const PipeEnds copy = TRY(make_pipe());
  if (fcntl(source.get(), F_GETPIPE_SZ) > fcntl(copy.writer.get(), F_GETPIPE_SZ)) {
    return fail("it has been enlarged");
  }
  if (tee(source.get(), copy.writer.get(), kMostUnread + 1, SPLICE_F_NONBLOCK) < 0 && errno != EAGAIN) {
    return fail_errno("cannot look into it");
  }
  std::string bytes(kMostUnread + 1, '\0');
  bytes.resize(std::max<ssize_t>(read(copy.reader.get(), bytes.data(), bytes.size()), 0));
  return bytes.size() <= kMostUnread ? Result<std::string>(bytes) : fail("it holds too much");
}

}  // namespace

std::vector<TwoWayPipe> record_two_way_pipes(const std::vector<Member>& members,
                                             const std::vector<std::string>& streams) {
  std::vector<TwoWayPipe> pipes;
  for (const Member& member : members) {
    for (const Holding& holding : member.holdings) {
      const bool is_new = holding.reads && holding.writes && holding.target.starts_with("pipe:") &&
                          std::ranges::count(streams, holding.target) == 0 &&
                          std::ranges::count(pipes, holding.target, &TwoWayPipe::name) == 0;
      if (is_new && pipes.size() < kMostTwoWayPipes) {
        if (auto unread = unread_in(holding)) {
          pipes.push_back({holding.target, std::move(*unread)});
        }
      }
    }
  }
  return pipes;
}

Result<std::optional<std::string>> rest_of_input(pid_t init, bool comes_back) {
  const std::string link = fmt::format("/proc/{}/fd/0", init);
  if (std::error_code ignored; !std::filesystem::read_symlink(link, ignored).native().starts_with("pipe:")) {
    return std::nullopt;
  }
  const Fd input = TRY(open_file(link, O_RDONLY | O_NONBLOCK));
  const PipeEnds copy = TRY(make_pipe());
  int waiting = 0;
  ioctl(input.get(), FIONREAD, &waiting);
  // A descriptor that is opened after the last writer has gone is not told of that, so the job's own is
  // asked.
  const Fd own(static_cast<int>(syscall(SYS_pidfd_getfd, TRY(open_pidfd(init)).get(), STDIN_FILENO, 0)));
  if (pollfd ended{.fd = own.get()}; poll(&ended, 1, 0) <= 0) {
    return waiting == 0 || comes_back
               ? Result<std::optional<std::string>>(std::nullopt)
               : Failure(Error{"it has piped input that it has yet to read, which a restore would lose; "
                               "give it a file, with --input",
                               EAGAIN});
  }
  std::string rest(waiting, '\0');
  if (waiting > 0 && (tee(input.get(), copy.writer.get(), waiting, SPLICE_F_NONBLOCK) != waiting ||
                      read(copy.reader.get(), rest.data(), rest.size()) != waiting)) {
    return fail("its piped input holds more than can be saved; give it a file, with --input");
  }
  return rest;
}

Result<Fd> remake_input(const std::string& rest, const Credentials& owner) {
  const AsOwner acting(owner);
  PipeEnds pipe = TRY(make_pipe());
  TRY(write_all(pipe.writer.get(), rest));
  fcntl(pipe.reader.get(), F_SETFL, 0);
  return std::move(pipe.reader);
}

Result<std::vector<Fd>> remake_two_way_pipes(const Manifest& manifest, const Credentials& owner,
                                             std::vector<InheritedFd>& inherited) {
  const AsOwner acting(owner);
  std::vector<Fd> readers;
  for (const TwoWayPipe& saved : manifest.two_way_pipes) {
    PipeEnds pipe = TRY(make_pipe());
    TRY(write_all(pipe.writer.get(), saved.unread));
    inherited.push_back({saved.name, pipe.reader.get()});
    readers.push_back(std::move(pipe.reader));
  }
  return readers;
}

}  // namespace bridle::checkpoint
