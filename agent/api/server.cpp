#include "agent/api/server.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>

#include "agent/core/users.h"

namespace bridle::agent {
namespace {

constexpr auto kPauseWithoutDescriptors = std::chrono::milliseconds(100);
// A quarter of the agent's descriptors are for connections.
constexpr int64_t kDescriptorsForEachConnection = 2;

const sockaddr* generic(const sockaddr_un& address) { return reinterpret_cast<const sockaddr*>(&address); }

// A process that an agent forked just before it died holds its socket open until the exec.
bool listener_has_died(int connected) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(connected, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid == 0) {
    return false;
  }
  const auto pidfd = open_pidfd(peer.pid);
  return pidfd ? has_exited(pidfd->get()) : pidfd.error().code == ESRCH;
}

Result<Caller> peer_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return fail_errno("cannot tell who is calling");
  }
  Caller caller{.credentials = {.uid = peer.uid, .gid = peer.gid}, .pid = peer.pid};
  auto& groups = caller.credentials.groups;
  size = 0;
  // The first call only learns the size.
  getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  groups.resize(size / sizeof(gid_t));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) {
    return fail_errno("cannot tell the caller's groups");
  }
  if (peer.pid == 0) {
    return fail("the caller is outside the agent's PID namespace; use an agent in the same container");
  }
  return caller;
}

// Root is not looked up, so that it is served while the user database is away.
Result<std::shared_ptr<const Caller>> identify(const cgroup::Layout& layout, Caller caller, int pidfd) {
  const uid_t uid = caller.credentials.uid;
  if (uid != 0 && TRY(owner_of(caller.pid)).effective.uid != uid) {
    return fail("the process that connected is no longer that user's");
  }
  caller.process = TRY(facts_of(caller.pid)).ref;
  caller.cgroup = TRY(layout.position_of(caller.pid)).unified;
  // Or else that may have been a stranger with the same pid.
  caller.process = has_exited(pidfd) ? ProcessRef() : caller.process;
  const auto identity =
      uid == 0 ? Identity{.uid = 0, .user = "root", .groups = {"root"}} : find_identity(caller.credentials);
  caller.identity = identity ? *identity : identity_of(caller.credentials);
  caller.named =
      identity ? Status() : fail("no job is taken now: {}; try again when it does", identity.error().message);
  return std::make_shared<const Caller>(std::move(caller));
}

}  // namespace

Status check_socket_is_free(const std::string& path) {
  const sockaddr_un address = TRY(socket_address(path));
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0 && !S_ISSOCK(status.st_mode)) {
    return fail("{} exists and is not a socket; choose another --socket", path);
  }
  const Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const bool connected = connect(probe.get(), generic(address), sizeof(address)) == 0;
  if (connected ? !listener_has_died(probe.get()) : errno == EAGAIN) {
    return fail("another agent is listening on {}; stop it, or choose another --socket", path);
  }
  return {};
}

Status Server::listen() {
  const std::string& path = api_.core.instance.socket;
  const sockaddr_un address = TRY(socket_address(path));
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  unlink(path.c_str());
  listener_ = Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Anyone may connect: what they may do is decided for each request.
  const mode_t usual = umask(0111);
  const bool bound = bind(listener_.get(), generic(address), sizeof(address)) == 0;
  umask(usual);
  if (!bound || ::listen(listener_.get(), SOMAXCONN) != 0) {
    return fail_errno("cannot listen on {}", path);
  }
  listener_watch_ = api_.core.loop.on_ready(listener_.get(), EPOLLIN, [this] { accept_one(); });
  return {};
}

void Server::stop_listening() {
  pause_ = {};
  listener_watch_ = {};
  listener_ = {};
}

void Server::remove_socket() const { unlink(api_.core.instance.socket.c_str()); }

void Server::accept_one() {
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && (errno == EMFILE || errno == ENFILE)) {
    listener_watch_.set_poll_events(0);
    pause_ =
        api_.core.loop.after(kPauseWithoutDescriptors, [this] { listener_watch_.set_poll_events(EPOLLIN); });
  }
  if (const Status admitted = socket ? admit(socket) : Status(); !admitted) {
    ++api_.refusals;
    send_refusal(socket.get(), {.message = admitted.error().message, .busy = admitted.error().code == EBUSY});
  }
}

Status Server::admit(Fd& socket) {
  Caller caller = TRY(peer_of(socket.get()));
  Fd pidfd = TRY(open_pidfd(caller.pid));
  const uid_t uid = caller.credentials.uid;
  auto& allowance = allowances_[uid];
  allowance = allowance ? allowance : std::make_shared<Allowance>();
  const int64_t quota = api_.core.settings.quota.connections;
  if (allowance->connections >= quota + Allowance::kSpareConnections) {
    return Failure(too_many_connections(quota));
  }
  const bool is_spare = allowance->connections >= quota;
  if (uid != 0 && std::ssize(connections_) >= descriptor_limit() / 4 / kDescriptorsForEachConnection) {
    return Failure(Error{
        "the agent has all the connections that its limit on open files allows; try again later", EBUSY});
  }
  const auto connection =
      std::make_shared<Connection>(api_, std::move(socket), allowance, is_spare,
                                   [this](Connection& closed) { connections_.erase(&closed); });
  connections_[connection.get()] = connection;
  (uid == 0 ? api_.core.workers : api_.core.queries)
      .run([&layout = api_.core.layout, caller = std::move(caller),
            pidfd = std::move(pidfd)]() mutable { return identify(layout, std::move(caller), pidfd.get()); },
           [connection](const Result<std::shared_ptr<const Caller>>& identified) {
             if (identified) {
               connection->serve(*identified);
             } else {
               connection->turn_away(identified.error());
             }
           });
  return {};
}

}  // namespace bridle::agent
