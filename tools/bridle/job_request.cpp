#include "tools/bridle/job_request.h"

#include <unistd.h>

#include "tools/bridle/paths.h"

namespace bridle::cli {

Result<std::string> random_token() {
  std::array<uint64_t, 2> bits{};
  if (getentropy(bits.data(), sizeof(bits)) != 0) {
    return fail_errno("cannot get random bytes");
  }
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

std::vector<std::string> environment_for_job() {
  const auto directory = current_directory();
  return merge_environment(own_environment(),
                           std::vector{"BRIDLE_SUBMIT_DIR" + (directory ? "=" + *directory : "")});
}

Result<RunRequest> job_request(const Invocation& invocation, bool spawn) {
  RunRequest request{.spawn = spawn, .options = invocation.job, .command = invocation.operands};
  request.token = TRY(random_token());
  const auto directory = TRY(absolute_path(invocation, "chdir", spawn));
  request.directory = directory ? *directory : TRY(current_directory());
  request.paths.input = TRY(job_file_path(invocation, "input", spawn));
  request.paths.output = TRY(job_file_path(invocation, "output", spawn));
  request.paths.error = TRY(job_file_path(invocation, "error", spawn));
  request.paths.report = TRY(job_file_path(invocation, "report", spawn));
  request.options.sharing.saving.directory = TRY(absolute_path(invocation, "checkpoint-dir", spawn));
  return request;
}

}  // namespace bridle::cli
