#include "tools/bridle/job_request.h"

#include <unistd.h>

#include "tools/bridle/paths.h"

namespace bridle::cli {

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
