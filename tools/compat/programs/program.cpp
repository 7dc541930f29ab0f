#include "tools/compat/programs/program.h"

#include <unistd.h>

#include <cerrno>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::compat {

void remark(std::string_view message) {
  std::ignore =
      write_all(STDERR_FILENO, fmt::format("{}: {}\n", program_invocation_short_name, printable(message)));
}

void complain(std::string_view message) { remark(fmt::format("error: {}", message)); }

}  // namespace bridle::compat
