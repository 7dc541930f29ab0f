#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "agent/helper/steps.h"
#include "common/util/files.h"

namespace bridle {
namespace {

std::string tail_of(const std::string& path, off_t bytes) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return "";
  }
  const auto file = open_file(path, O_RDONLY | O_NONBLOCK);
  return file && lseek(file->get(), std::max<off_t>(status.st_size - bytes, 0), SEEK_SET) >= 0
             ? read_all(file->get()).value_or("")
             : "";
}

// By an agent that died at the wrong moment, or by another node.
bool has_been_said(const FileText& file) {
  constexpr off_t kOtherFigures = 256;
  const std::string tail = tail_of(file.path, std::ssize(file.text) + kOtherFigures);
  return file.is_shared ? tail.find(file.text.substr(0, file.text.find('\n') + 1)) != std::string::npos
                        : tail.ends_with(file.text);
}

// Without the lock, it may be said more than once.
void try_to_lock(const Fd& file) {
  const Instant deadline = instant_now() + std::chrono::seconds(3);
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && instant_now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

Status write_file(const FileText& file) {
  // Without blocking, since it may be a FIFO that nobody reads any more.
  const Fd fd =
      TRY(open_file(file.path, O_WRONLY | O_CREAT | O_NONBLOCK | (file.append ? O_APPEND : O_TRUNC), 0600));
  if (file.is_shared) {
    try_to_lock(fd);
  }
  if (file.append && has_been_said(file)) {
    return {};
  }
  const auto written = write_all(fd.get(), file.text);
  return written ? written : fail_with_code(written.error().code, "cannot write " + file.path);
}

}  // namespace

Status deliver(const DeliveryPlan& plan) {
  TRY(open_namespaces(plan.owner).and_then(enter_namespaces));
  TRY(become(plan.owner.credentials));
  Status first_failure;
  for (const auto& file : plan.files) {
    const auto written = write_file(file);
    first_failure = first_failure ? written : first_failure;
  }
  return first_failure;
}

}  // namespace bridle
