// A file of CRIU's has magic numbers, and then protobuf messages, each after its length.
#pragma once

#include <string>
#include <vector>

#include "common/util/result.h"

namespace bridle::checkpoint {

constexpr size_t kMagicBytes = 8;

struct ImageMessages {
  std::string magic;
  std::vector<std::string> messages;
};

Result<ImageMessages> read_messages(const std::string& path, size_t magic_bytes = kMagicBytes);
// Writes a new file, since the old may be a link to the stored image's.
Status write_messages(const std::string& path, const ImageMessages& file);

Failure unknown_form();

}  // namespace bridle::checkpoint
