#include "tools/bridle/command.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> show(const Invocation& invocation) {
  const JobRecord record = TRY(fetch_job(invocation.operands.front()));
  return invocation.has("json") ? print_json(record) : print(job_details(record));
}

}  // namespace

Command show_command() {
  return {.name = "show",
          .operands = "ID",
          .summary = "Print a job's record, with its live processes and events",
          .min_operands = 1,
          .max_operands = 1,
          .options = {kJsonOption},
          .action = show};
}

}  // namespace bridle::cli
