#include "checkpoint/criu/image_messages.h"

#include <cstring>

#include "common/util/files.h"

namespace bridle::checkpoint {

Result<ImageMessages> read_messages(const std::string& path, size_t magic_bytes) {
  const std::string bytes = TRY(read_file(path));
  ImageMessages file{.magic = bytes.substr(0, magic_bytes)};
  uint32_t length = 0;
  for (size_t at = magic_bytes; at + sizeof(length) <= bytes.size(); at += sizeof(length) + length) {
    memcpy(&length, &bytes[at], sizeof(length));
    file.messages.push_back(bytes.substr(at + sizeof(length), length));
  }
  return file;
}

Status write_messages(const std::string& path, const ImageMessages& file) {
  std::string bytes = file.magic;
  for (const std::string& message : file.messages) {
    const auto length = static_cast<uint32_t>(message.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(message);
  }
  unlink(path.c_str());
  return write_all(TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0600)).get(), bytes);
}

Failure unknown_form() { return fail("this CRIU writes images in a form that Bridle does not know"); }

}  // namespace bridle::checkpoint
