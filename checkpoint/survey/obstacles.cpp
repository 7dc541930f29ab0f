#include "checkpoint/survey/obstacles.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "checkpoint/survey/kernel_files.h"
#include "checkpoint/survey/sockets.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::checkpoint {
namespace {

constexpr std::string_view kCloseIt =
    "have the job close it first, or let it save itself with --checkpoint signal";

Error obstacle(const Member& member, std::string_view what, std::string_view remedy = kCloseIt) {
  return {fmt::format("{} {}; {}", member.title(), what, remedy), EAGAIN};
}

// In a private network, all but the gateway's addresses are the job's.
Status check_connections(const std::vector<Socket>& sockets, bool is_private) {
  for (const Socket& socket : sockets) {
    const bool tcp = (socket.family == AF_INET || socket.family == AF_INET6) && socket.type == SOCK_STREAM;
    const std::string peer = socket.peer.value_or("");
    const bool is_inside =
        is_private && (is_virtual_address(peer) || peer.starts_with("127.") || peer.starts_with("[::1]"));
    if (tcp && socket.peer && !is_inside && std::ranges::none_of(sockets, [&](const Socket& other) {
          return other.address == socket.peer && other.peer == socket.address;
        })) {
      return Failure(obstacle(*socket.holder,
                              fmt::format("holds a TCP connection to {}, outside the job", *socket.peer)));
    }
  }
  return {};
}

// Its memory would be the owner's to read in an image, and its privilege could be set to work on other files.
bool is_privileged(const Member& member, const Credentials& owner) {
  const auto all_are = [&](std::string_view key, unsigned id) {
    return std::ranges::all_of(split(keyed_text(member.status, key).value_or("")),
                               [&](auto word) { return to_number(word) == id; });
  };
  // The kernel gives root the /proc files of a process that must not be inspected.
  struct stat entry {};
  const bool secretive = stat(fmt::format("/proc/{}/mem", member.pid.outer).c_str(), &entry) == 0 &&
                         entry.st_uid != owner.uid && keyed_text(member.status, "VmSize:");
  return secretive || !all_are("Uid:", owner.uid) || !all_are("Gid:", owner.gid) || !all_are("CapPrm:", 0);
}

// CRIU knows the memory devices, such as /dev/null, and terminals whose both ends are in the job.
bool is_foreign_device(const struct stat& status) {
  constexpr unsigned kMemoryDevices = 1;
  constexpr unsigned kTerminalMasters = 5;
  const unsigned kind = major(status.st_rdev);
  return S_ISBLK(status.st_mode) ||
         (S_ISCHR(status.st_mode) && kind != kMemoryDevices && kind != kTerminalMasters);
}

// A restore would refuse them.
Status check_kernel_files(const std::vector<Member>& members) {
  // The job is stopped meanwhile, and its processes have most of their files in common.
  std::set<dev_t> plain_file_systems;
  for (const Member& member : members) {
    for (const Holding& holding : member.holdings) {
      const bool is_file = S_ISREG(holding.status.st_mode);
      if (is_file && plain_file_systems.contains(holding.status.st_dev)) {
        continue;
      }
      if (may_lend_openers_rights(holding)) {
        return Failure(obstacle(
            member, fmt::format("holds {}, a file of the kernel's that a restore may not open for it",
                                printable(holding.target))));
      }
      if (is_file && !is_made_up_by_kernel(holding)) {
        plain_file_systems.insert(holding.status.st_dev);
      }
    }
  }
  return {};
}

std::string_view kind_of_device(std::string_view path) {
  const auto has = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  return has("/infiniband/") || has("/hfi1") || has("/cxi") ? "RDMA device"
         : has("/nvidia") || has("/dri/") || has("/kfd")    ? "GPU"
                                                            : "device";
}

// What has no test of its restore is refused, whatever CRIU may make of it.
std::optional<std::string> unsupported_kind(const Holding& holding) {
  constexpr std::string_view kAnonymous = "anon_inode:";
  constexpr auto kRestored =
      std::to_array<std::string_view>({"[eventfd]", "[eventpoll]", "[signalfd]", "[timerfd]", "inotify"});
  if (is_foreign_device(holding.status) && !holding.target.starts_with("/dev/pts/")) {
    return fmt::format("the {} {}", kind_of_device(holding.target), printable(holding.target));
  }
  if (holding.target.starts_with(kAnonymous) &&
      std::ranges::count(kRestored, holding.target.substr(kAnonymous.size())) == 0) {
    return "a kernel object of the kind " + printable(holding.target.substr(kAnonymous.size()));
  }
  constexpr int64_t kMessageQueueMagic = 0x19800202;
  if (struct statfs system{}; holding.kind == Holding::Kind::kDescriptor && holding.target.rfind('/') == 0 &&
                              statfs(holding.link.c_str(), &system) == 0 &&
                              system.f_type == kMessageQueueMagic) {
    return "the message queue " + printable(holding.target);
  }
  if (holding.target.starts_with("/proc/") && holding.target.ends_with(" (deleted)")) {
    return printable(holding.target) + ", a file about a process that has ended";
  }
  return std::nullopt;
}

// A restore makes one set of them, for the whole job.
std::optional<std::string_view> namespace_of_its_own(const Member& member, const Member& init) {
  for (const char* kind : {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}) {
    const auto identity = [&](const Member& one) {
      std::error_code ignored;
      return std::filesystem::read_symlink(fmt::format("/proc/{}/ns/{}", one.pid.outer, kind), ignored);
    };
    if (!identity(member).empty() && identity(member) != identity(init)) {
      return kind;
    }
  }
  return std::nullopt;
}

// CRIU would drop them.
bool has_unread_file_events(const Member& member, const Holding& holding) {
  int waiting = 0;
  return holding.target == "anon_inode:inotify" &&
         ioctl(member.borrow(holding.descriptor()).get(), FIONREAD, &waiting) == 0 && waiting > 0;
}

}  // namespace

