#include "checkpoint/survey/sockets.h"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

namespace bridle::checkpoint {
namespace {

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
  Socket socket{.holder = &member, .number = holding.descriptor(), .inode = holding.status.st_ino};
  const Fd copy = member.borrow(socket.number);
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

}  // namespace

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

void end_tcp_repair(const std::vector<Member>& members) {
  constexpr int kOff = 0;
  for (const Socket& socket : sockets_of(members)) {
    if (socket.peer) {
      setsockopt(socket.holder->borrow(socket.number).get(), SOL_TCP, TCP_REPAIR, &kOff, sizeof(kOff));
    }
  }
}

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

}  // namespace bridle::checkpoint
