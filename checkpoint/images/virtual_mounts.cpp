#include "checkpoint/images/virtual_mounts.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "checkpoint/images/file_state.h"
#include "checkpoint/images/mount_calls.h"
#include "checkpoint/isolation/isolation.h"
#include "checkpoint/network/gateway_addresses.h"
#include "common/util/cgroup_files.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

constexpr std::string_view kSharedMemory = "/dev/shm";
constexpr auto kOwnPlaces = std::to_array({kVirtualDirectory, kSharedMemory});

Status bind_over(const std::string& source, const std::string& target) {
  return attach_mount(TRY(clone_mount(AT_FDCWD, source)), std::filesystem::weakly_canonical(target));
}

Status mount_afresh(const char* type, const std::string& target, const char* options) {
  return mount(type, target.c_str(), type, MS_NOSUID | MS_NODEV, options) == 0
             ? Status()
             : fail_errno("cannot mount {} for the job", target);
}

Status stand_in_for(const VirtualNode& node, const std::string& target, std::string_view text) {
  const std::string path = path_in(node.directory, "etc-" + name_in(target));
  const Fd file = TRY(open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0644));
  fchmod(file.get(), 0644);
  TRY(write_all(file.get(), text));
  return bind_over(path, target);
}

Status name_peers(const Order& order) {
  const VirtualNode& node = *order.virtual_node;
  std::string hosts;
  for (size_t index = 0; index < node.addresses.size(); ++index) {
    hosts += fmt::format("{} {}\n", virtual_address(index), virtual_name(order.job.id, index));
  }
  TRY(stand_in_for(node, "/etc/hosts", hosts + read_file("/etc/hosts").value_or("")));
  // nscd would answer from the host's files.
  return access("/run/nscd", F_OK) == 0 ? mount_afresh("tmpfs", "/run/nscd", "mode=755") : Status();
}

// One on the host's loopback, such as systemd's, can be reached only through the gateway.
Status redirect_resolver(const VirtualNode& node) {
  const std::string hosts = read_file("/etc/resolv.conf").value_or("");
  std::string text;
  bool is_changed = false;
  for (const auto line : split(hosts, "\n")) {
    const auto words = split(line);
    const bool is_local = words.size() > 1 && words[0] == "nameserver" && words[1].starts_with("127.");
    text += is_local ? fmt::format("nameserver {}\n", kGatewayResolver) : fmt::format("{}\n", line);
    is_changed |= is_local;
  }
  return is_changed ? stand_in_for(node, "/etc/resolv.conf", text) : Status();
}

// UCX looks for interfaces there. The rest of /sys has the host's mounts on it, and stays.
Status show_own_interfaces() {
  const std::string spare(kVirtualDirectory);
  TRY(mount_afresh("sysfs", spare, nullptr));
  for (const char* place : {"/class/net", "/devices/virtual/net"}) {
    TRY(bind_over(spare + place, std::string("/sys") + place));
  }
  return umount2(spare.c_str(), MNT_DETACH) == 0 ? Status() : fail_errno("cannot unmount {}", spare);
}

}  // namespace

Status make_virtual_mounts(const Order& order) {
  const VirtualNode& node = *order.virtual_node;
  const std::string directory(kVirtualDirectory);
  const std::string socket = path_in(node.directory, "socket");
  mkdir(directory.c_str(), 0700);
  unlink(socket.c_str());
  if (symlink(node.agent_socket.c_str(), socket.c_str()) != 0) {
    return fail_errno("cannot make {}", socket);
  }
  TRY(copy_mounts());
  TRY(show_own_interfaces());
  TRY(name_peers(order));
  TRY(redirect_resolver(node));
  TRY(bind_over(node.directory, directory));
  const std::string shared_memory(kSharedMemory);
  while (umount2(shared_memory.c_str(), MNT_DETACH) == 0) {
  }
  return mount_afresh("tmpfs", shared_memory, "mode=1777");
}

Status borrow_virtual_mounts(int init_pidfd) {
  const Fd callers = TRY(open_file("/proc/self/ns/mnt", O_RDONLY));
  if (setns(init_pidfd, CLONE_NEWNS) != 0) {
    return fail_errno("cannot enter the job's mounts");
  }
  std::map<std::string, Result<Fd>> copies;
  for (const std::string_view place : kOwnPlaces) {
    copies.emplace(place, clone_mount(AT_FDCWD, std::string(place)));
  }
  if (setns(callers.get(), CLONE_NEWNS) != 0) {
    return fail_errno("cannot leave the job's mounts");
  }
  TRY(copy_mounts());
  for (auto& [place, copy] : copies) {
    TRY(attach_mount(TRY(std::move(copy)), place));
  }
  return {};
}

bool is_virtual_nodes_own(const std::string& path) {
  return std::ranges::any_of(kOwnPlaces, [&](std::string_view place) { return is_within(path, place); });
}

}  // namespace bridle::checkpoint
