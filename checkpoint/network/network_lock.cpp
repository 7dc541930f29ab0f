#include "checkpoint/network/network_lock.h"

#include <arpa/inet.h>
#include <checkpoint.pb-c.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <thread>

#include "common/proto/codec.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

constexpr std::string_view kLockNote = "/network-lock";
constexpr size_t kLongestLockName = 26;  // CRIU cuts it there
constexpr size_t kBeforeInventory = 8;   // a magic number and a length

struct Inventory {
  std::optional<std::string> run;

  static void fields(auto& self, auto&& field) { field("dump_criu_run_id", self.run); }
};

struct BatchMark {
  nlmsghdr header;
  nfgenmsg body;
};

struct TableDeletion {
  nlmsghdr header;
  nfgenmsg body;
  nlattr attribute;
  std::array<char, NLA_ALIGN(kLongestLockName + 1)> name;
};

BatchMark batch_mark(uint16_t type) {
  return {{.nlmsg_len = sizeof(BatchMark), .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST},
          {.res_id = htons(NFNL_SUBSYS_NFTABLES)}};
}

// Does nothing if there is no such table.
void drop_network_lock(const std::string& name) {
  TableDeletion deletion{
      {.nlmsg_len = sizeof(deletion),
       .nlmsg_type = (NFNL_SUBSYS_NFTABLES << 8) | NFT_MSG_DELTABLE,
       .nlmsg_flags = NLM_F_REQUEST},
      {.nfgen_family = NFPROTO_INET},
      {.nla_len = sizeof(deletion.attribute) + sizeof(deletion.name), .nla_type = NFTA_TABLE_NAME}};
  name.copy(deletion.name.data(), kLongestLockName);
  const struct {
    BatchMark begin;
    TableDeletion deletion;
    BatchMark end;
  } batch{batch_mark(NFNL_MSG_BATCH_BEGIN), deletion, batch_mark(NFNL_MSG_BATCH_END)};
  // The kernel acts before the call returns.
  if (const Fd netfilter(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER)); netfilter) {
    send(netfilter.get(), &batch, sizeof(batch), 0);
  }
}

// The kernel addresses its notice of a change with the netlink port of whoever asked, which is their pid.
std::optional<std::string> table_made_by(pid_t maker, std::string_view notices) {
  constexpr size_t kNameAt = NLMSG_LENGTH(sizeof(nfgenmsg)) + sizeof(nlattr);  // it is the first attribute
  for (nlmsghdr header{}; notices.size() >= sizeof(header);) {
    std::memcpy(&header, notices.data(), sizeof(header));
    const std::string_view notice = notices.substr(0, header.nlmsg_len);
    if (header.nlmsg_type == ((NFNL_SUBSYS_NFTABLES << 8) | NFT_MSG_NEWTABLE) &&
        header.nlmsg_pid == static_cast<uint32_t>(maker) && notice.size() > kNameAt &&
        notice.substr(kNameAt).starts_with("CRIU-")) {
      return std::string(notice.substr(kNameAt, notice.find('\0', kNameAt) - kNameAt));
    }
    notices.remove_prefix(std::clamp<size_t>(NLMSG_ALIGN(header.nlmsg_len), sizeof(header), notices.size()));
  }
  return std::nullopt;
}

void write_lock_note(const std::string& path, std::string_view text) {
  std::ignore = open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0600).and_then([&](const Fd& note) {
    return write_all(note.get(), text);
  });
}

// Not with the image: its owner can write there, and the table is this node's alone.
std::string kept_lock_path(const Order& order) {
  return fmt::format("{}/network-locks/{}-{}", order.root, order.owner.uid, order.series);
}

// Elsewhere, or after a reboot, a table of the same name would be another job's.
std::string this_firewall() {
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return fmt::format("{}/{}", trim(read_file("/proc/sys/kernel/random/boot_id").value_or("")),
                     network.st_ino);
}

}  // namespace

NetworkLock::NetworkLock(const Order& order)
    : order_(order),
      changes_(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_NETFILTER)) {
  set_name(fmt::format("CRIU-{}", order.init));
  // One that a killed dump left would fail this one.
  drop_network_lock(name_);
  const sockaddr_nl group{.nl_family = AF_NETLINK, .nl_groups = 1U << (NFNLGRP_NFTABLES - 1)};
  if (bind(changes_.get(), reinterpret_cast<const sockaddr*>(&group), sizeof(group)) != 0) {
    changes_.reset();
  }
}

NetworkLock::~NetworkLock() {
  if (!kept_) {
    drop_network_lock(name_);
  }
  unlink((order_.work_directory + std::string(kLockNote)).c_str());
}

void NetworkLock::set_name(std::string name) {
  name_ = std::move(name);
  write_lock_note(order_.work_directory + std::string(kLockNote), name_);
}

void NetworkLock::follow(pid_t criu) {
  std::array<char, 16 << 10> notices;
  for (ssize_t size = 0; (size = recv(changes_.get(), notices.data(), notices.size(), 0)) > 0 ||
                         (size < 0 && errno == ENOBUFS);) {
    if (auto name = table_made_by(criu, {notices.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))})) {
      set_name(std::move(*name));
    }
  }
}

void NetworkLock::read_name(const std::string& images) {
  const std::string bytes = read_file(images + "/inventory.img").value_or("");
  const auto inventory = codec::decode<Inventory>(bridle__criu_inventory__descriptor,
                                                  bytes.substr(std::min(kBeforeInventory, bytes.size())));
  if (inventory && inventory->run) {
    set_name("CRIU-" + *inventory->run);
  }
}

void NetworkLock::keep(int64_t generation) {
  release_network_lock(order_, 0);
  const std::filesystem::path path = kept_lock_path(order_);
  mkdir(path.parent_path().c_str(), 0700);
  write_lock_note(path, fmt::format("{} {} {}", generation, this_firewall(), name_));
  kept_ = true;
}

void release_network_lock(const Order& order, int64_t newest) {
  const std::string note = read_file(kept_lock_path(order)).value_or("");
  const auto words = split(note);
  if (words.size() != 3 || (newest > 0 && to_number<int64_t>(words[0]) > newest)) {
    return;
  }
  if (words[1] == this_firewall()) {
    drop_network_lock(std::string(words[2]));
  }
  unlink(kept_lock_path(order).c_str());
}

void drop_abandoned_network_lock(const std::string& work_directory, int network) {
  if (const auto name = read_file(work_directory + std::string(kLockNote))) {
    // A thread of its own, which takes the namespace with it when it ends.
    std::thread([&] {
      if (network < 0 || setns(network, CLONE_NEWNET) == 0) {
        drop_network_lock(*name);
      }
    }).join();
  }
}

Result<bool> note_network_lock(const std::string& images, const std::string& name) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(images, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename().native().starts_with("tcp-stream-")) {
      const Fd note = TRY(open_file(images + std::string(kLockNote), O_WRONLY | O_CREAT | O_TRUNC, 0600));
      TRY(write_all(note.get(), name));
      return true;
    }
  }
  return false;
}

void drop_noted_network_lock(const std::string& images) {
  if (const auto name = read_file(images + std::string(kLockNote))) {
    drop_network_lock(*name);
  }
}

}  // namespace bridle::checkpoint
