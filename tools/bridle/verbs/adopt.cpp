#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "tools/bridle/command.h"
#include "tools/bridle/paths.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> adopt(const Invocation& invocation) {
  const std::string& word = invocation.operands.front();
  const auto pid = to_number<pid_t>(word);
  if (!pid || *pid <= 0) {
    return misuse(fmt::format("'{}' is not a process id; give a number from ps, such as 4711", word));
  }
  const auto pidfd = open_pidfd(*pid);
  if (!pidfd) {
    return fail("{}; give the id of a running process, not of a thread", pidfd.error().message);
  }
  AdoptRequest request{.options = invocation.job};
  request.report = TRY(absolute_path(invocation, "report", /*agent_opens=*/true));
  if (const auto into = invocation.value("into")) {
    request.into = JobId{*into};
  }
  return print_accepted(
      TRY(Client().ask_for<Accepted>(request, {.descriptor = [&] { return pidfd->get(); }})));
}

}  // namespace

Command adopt_command() {
  return {.name = "adopt",
          .operands = "PID",
          .summary = "Make a running process and its descendants a job, or part of one",
          .details = "Prints the job's id.",
          .min_operands = 1,
          .max_operands = 1,
          .options = {{"into", "ID", "Add them to this job, whose limits then apply"},
                      {"report", "FILE", "Where the final JSON record goes"}},
          .takes_job_option = [](const JobOption& option) { return option.name != "env"; },
          .action = adopt};
}

}  // namespace bridle::cli
