#include "checkpoint/obstacles.h"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "checkpoint/isolation.h"
#include "checkpoint/kernel_files.h"
#include "common/base/files.h"
#include "common/base/pidfd.h"
#include "common/base/text.h"

namespace bridle::checkpoint {
namespace {

constexpr std::string_view kCloseIt =
    "have the job close it first, or let it save itself with --checkpoint signal";

Error obstacle(const Member& member, std::string_view what, std::string_view remedy = kCloseIt) {
  return {fmt::format("{} {}; {}", member.title(), what, remedy), EAGAIN};
}

struct Socket {
  const Member* holder = nullptr;
  ino_t inode = 0;
  int family = 0;
  int type = 0;
  std::string address;
  std::optional<std::string> peer;
};

std::string address_text(const sockaddr_storage& address, socklen_t size) {
  std::array<char, INET6_ADDRSTRLEN> host{};
  if (address.ss_family == AF_INET) {
    const auto& inet = reinterpret_cast<const sockaddr_in&>(address);
    return fmt::format("{}:{}", inet_ntop(AF_INET, &inet.sin_addr, host.data(), host.size()),
                       ntohs(inet.sin_port));
  }
  if (address.ss_family == AF_INET6) {
    const auto& inet = reinterpret_cast<const sockaddr_in6&>(address);
    const std::string_view text = inet_ntop(AF_INET6, &inet.sin6_addr, host.data(), host.size());
    return IN6_IS_ADDR_V4MAPPED(&inet.sin6_addr)
               ? fmt::format("{}:{}", text.substr(text.rfind(':') + 1), ntohs(inet.sin6_port))
               : fmt::format("[{}]:{}", text, ntohs(inet.sin6_port));
  }
  const char* path = reinterpret_cast<const sockaddr_un&>(address).sun_path;
  const size_t length = address.ss_family == AF_UNIX ? size - std::min<size_t>(size, sizeof(sa_family_t)) : 0;
  return length > 0 && path[0] == '\0' ? "@" + std::string(path + 1, length - 1)
                                       : std::string(path, strnlen(path, length));
}

Socket describe_socket(const Member& member, const Holding& holding) {
  Socket socket{.holder = &member, .inode = holding.status.st_ino};
  const Fd process = open_pidfd(member.pid.outer).value_or(Fd());
  const int number = to_number<int>(holding.link.substr(holding.link.rfind('/') + 1)).value_or(-1);
  const Fd copy(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), number, 0)));
  socklen_t size = sizeof(socket.type);
  getsockopt(copy.get(), SOL_SOCKET, SO_TYPE, &socket.type, &size);
  getsockopt(copy.get(), SOL_SOCKET, SO_DOMAIN, &socket.family, &size);
  sockaddr_storage address{};
  if (size = sizeof(address); getsockname(copy.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0) {
    socket.address = address_text(address, size);
  }
  if (size = sizeof(address); getpeername(copy.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0) {
    socket.peer = address_text(address, size);
  }
  return socket;
}

std::vector<Socket> sockets_of(const std::vector<Member>& members) {
  std::vector<Socket> sockets;
  for (const Member& member : members) {
    for (const Holding& holding : member.holdings) {
      if (holding.kind == Holding::Kind::kDescriptor && S_ISSOCK(holding.status.st_mode)) {
        sockets.push_back(describe_socket(member, holding));
      }
    }
  }
  return sockets;
}

// The inode of a Unix socket's other end, or 0.
ino_t unix_peer(ino_t inode) {
  struct {
    nlmsghdr header;
    unix_diag_req request;
  } question{{.nlmsg_len = sizeof(question), .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
             {.sdiag_family = AF_UNIX,
              .udiag_states = ~0U,
              .udiag_ino = static_cast<uint32_t>(inode),
              .udiag_show = UDIAG_SHOW_PEER,
              .udiag_cookie = {~0U, ~0U}}};
  struct {
    nlmsghdr header;
    unix_diag_msg message;
    nlattr attribute;
    uint32_t peer;
  } answer{};
  const Fd kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const bool answered = send(kernel.get(), &question, sizeof(question), 0) > 0 &&
                        recv(kernel.get(), &answer, sizeof(answer), 0) == sizeof(answer) &&
                        answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  return answered && answer.attribute.nla_type == UNIX_DIAG_PEER ? answer.peer : 0;
}

Status check_connections(const std::vector<Socket>& sockets) {
  for (const Socket& socket : sockets) {
    const bool tcp = (socket.family == AF_INET || socket.family == AF_INET6) && socket.type == SOCK_STREAM;
    if (tcp && socket.peer && std::ranges::none_of(sockets, [&](const Socket& other) {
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

std::optional<std::string> unsupported_kind(const Holding& holding) {
  constexpr std::string_view kAnonymous = "anon_inode:";
  if (is_foreign_device(holding.status)) {
    return "the device " + printable(holding.target);
  }
  for (const char* kind :
       {"io_uring", "userfaultfd", "perf_event", "pidfd", "bpf-", "seccomp", "kvm", "dmabuf"}) {
    if (holding.target.starts_with(kAnonymous) && holding.target.find(kind) != std::string::npos) {
      return "a kernel object of the kind " + printable(holding.target.substr(kAnonymous.size()));
    }
  }
  return std::nullopt;
}

}  // namespace

Status check_restorable(const std::vector<Member>& members, const Credentials& owner) {
  if (std::ranges::none_of(
          members, [](const Member& one) { return one.pid.inner == kLeaderPid && !one.is_zombie(); })) {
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
  }
  TRY(owner.uid == 0 ? Status() : check_kernel_files(members));
  return check_connections(sockets_of(members));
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
    for (const Holding& holding : member.holdings) {
      if (const auto kind = unsupported_kind(holding)) {
        return obstacle(member, fmt::format("holds {}, which cannot be saved", *kind));
      }
    }
    if (const auto tracer = keyed_number(member.status, "TracerPid:"); tracer > 0) {
      return obstacle(member, fmt::format("is being traced by process {}", *tracer),
                      "detach the debugger first");
    }
  }
  return std::nullopt;
}

}  // namespace bridle::checkpoint
