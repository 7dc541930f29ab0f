#include "tools/client/own_process.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "common/util/environment.h"

namespace bridle::cli {

Result<std::string> current_directory() {
  std::error_code error;
  std::string directory = std::filesystem::current_path(error);
  if (error) {
    return fail("cannot find the current directory: {}; change to one that exists", error.message());
  }
  return directory;
}

std::vector<std::string> environment_for_job() {
  const auto directory = current_directory();
  return merge_environment(own_environment(),
                           std::vector{"BRIDLE_SUBMIT_DIR" + (directory ? "=" + *directory : "")});
}

mode_t own_umask() {
  const mode_t mask = umask(0);
  umask(mask);
  return mask;
}

Result<std::string> random_token() {
  std::array<uint64_t, 2> bits{};
  if (getentropy(bits.data(), sizeof(bits)) != 0) {
    return fail_errno("cannot get random bytes");
  }
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

void hold_closed_standard_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) {
      open("/", O_PATH | O_CLOEXEC);
    }
  }
}

}  // namespace bridle::cli
