#include "common/text/unit_text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/option_values.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> set(const Invocation& invocation) {
  if (invocation.values.size() == invocation.values.count("json")) {
    return misuse("'set' needs something to change, as in 'bridle set ID --wall-time 2h'");
  }
  const auto wishes = queue_wishes(invocation);
  if (!wishes) {
    return misuse(wishes.error().message);
  }
  SetRequest request{{invocation.operands.front()}, invocation.job, *wishes};
  const auto limit = parsed(invocation, "array-limit", parse_count);
  if (!limit) {
    return misuse(limit.error().message);
  }
  request.wishes.array_limit = *limit;
  request.wishes.job_class = std::exchange(request.options.sharing.job_class, std::nullopt);
  const JobRecord record = TRY(Client().ask_for<JobReply>(request)).record;
  return invocation.has("json") ? print_json(record) : 0;
}

}  // namespace

Command set_command() {
  return {.name = "set",
          .operands = "ID",
          .summary = "Change a live job's limits, or its place in the queue",
          .details = "A time limit is the job's new total, not an addition to what it has used.",
          .min_operands = 1,
          .max_operands = 1,
          .options = with_queue_options(
              {{"class", "standby|normal|expedite", "Of a cluster's job that has not started"},
               {"array-limit", "N", "How many of an array's tasks may run at once, or unlimited"},
               {"json", "", "Print the changed record"}}),
          .takes_job_option = [](const JobOption& option) { return option.changeable; },
          .action = set};
}

}  // namespace bridle::cli
