#include "checkpoint/formats/formats.h"

#include <checkpoint.pb-c.h>

#include "common/proto/codec.h"
#include "common/util/text.h"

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

}  // namespace bridle::checkpoint

BRIDLE_MESSAGE(checkpoint::Manifest, manifest);
BRIDLE_MESSAGE(checkpoint::Order, order);
BRIDLE_MESSAGE(checkpoint::Outcome, outcome);
