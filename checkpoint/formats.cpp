#include "checkpoint/formats.h"

#include <checkpoint.pb-c.h>

#include "common/base/text.h"
#include "common/proto/codec.h"

namespace bridle::checkpoint {

Bytes Manifest::size() const {
  Bytes total;
  for (const ImageFile& file : files) {
    total.count += file.size;
  }
  return total;
}

std::string another_jobs_key(const JobSoFar& saved, const JobSoFar& asked) {
  const auto text = [](const JobSoFar& job) {
    return fmt::format("`{}`{}", shell_words(job.command),
                       job.directory ? " in " + printable(*job.directory) : "");
  };
  return fmt::format(
      "the checkpoint under that key is of {}, and this is {}; choose another key for --resume, or remove "
      "that "
      "one with `bridle checkpoints rm`",
      text(saved), text(asked));
}

std::string encode(const Manifest& manifest) { return codec::encode(bridle__manifest__descriptor, manifest); }
std::string encode(const Order& order) { return codec::encode(bridle__order__descriptor, order); }
std::string encode(const Outcome& outcome) { return codec::encode(bridle__outcome__descriptor, outcome); }

Result<Manifest> decode_manifest(std::string_view bytes) {
  return codec::decode<Manifest>(bridle__manifest__descriptor, bytes);
}

Result<Order> decode_order(std::string_view bytes) {
  return codec::decode<Order>(bridle__order__descriptor, bytes);
}

Result<Outcome> decode_outcome(std::string_view bytes) {
  return codec::decode<Outcome>(bridle__outcome__descriptor, bytes);
}

}  // namespace bridle::checkpoint
