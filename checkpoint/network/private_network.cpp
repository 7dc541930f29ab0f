#include "checkpoint/network/private_network.h"

#include <linux/if_tun.h>
#include <linux/sched.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "checkpoint/network/gateway_addresses.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::checkpoint {
namespace {

// Only root can listen there, or send from the ports that the devices use.
constexpr int kVxlanPort = 479;
constexpr int kVxlanOverhead = 50;
constexpr int kIpv6Overhead = 20;

Failure network_fault(std::string_view cause) {
  return Failure(Error{fmt::format("its private network cannot be set up: {}", cause), EIO});
}

// One of iproute2's programs, with a command on each line.
Status run_batch(const char* program, const std::string& commands) {
  const Fd input(memfd_create("commands", MFD_CLOEXEC));
  const Fd output(memfd_create("complaints", MFD_CLOEXEC));
  TRY(write_all(input.get(), commands));
  lseek(input.get(), 0, SEEK_SET);
  posix_spawn_file_actions_t streams{};
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, output.get(), STDERR_FILENO);
  const auto words = std::to_array<const char*>(
      {"env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", program, "-batch", "-", nullptr});
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, "/usr/bin/env", &streams, nullptr, const_cast<char**>(words.data()), nullptr) ==
      0) {
    waitpid(child, &status, 0);
  }
  posix_spawn_file_actions_destroy(&streams);
  lseek(output.get(), 0, SEEK_SET);
  const std::string said = read_all(output.get()).value_or("");
  return status == 0 ? Status()
                     : network_fault(fmt::format("`{}`, of iproute2, says: {}", program,
                                                 printable(said.substr(0, said.find('\n')))));
}

// On this thread alone.
Status in_network(int space, const std::function<Status()>& work) {
  const Fd own = TRY(open_file("/proc/thread-self/ns/net", O_RDONLY));
  if (setns(space, CLONE_NEWNET) != 0) {
    return fail_errno("cannot enter its network");
  }
  Status done = work();
  if (setns(own.get(), CLONE_NEWNET) != 0) {
    std::abort();
  }
  return done;
}

bool is_ipv6(const std::string& address) { return address.find(':') != std::string::npos; }

// What is left for the job of the route to another node. It sends nothing.
Result<int> mtu_towards(const std::string& own, const std::string& other) {
  const auto is_loopback = [](const std::string& one) { return one.starts_with("127.") || one == "::1"; };
  if (is_ipv6(own) != is_ipv6(other) || is_loopback(own) != is_loopback(other)) {
    return network_fault(fmt::format("a node at {} cannot reach one at {}; set address in [cluster]",
                                     quote(own), quote(other)));
  }
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(other.c_str(), "1", &wanted, &found) != 0 || other.find('%') != std::string::npos) {
    return network_fault(fmt::format("a node has the address {}; set address in [cluster]", quote(other)));
  }
  const Handle<addrinfo, freeaddrinfo> peer(found);
  const Fd probe(socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  int mtu = 0;
  socklen_t size = sizeof(mtu);
  if (connect(probe.get(), peer->ai_addr, peer->ai_addrlen) != 0 ||
      getsockopt(probe.get(), is_ipv6(own) ? SOL_IPV6 : SOL_IP, is_ipv6(own) ? IPV6_MTU : IP_MTU, &mtu,
                 &size) != 0) {
    return network_fault(fail_errno("cannot reach the node at {}", other).value().message);
  }
  return std::min(mtu, kGatewayMtu) - kVxlanOverhead - (is_ipv6(own) ? kIpv6Overhead : 0);
}

std::string hardware_address(size_t index) {
  return fmt::format("02:00:c6:12:{:02x}:{:02x}", (index + 1) >> 8, (index + 1) & 0xff);
}

// VXLAN has no authentication. The table lasts as long as the gateway, which makes it, and nothing else can
// change it.
std::string firewall_rules(const VirtualNode& node) {
  return fmt::format(
      "table inet bridle-{0} {{ flags owner; chain input {{ type filter hook input priority -1; "
      "udp dport {1} udp sport >= 1024 drop; "
      "udp dport {1} @th,96,24 {0} {2} saddr {{ {3} }} accept; "
      "udp dport {1} @th,96,24 {0} drop; }}; }}",
      node.first_vni + node.index, kVxlanPort, is_ipv6(node.addresses.front()) ? "ip6" : "ip",
      fmt::join(std::set(node.addresses.begin(), node.addresses.end()), ", "));
}

Result<Fd> make_tap() {
  auto tap = open_file("/dev/net/tun", O_RDWR);
  ifreq request{};
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  std::string_view("gate0").copy(&request.ifr_name[0], IFNAMSIZ);
  if (!tap || ioctl(tap->get(), TUNSETIFF, &request) != 0) {
    return network_fault(tap ? fail_errno("cannot make a tap device").value().message : tap.error().message);
  }
  return tap;
}

// It says what is wrong, or closes its error stream once it is ready.
Status start_gateway(const Order& order, const Fd& tap) {
  const VirtualNode& node = *order.virtual_node;
  std::vector<std::string> words{"bridle-gateway", firewall_rules(node), std::to_string(order.owner.uid),
                                 std::to_string(order.owner.gid)};
  for (const gid_t group : order.owner.groups) {
    words.push_back(std::to_string(group));
  }
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return fail_errno("cannot make a pipe");
  }
  const Fd complaints(ends[0]);
  Fd theirs(ends[1]);
  const Fd cgroup = TRY(open_file(node.gateway_cgroup, O_RDONLY | O_DIRECTORY));
  clone_args into{
      .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<uint64_t>(cgroup.get())};
  const long pid = syscall(SYS_clone3, &into, sizeof(into));
  if (pid == 0) {
    dup2(tap.get(), STDIN_FILENO);
    dup2(theirs.get(), STDERR_FILENO);
    execv(node.gateway.c_str(), arguments.data());
    std::ignore = write_all(STDERR_FILENO, fail_errno("cannot run {}", node.gateway).value().message);
    _exit(1);
  }
  if (pid < 0) {
    return fail_errno("cannot start its gateway");
  }
  theirs.reset();
  const std::string complaint = TRY(read_all(complaints.get()));
  return complaint.empty() ? Status() : network_fault(printable(trim(complaint)));
}

