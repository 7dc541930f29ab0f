// bridle-gateway: the way from a job's private network to the site.
//
// Its standard input is a tap device in that network. libslirp turns the frames into sockets of the host, so
// the host forwards nothing. It starts as root, makes the firewall's table that guards the network, and then
// becomes the job's owner, so the job reaches just what its owner could. The table goes when it exits.
//
// Usage: bridle-gateway RULES UID GID GROUP...

#include <arpa/inet.h>
#include <grp.h>
#include <nftables/libnftables.h>
#include <poll.h>
#include <slirp/libslirp.h>
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <span>
#include <vector>

#include "checkpoint/network/gateway_addresses.h"
#include "common/util/files.h"
#include "common/util/units.h"

namespace bridle::checkpoint {
namespace {

using Firewall = Handle<nft_ctx, nft_ctx_free>;

constexpr std::array<std::pair<int, int>, 5> kPollEvents{{{SLIRP_POLL_IN, POLLIN},
                                                          {SLIRP_POLL_OUT, POLLOUT},
                                                          {SLIRP_POLL_PRI, POLLPRI},
                                                          {SLIRP_POLL_ERR, POLLERR},
                                                          {SLIRP_POLL_HUP, POLLHUP}}};

Result<Firewall> raise_firewall(const char* rules) {
  Firewall firewall(nft_ctx_new(NFT_CTX_DEFAULT));
  nft_ctx_buffer_error(firewall.get());
  if (nft_run_cmd_from_buffer(firewall.get(), rules) != 0) {
    const std::string_view said = nft_ctx_get_error_buffer(firewall.get());
    return fail("nftables cannot guard it: {}", said.substr(0, said.find('\n')));
  }
  return firewall;
}

Status become_owner(std::span<char*> words) {
  std::vector<uint32_t> ids;
  for (const char* word : words) {
    ids.push_back(to_number<uint32_t>(word).value_or(UINT32_MAX - 1));
  }
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  const auto groups = std::span(ids).subspan(2);
  return setgroups(groups.size(), groups.data()) == 0 && setgid(ids[1]) == 0 && setuid(ids[0]) == 0
             ? Status()
             : fail_errno("cannot become user {}", ids[0]);
}

// Only IPv6 would use a timer.
constexpr SlirpCb kCallbacks{.send_packet = [](const void* frame, size_t size,
                                               void* /*opaque*/) { return write(STDIN_FILENO, frame, size); },
                             .guest_error = [](const char* /*message*/, void* /*opaque*/) {},
                             .clock_get_ns = [](void* /*opaque*/) -> int64_t {
                               return std::chrono::nanoseconds(instant_now().time_since_epoch()).count();
                             },
                             .register_poll_fd = [](int /*fd*/, void* /*opaque*/) {},
                             .unregister_poll_fd = [](int /*fd*/, void* /*opaque*/) {},
                             .notify = [](void* /*opaque*/) {}};

int watch(int fd, int events, void* opaque) {
  auto& watched = *static_cast<std::vector<pollfd>*>(opaque);
  int wanted = 0;
  for (const auto& [theirs, ours] : kPollEvents) {
    wanted |= (events & theirs) != 0 ? ours : 0;
  }
  watched.push_back({fd, static_cast<int16_t>(wanted)});
  return static_cast<int>(watched.size()) - 1;
}

int events_of(int index, void* opaque) {
  const pollfd& watched = static_cast<std::vector<pollfd>*>(opaque)->at(index);
  // After an ICMP error libslirp would forget a connection that is still being made, and not tell the job.
  if (watched.revents == POLLERR && (watched.events & (POLLIN | POLLOUT)) == POLLOUT) {
    shutdown(watched.fd, SHUT_RDWR);
  }
  const int happened = watched.revents;
  int events = 0;
  for (const auto& [theirs, ours] : kPollEvents) {
    events |= (happened & ours) != 0 ? theirs : 0;
  }
  return events;
}

// Until the device has gone.
void pass_frames(Slirp* stack) {
  constexpr int kEthernetHeader = 18;
  std::vector<uint8_t> frame(kGatewayMtu + kEthernetHeader);
  fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
  while (true) {
    std::vector<pollfd> watched{{STDIN_FILENO, POLLIN}};
    uint32_t timeout = UINT32_MAX;
    slirp_pollfds_fill(stack, &timeout, watch, &watched);
    const int ready = poll(watched.data(), watched.size(), static_cast<int>(timeout));
    slirp_pollfds_poll(stack, ready < 0 ? 1 : 0, events_of, &watched);
    const ssize_t size = read(STDIN_FILENO, frame.data(), frame.size());
    if (size > 0) {
      slirp_input(stack, frame.data(), static_cast<int>(size));
    } else if (errno != EAGAIN) {
      return;
    }
  }
}

Status serve(std::span<char*> words) {
  if (words.size() < 4) {
    return fail("bridle-gateway is started by bridled, and is of no use by itself");
  }
  const Firewall firewall = TRY(raise_firewall(words[1]));
  TRY(become_owner(words.subspan(2)));
  const SlirpConfig config{.version = 3,
                           .in_enabled = true,
                           .vnetwork = {inet_addr(kGatewayNetwork)},
                           .vnetmask = {inet_addr(kGatewayMask)},
                           .vhost = {inet_addr(kGatewayAddress)},
                           .vnameserver = {inet_addr(kGatewayResolver)},
                           .if_mtu = kGatewayMtu,
                           .if_mru = kGatewayMtu};
  const Handle<Slirp, slirp_cleanup> stack(slirp_new(&config, &kCallbacks, nullptr));
  if (!stack) {
    return fail("libslirp does not start");
  }
  dup2(STDOUT_FILENO, STDERR_FILENO);
  pass_frames(stack.get());
  return {};
}

}  // namespace
}  // namespace bridle::checkpoint

int main(int argc, char** argv) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  const bridle::Status served = bridle::checkpoint::serve({argv, static_cast<size_t>(argc)});
  std::ignore = bridle::write_all(STDERR_FILENO, served ? "" : served.error().message + "\n");
  // No exit handlers: as the user, a sanitizer's could not inspect this process.
  _exit(served ? 0 : 1);
}
