#include "common/text/unit_text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

void say_reclaimed(const std::string& id, const Suspended& suspended) {
  const std::string amounts =
      suspended.freed && suspended.resident
          ? fmt::format("freed {}, and {} stays in memory", format_size(*suspended.freed),
                        format_size(*suspended.resident))
          : "freed nothing";
  say(fmt::format("job {} is suspended; {}{}", id, amounts,
                  suspended.shortfall ? ": " + *suspended.shortfall : ""));
}

Result<int> suspend(const Invocation& invocation) {
  const bool reclaim = invocation.has("reclaim");
  const auto outcomes = TRY(act_on_jobs(invocation.operands, SuspendRequest{.reclaim = reclaim}));
  std::vector<std::pair<std::string, Suspended>> suspensions;
  for (size_t index = 0; index < outcomes.size(); ++index) {
    if (const auto& suspended = outcomes[index].suspended) {
      if (reclaim) {
        say_reclaimed(invocation.operands[index], *suspended);
      }
      suspensions.emplace_back(invocation.operands[index], *suspended);
    }
  }
  if (invocation.has("json")) {
    TRY(print(suspensions_json(suspensions)));
  }
  return status_of(outcomes);
}

Result<int> resume(const Invocation& invocation) {
  return status_of(TRY(act_on_jobs(invocation.operands, ResumeRequest{})));
}

}  // namespace

Command suspend_command() {
  return {.name = "suspend",
          .operands = "ID...",
          .summary = "Freeze jobs, and return when they have stopped",
          .details = "A suspended job keeps its memory and its slots, and its wall time does not run.",
          .min_operands = 1,
          .max_operands = kAnyNumber,
          .options = {{"reclaim", "", "Also push their memory out, and say how much was freed"}, kJsonOption},
          .action = suspend};
}

Command resume_command() {
  return {.name = "resume",
          .operands = "ID...",
          .summary = "Let suspended jobs go on",
          .details =
              "Owners lift their own suspension, and operators anyone's. It fails if something else holds "
              "the job.",
          .min_operands = 1,
          .max_operands = kAnyNumber,
          .action = resume};
}

}  // namespace bridle::cli
