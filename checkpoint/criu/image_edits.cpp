#include "checkpoint/criu/image_edits.h"

#include <checkpoint.pb-c.h>

#include <functional>

#include "checkpoint/criu/image_messages.h"
#include "checkpoint/isolation/isolation.h"
#include "common/proto/codec.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

constexpr size_t kInventoryMagicBytes = 4;

struct NamespaceIds {
  std::optional<int64_t> mounts;

  static void fields(auto& self, auto&& field) { field("mnt_ns_id", self.mounts); }
};

// A message that comes back empty is left out.
Status edit_messages(const std::string& path, size_t magic_bytes,
                     const ProtobufCMessageDescriptor& descriptor,
                     const std::function<Result<std::string>(ProtobufCMessage&)>& repack) {
  ImageMessages file = TRY(read_messages(path, magic_bytes));
  for (std::string& bytes : file.messages) {
    const auto message = codec::unpack(descriptor, bytes);
    bytes = TRY(message ? repack(*message) : unknown_form());
  }
  std::erase(file.messages, "");
  return write_messages(path, file);
}

}  // namespace

// CRIU makes a namespace anew only if the job's differs from the one that the inventory gives as its own.
Status leave_mounts_out(const std::string& images) {
  const auto ids = TRY(read_messages(fmt::format("{}/ids-{}.img", images, kInitPid))).messages;
  const auto job = codec::decode<NamespaceIds>(bridle__criu_ids__descriptor, ids.empty() ? "" : ids.front());
  return edit_messages(images + "/inventory.img", kInventoryMagicBytes, bridle__criu_inventory__descriptor,
                       [&](ProtobufCMessage& message) -> Result<std::string> {
                         auto* own = reinterpret_cast<Bridle__CriuInventory&>(message).root_ids;
                         if (!job || !job->mounts || own == nullptr || own->has_mnt_ns_id == 0) {
                           return unknown_form();
                         }
                         own->mnt_ns_id = *job->mounts;
                         return codec::pack(message);
                       });
}

Result<std::set<int64_t>> drop_link_remaps(const std::string& images) {
  constexpr int64_t kLinked = 0;
  const std::string path = images + "/remap-fpath.img";
  std::set<int64_t> numbers;
  if (access(path.c_str(), F_OK) == 0) {
    TRY(edit_messages(path, kMagicBytes, bridle__criu_remap__descriptor, [&](ProtobufCMessage& message) {
      const auto& remap = reinterpret_cast<Bridle__CriuRemap&>(message);
      if (remap.remap_type != kLinked) {
        return codec::pack(message);
      }
      numbers.insert(remap.remap_id);
      return std::string();
    }));
  }
  return numbers;
}

Status edit_file_table(const std::string& images, const std::map<std::string, std::string>& other_names) {
  return edit_messages(images + "/files.img", kMagicBytes, bridle__criu_file__descriptor,
                       [&](ProtobufCMessage& message) {
                         if (auto* socket = reinterpret_cast<Bridle__CriuFile&>(message).usk) {
                           socket->has_mnt_id = 0;
                         }
                         auto* file = reinterpret_cast<Bridle__CriuFile&>(message).reg;
                         if (file == nullptr) {
                           return codec::pack(message);
                         }
                         file->has_mnt_id = file->has_size = file->has_mode = 0;
                         const ProtobufCBinaryData own = file->name;
                         std::string name(reinterpret_cast<const char*>(own.data), own.len);
                         for (auto other = other_names.find(name); other != other_names.end();
                              other = other_names.find(name)) {
                           name = other->second;
                         }
                         file->name = {name.size(), reinterpret_cast<uint8_t*>(name.data())};
                         std::string packed = codec::pack(message);
                         file->name = own;
                         return packed;
                       });
}

}  // namespace bridle::checkpoint
