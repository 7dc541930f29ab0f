#include <fmt/format.h>

#include "tools/bridle/client.h"
#include "tools/bridle/command.h"
#include "tools/bridle/explanation.h"
#include "tools/bridle/output.h"
#include "tools/bridle/views.h"

namespace bridle::cli {
namespace {

Result<int> why(const Invocation& invocation) {
  const JobRecord record = TRY(fetch_job(invocation.operands.front()));
  const auto lines = explain(record, time_now());
  return print(invocation.has("json") ? explanation_json(record, lines)
                                      : fmt::format("{}\n", fmt::join(lines, "\n")));
}

}  // namespace

Command why_command() {
  return {.name = "why",
          .operands = "ID",
          .summary = "Say why a job waits or ended, or how near it is to its limits",
          .min_operands = 1,
          .max_operands = 1,
          .options = {kJsonOption},
          .action = why};
}

}  // namespace bridle::cli