// The kernel hands a packet for a device on the same host straight to it, still routed as outgoing, and so it
// is dropped there. Such a node has a veth pair in between, which makes the packet forget its route.
bool shares_its_host(const VirtualNode& node) {
  return std::ranges::count(node.addresses, node.addresses.at(node.index)) > 1;
}

std::string_view tunnel_of(const VirtualNode& node) { return shares_its_host(node) ? "tunnel0" : "eth0"; }

// In the host's namespace, where the device's socket stays.
Status make_device(const VirtualNode& node, const Fd& space, int mtu) {
  return run_batch("ip", fmt::format("link add name {} netns /proc/{}/fd/{} mtu {} type vxlan id {} local {} "
                                     "dstport {} srcport 512 1023 nolearning\n",
                                     tunnel_of(node), getpid(), space.get(), mtu, node.first_vni + node.index,
                                     node.addresses.at(node.index), kVxlanPort));
}

// gate0 has no address, so that MPI finds only one.
Status configure_interfaces(const VirtualNode& node, int mtu) {
  // A save or a restore may keep a connection silent for hours.
  TRY(write_control("/proc/sys/net/ipv4/tcp_retries2", "255"));
  TRY(write_control("/proc/sys/net/ipv4/tcp_keepalive_probes", "127"));
  for (const char* device : {"default", "eth0", "tunnel0", "gate0"}) {
    std::ignore = write_control(fmt::format("/proc/sys/net/ipv6/conf/{}/disable_ipv6", device), "1");
  }
  std::ignore = write_control("/proc/sys/net/ipv6/conf/lo/disable_ipv6", "0");
  std::string links = !shares_its_host(node)
                          ? ""
                          : fmt::format(
                                "link add bridge0 up type bridge\nlink set tunnel0 up master bridge0\n"
                                "link add port0 up mtu {0} master bridge0 type veth peer eth0 mtu {0}\n",
                                mtu);
  links += fmt::format(
      "link set lo up\naddress add {0}/16 dev eth0\nlink set eth0 address {3}\nlink set eth0 up\n"
      "link set gate0 mtu {1} up\nroute add default via {2} dev gate0 onlink src {0}\n",
      virtual_address(node.index), kGatewayMtu, kGatewayAddress, hardware_address(node.index));
  std::string tunnels;
  for (size_t other = 0; other < node.addresses.size(); ++other) {
    if (other != node.index) {
      links += fmt::format("neighbour add {} lladdr {} dev eth0 nud permanent\n", virtual_address(other),
                           hardware_address(other));
      tunnels += fmt::format("fdb add {} dev {} self permanent dst {} vni {}\n", hardware_address(other),
                             tunnel_of(node), node.addresses[other], node.first_vni + other);
    }
  }
  TRY(run_batch("ip", links));
  return run_batch("bridge", tunnels);
}

}  // namespace

Status make_private_network(const Order& order) {
  const VirtualNode& node = *order.virtual_node;
  int mtu = kGatewayMtu;
  for (const std::string& other : node.addresses) {
    mtu = std::min(mtu, TRY(mtu_towards(node.addresses.at(node.index), other)));
  }
  const Fd hosts = TRY(open_file("/proc/self/ns/net", O_RDONLY));
  const std::string name = virtual_name(order.job.id, node.index);
  if (unshare(CLONE_NEWNET | CLONE_NEWUTS) != 0 || sethostname(name.data(), name.size()) != 0) {
    return network_fault(fail_errno("cannot make its namespaces").value().message);
  }
  const Fd own = TRY(open_file("/proc/self/ns/net", O_RDONLY));
  const Fd tap = TRY(make_tap());
  TRY(in_network(hosts.get(), [&] {
    return start_gateway(order, tap).and_then([&] { return make_device(node, own, mtu); });
  }));
  return configure_interfaces(node, mtu);
}

// A queue that refused packets would have TCP try twice a second, and give up within minutes.
Status set_link(int space, bool open) {
  return in_network(space, [open] {
    return run_batch("tc", fmt::format("qdisc replace dev eth0 root {}\n", open ? "noqueue" : "blackhole"));
  });
}

// "NUMBER: LOCAL REMOTE STATE QUEUES TIMER RETRIES UID TIMEOUT INODE"
Status check_connections_are_settled(pid_t pid) {
  for (const char* table : {"tcp", "tcp6"}) {
    const std::string text = read_file(fmt::format("/proc/{}/net/{}", pid, table)).value_or("");
    for (const auto line : split(text, "\n")) {
      const auto words = split(line);
      const auto state = words.size() > 9 ? to_number<int>(words[3], 16) : std::nullopt;
      if (state && state != TCP_TIME_WAIT && state != TCP_FIN_WAIT2 && words[9] == "0") {
        return Failure(Error{"one of its connections has yet to be accepted, or is closing", EAGAIN});
      }
    }
  }
  return {};
}

}  // namespace bridle::checkpoint
