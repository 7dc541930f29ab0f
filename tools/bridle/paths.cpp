#include "tools/bridle/paths.h"

#include <filesystem>

#include "common/text/file_patterns.h"

namespace bridle::cli {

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

Result<std::optional<std::string>> job_file_path(const Invocation& invocation, std::string_view option,
                                                 bool agent_opens) {
  const std::string typed = invocation.value(option).value_or("");
  if (!agent_opens && has_pattern(typed)) {
    return fail(
        "--{}: a job in the foreground opens its files before it has an id, so they can have no pattern; add "
        "--detach",
        option);
  }
  if (const Status known = agent_opens ? check_patterns(typed) : Status(); !known) {
    return fail("--{}: {}", option, known.error().message);
  }
  if (!agent_opens || typed.empty() || typed.starts_with('/')) {
    return absolute_path(invocation, option, agent_opens);
  }
  return (std::filesystem::path(escape_patterns(TRY(current_directory()))) / typed).string();
}

}  // namespace bridle::cli
