#include <sys/stat.h>

#include "agent/helper/steps.h"
#include "common/util/files.h"

namespace bridle {
namespace {

// An agent that died at the wrong moment has delivered it already.
bool ends_with(const std::string& path, const std::string& text) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return false;
  }
  const auto file = open_file(path, O_RDONLY | O_NONBLOCK);
  return file && lseek(file->get(), -static_cast<off_t>(text.size()), SEEK_END) >= 0 &&
         read_all(file->get()).value_or("") == text;
}

Status write_file(const FileText& file) {
  if (file.append && ends_with(file.path, file.text)) {
    return {};
  }
  // Without blocking, since it may be a FIFO that nobody reads any more.
  const Fd fd =
      TRY(open_file(file.path, O_WRONLY | O_CREAT | O_NONBLOCK | (file.append ? O_APPEND : O_TRUNC), 0600));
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