Status check_restorable(const std::vector<Member>& members, const Order& order) {
  const Credentials& owner = order.owner;
  if (std::ranges::none_of(
          members, [&](const Member& one) { return one.pid.outer == order.leader && !one.is_zombie(); })) {
    return fail("its first process has ended");
  }
  for (const Member& member : members) {
    if (owner.uid != 0 && !member.is_zombie() && is_privileged(member, owner)) {
      return Failure(
          obstacle(member, "runs with rights or secrets beyond its owner's", "try again when it has ended"));
    }
    // They could not be checked after a restore, since no process would show them.
    if (std::ranges::any_of(member.holdings,
                            [](const Holding& one) { return keyed_number(one.details, "scm_fds:") > 0; })) {
      return Failure(
          obstacle(member, "has been sent descriptors that it has not taken yet", "try again later"));
    }
    if (const auto kind = namespace_of_its_own(member, members.front())) {
      return Failure(obstacle(member, fmt::format("has a {} namespace of its own, as in a container", *kind),
                              "let the job save itself, with --checkpoint signal"));
    }
    for (const Holding& holding : member.holdings) {
      if (has_unread_file_events(member, holding)) {
        return Failure(
            obstacle(member, "has news of files (inotify) that it has not read yet", "try again later"));
      }
      if (const auto kind = unsupported_kind(holding)) {
        return Failure(obstacle(member, fmt::format("holds {}, which cannot be saved", *kind)));
      }
    }
  }
  TRY(owner.uid == 0 ? Status() : check_kernel_files(members));
  return check_connections(sockets_of(members), order.virtual_node.has_value());
}

bool holds_what_only_one_may(const std::vector<Member>& members) {
  const auto holds_lock = [](const Member& member) {
    return std::ranges::any_of(
        member.holdings, [](const Holding& one) { return keyed_text(one.details, "lock:").has_value(); });
  };
  return std::ranges::any_of(members, holds_lock) ||
         std::ranges::any_of(sockets_of(members), [](const Socket& one) { return !one.address.empty(); });
}

std::optional<Error> explain_failure(const std::vector<Member>& members) {
  const auto sockets = sockets_of(members);
  for (const Socket& socket : sockets) {
    const ino_t peer = socket.family == AF_UNIX ? unix_peer(socket.inode) : 0;
    if (peer != 0 && std::ranges::count(sockets, peer, &Socket::inode) == 0) {
      const std::string name = socket.peer.value_or("").empty() ? socket.address : *socket.peer;
      return obstacle(*socket.holder,
                      fmt::format("holds a connection to a process outside the job, on the Unix socket {}",
                                  name.empty() ? "without a name" : printable(name)));
    }
  }
  for (const Member& member : members) {
    if (const auto tracer = keyed_number(member.status, "TracerPid:"); tracer > 0) {
      return obstacle(member, fmt::format("is being traced by process {}", *tracer),
                      "detach the debugger first");
    }
  }
  return std::nullopt;
}

}  // namespace bridle::checkpoint
