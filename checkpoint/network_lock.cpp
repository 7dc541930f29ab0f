#include "checkpoint/network_lock.h"

#include <arpa/inet.h>
#include <checkpoint.pb-c.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include <array>
#include <filesystem>

#include "common/base/files.h"
#include "common/proto/codec.h"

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

}  // namespace

std::string network_lock_name(const std::string& images, pid_t init) {
  const std::string bytes = read_file(images + "/inventory.img").value_or("");
  const auto inventory = codec::decode<Inventory>(bridle__criu_inventory__descriptor,
                                                  bytes.substr(std::min(kBeforeInventory, bytes.size())));
  return "CRIU-" + inventory.value_or(Inventory()).run.value_or(std::to_string(init));
}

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
