#include "common/text/record_text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/views/views.h"
#include "tools/bridle/waiting_for_jobs.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> wait_for_jobs(const Invocation& invocation) {
  const std::vector<std::string>& ids = invocation.operands;
  Client client;
  // A mistake in the last id should not take until the first job has ended to show.
  for (const std::string& id : std::span(ids).subspan(1)) {
    TRY(client.ask_for<JobReply>(ShowRequest{{id}}, {.patience = std::nullopt, .outlasts_quotas = true}));
  }
  std::vector<JobRecord> records;
  int status = 0;
  for (const std::string& id : ids) {
    records.push_back(TRY(await_end(client, {id})));
    status = status != 0 ? status : exit_status(records.back());
  }
  if (invocation.has("json")) {
    TRY(records.size() == 1 ? print_json(records.front()) : print(jobs_json(records)));
  }
  return status;
}

}  // namespace

Command wait_command() {
  return {.name = "wait",
          .operands = "ID...",
          .summary = "Wait for jobs to end, and exit as 'run' would",
          .details =
              "With several, it exits as the first of them that failed. Interrupting the wait leaves the "
              "jobs running.",
          .min_operands = 1,
          .max_operands = kAnyNumber,
          .options = {{"json", "", "Print the final record, or for several a list"}},
          .action = wait_for_jobs,
          .failure_status = kExitRefused};
}

}  // namespace bridle::cli
