#include "checkpoint/paging/page_server.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/util/files.h"
#include "common/util/pidfd.h"

namespace bridle::checkpoint {
namespace {

// A fault waits for at most one such piece.
constexpr uint64_t kBytesAhead = 256 << 10;
constexpr Duration kTimeToExec = std::chrono::seconds(2);
constexpr uint64_t kMostBytesCopiedToFork = 16 << 20;

// CRIU sends a number and then, unless that is for a zombie or says that it has finished, a descriptor.
struct Received {
  int32_t number = 0;
  pid_t sender = 0;
  Fd descriptor;
};

Result<Received> receive(int socket, size_t bytes) {
  Received received;
  iovec data{&received.number, bytes};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred)) + CMSG_SPACE(sizeof(int))> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) != static_cast<ssize_t>(bytes)) {
    return fail("CRIU stopped before it had finished");
  }
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr; part = CMSG_NXTHDR(&message, part)) {
    int first = 0;  // of credentials, the pid
    memcpy(&first, CMSG_DATA(part), sizeof(first));
    if (part->cmsg_type == SCM_RIGHTS) {
      received.descriptor.reset(first);
    } else {
      received.sender = first;
    }
  }
  return received;
}

}  // namespace

Result<Fd> PageServer::listen_in(const std::string& work_directory) {
  // By descriptor, since a socket's path has little room.
  const Fd directory = TRY(open_file(work_directory, O_RDONLY | O_DIRECTORY));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(&address.sun_path[0], "/proc/self/fd/{}/lazy-pages.socket", directory.get());
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  if (setsockopt(listener.get(), SOL_SOCKET, SO_PASSCRED, &yes, sizeof(yes)) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      listen(listener.get(), 1) != 0) {
    return fail_errno("cannot listen for CRIU");
  }
  return listener;
}

Status PageServer::attend_restore(int listener, int called_off) {
  Fd criu;
  for (bool has_finished = false; !has_finished;) {
    if (!TRY(serve_faults(-1, criu ? criu.get() : listener, called_off))) {
      continue;
    }
    if (criu) {
      has_finished = TRY(receive_process(criu.get()));
    } else if (criu.reset(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)); !criu) {
      return fail_errno("cannot hear from CRIU");
    }
  }
  const bool has_all = std::ranges::all_of(
      deferral_.processes, [](const auto& process) { return process.second.extents.bytes() == 0; });
  return has_all ? Status() : fail("CRIU did not hand over one of its processes");
}

Result<bool> PageServer::receive_process(int criu) {
  constexpr int32_t kFinished = 0x52535446;
  const pid_t pid = TRY(receive(criu, sizeof(int32_t))).number;
  if (pid < 0 || pid == kFinished) {
    return pid == kFinished;
  }
  Received faults = TRY(receive(criu, 1));
  if (!faults.descriptor) {
    return fail("it has more processes than can be followed");
  }
  DeferredMemory& memory = deferral_.processes[pid];
  pidfds_[pid] = memory.huge.empty() ? Fd() : open_pidfd(faults.sender).value_or(Fd());
  spaces_.emplace_back(std::move(faults.descriptor), std::exchange(memory.extents, {}));
  return false;
}

Result<bool> PageServer::serve_faults(int timeout_msec, int other, int called_off) {
  std::vector<pollfd> watched{{.fd = other, .events = POLLIN}, {.fd = called_off, .events = POLLIN}};
  std::vector<AddressSpace*> all;
  for (auto* kind : {&spaces_, &forks_}) {
    for (AddressSpace& space : *kind) {
      all.push_back(&space);
      watched.push_back({.fd = space.descriptor(), .events = POLLIN});
    }
  }
  poll(watched.data(), watched.size(), timeout_msec);
  std::vector<AddressSpace> born;
  Status served;
  for (size_t index = 0; served && index < all.size(); ++index) {
    served = watched[index + 2].revents == 0 ? Status() : all[index]->serve(born);
  }
  std::ranges::move(born, std::back_inserter(forks_));
  TRY(served);
  const bool is_readable = watched[0].revents != 0;
  return is_readable || watched[1].revents == 0 ? Result<bool>(is_readable) : fail("it was called off");
}

// A fork gets copies of pages that it should have shared with its parent, which could take the job over its
// limit. So it gets only a page at a time, which shows whether it is still there.
Result<bool> PageServer::load_ahead() {
  bool has_progressed = false;
  for (AddressSpace& space : spaces_) {
    has_progressed |= TRY(space.load_ahead(kBytesAhead));
  }
  for (AddressSpace& fork : forks_) {
    const bool has_stayed = fork.age() > kTimeToExec;
    const bool has_loaded = TRY(fork.load_ahead(has_stayed ? kBytesAhead : 1));
    if (has_stayed && fork.missing_bytes() > kMostBytesCopiedToFork) {
      return fail("it forked before its memory had arrived");
    }
    has_progressed |= has_stayed && has_loaded;
  }
  return has_progressed;
}

Status PageServer::load_all() {
  constexpr int kPauseMsec = 2;
  while (!spaces_.empty() || !forks_.empty()) {
    TRY(serve_faults(TRY(load_ahead()) ? 0 : kPauseMsec));
    for (auto* kind : {&spaces_, &forks_}) {
      std::erase_if(*kind, [](const AddressSpace& space) { return space.missing_bytes() == 0; });
    }
  }
  return {};
}

// Before Linux 6.1 it does nothing.
void PageServer::restore_huge_pages() const {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE
  constexpr uint64_t kStep = 64 << 20;
  for (const auto& [pid, pidfd] : pidfds_) {
    for (AddressRange range : deferral_.processes.at(pid).huge) {
      while (range.size() > 0) {
        const uint64_t end = std::min(range.end, (range.start / kStep + 1) * kStep);
        const std::array<uint64_t, 2> piece{range.start, end - range.start};  // as an iovec
        syscall(SYS_process_madvise, pidfd.get(), piece.data(), 1, kCollapse, 0);
        range.start = end;
      }
    }
  }
}

}  // namespace bridle::checkpoint
