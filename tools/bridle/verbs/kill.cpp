#include <algorithm>

#include "common/text/record_text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/selection.h"
#include "tools/bridle/views/explanation.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> kill_jobs(const Invocation& invocation) {
  const std::optional<Duration> grace = invocation.job.limits.grace;
  const auto chosen = Selection::ids_for(invocation, "kill");
  if (!chosen) {
    return misuse(chosen.error().message);
  }
  const std::span<const std::string> ids = *chosen;
  if (std::ranges::any_of(ids, [](std::string_view id) { return id.starts_with('-'); })) {
    return misuse("'kill' takes no signal; add --grace 0 for SIGKILL at once, or use 'bridle signal SIG ID'");
  }
  const auto outcomes = TRY(act_on_jobs(ids, KillRequest{.grace = grace}));
  Client client;
  std::vector<JobRecord> ended;
  for (size_t index = 0; index < ids.size(); ++index) {
    if (const auto& record = outcomes[index].record) {
      say(fmt::format("{} had ended already ({})", job_title(*record), outcome(*record)));
    }
    if (invocation.has("json") && !outcomes[index].refusal) {
      ended.push_back(
          TRY(client.ask_for<JobReply>(ShowRequest{{ids[index]}}, {.outlasts_quotas = true})).record);
    }
  }
  if (invocation.has("json")) {
    TRY(print(jobs_json(ended)));
  }
  return status_of(outcomes);
}

}  // namespace

Command kill_command() {
  return {.name = "kill",
          .operands = "ID...",
          .summary = "End jobs, and return when they have ended",
          .details =
              "Every process gets SIGTERM, and SIGKILL once the job's grace period is over.\nA filter "
              "chooses among your own jobs, unless you give --user.",
          .max_operands = kAnyNumber,
          .options = with_filters({{"grace", "DUR", "Shorten the grace period; with 0, SIGKILL at once"},
                                   {"json", "", "Print the final records"}}),
          .action = kill_jobs};
}

}  // namespace bridle::cli
