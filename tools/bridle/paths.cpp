#include "tools/bridle/paths.h"

#include <filesystem>

namespace bridle::cli {

Result<std::string> current_directory() {
  std::error_code error;
  std::string directory = std::filesystem::current_path(error);
  if (error) {
    return fail("cannot find the current directory: {}; change to one that exists", error.message());
  }
  return directory;
}

Result<std::optional<std::string>> absolute_path(const Invocation& invocation, std::string_view option,
                                                 bool agent_opens) {
  auto path = invocation.value(option);
  if (!path) {
    return path;
  }
  if (!path->starts_with('/')) {
    return (std::filesystem::path(TRY(current_directory())) / *path).string();
  }
  for (const std::string_view own : {"/dev/std", "/dev/fd/", "/proc/self/"}) {
    if (agent_opens && path->starts_with(own)) {
      return fail("--{}: {} belongs to this command, which the job may outlive; name a file", option, *path);
    }
  }
  return path;
}

}  // namespace bridle::cli
