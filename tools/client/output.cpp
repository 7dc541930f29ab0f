#include "tools/client/output.h"

#include <sys/ioctl.h>

#include "common/text/record_text.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::cli {

void say(std::string_view message, int fd) {
  // There is nowhere left to report a failure of this.
  std::ignore = write_all(fd, fmt::format("bridle: {}\n", printable(message)));
}

int misuse(std::string_view message) {
  say(message);
  return kExitRefused;
}

Result<int> print(std::string_view text) {
  if (const Status written = write_all(STDOUT_FILENO, text); !written) {
    return fail_with_code(written.error().code, "cannot write to standard output");
  }
  return 0;
}

Result<int> print_json(const JobRecord& record) { return print(record_json(record) + "\n"); }

Result<int> print_accepted(const Accepted& accepted) {
  for (const std::string& notice : accepted.notices) {
    say(notice);
  }
  const JobId& id = accepted.id;
  if (const auto printed = print(printable(id.text) + "\n"); !printed) {
    return fail("{}; the job exists all the same, and its id is {}", printed.error().message, id.text);
  }
  return 0;
}

std::optional<size_t> terminal_width() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) {
    return std::nullopt;
  }
  return size.ws_col;
}

}  // namespace bridle::cli
