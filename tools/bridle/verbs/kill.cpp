#include <algorithm>

#include "common/base/record_text.h"
#include "tools/bridle/client.h"
#include "tools/bridle/command.h"
#include "tools/bridle/explanation.h"
#include "tools/bridle/output.h"
#include "tools/bridle/views.h"

namespace bridle::cli {
namespace {

// Each job takes a connection until it has ended. This many stay well under the usual 1,024 descriptors.
constexpr size_t kAtOnce = 500;

// Adds the records of those that ended. Fails only if there is no agent to ask.
Status end_together(std::span<const std::string> ids, std::optional<Duration> grace,
                    std::vector<JobRecord>& ended) {
  std::vector<Client> clients(ids.size());
  for (size_t index = 0; index < ids.size(); ++index) {
    TRY(clients[index].post(KillRequest{{ids[index]}, grace}));
  }
  for (size_t index = 0; index < ids.size(); ++index) {
    auto answer = Client::answer_in<JobReply>(TRY(clients[index].ask(KillRequest{{ids[index]}, grace})));
    if (!answer) {
      say(answer.error().message);
      continue;
    }
    if (answer->record.reason != EndReason::kCancelled) {
      say(fmt::format("{} had ended already ({})", job_title(answer->record), outcome(answer->record)));
    }
    ended.push_back(std::move(answer->record));
  }
  return {};
}

Result<int> kill_jobs(const Invocation& invocation) {
  const std::optional<Duration> grace = invocation.job.limits.grace;
  const std::span<const std::string> ids = invocation.operands;
  if (std::ranges::any_of(ids, [](std::string_view id) { return id.starts_with('-'); })) {
    return misuse("'kill' takes no signal; add --grace 0 for SIGKILL at once, or use 'bridle signal SIG ID'");
  }
  std::vector<JobRecord> ended;
  for (size_t start = 0; start < ids.size(); start += kAtOnce) {
    TRY(end_together(ids.subspan(start, std::min(kAtOnce, ids.size() - start)), grace, ended));
  }
  if (invocation.has("json")) {
    TRY(print(jobs_json(ended)));
  }
  return ended.size() == ids.size() ? 0 : 1;
}

}  // namespace

Command kill_command() {
  return {.name = "kill",
          .operands = "ID...",
          .summary = "End jobs, and return when they have ended",
          .details = "Every process gets SIGTERM, and SIGKILL once the job's grace period is over.",
          .min_operands = 1,
          .max_operands = kAnyNumber,
          .options = {{"grace", "DUR", "Shorten the grace period; with 0, SIGKILL at once"},
                      {"json", "", "Print the final records"}},
          .action = kill_jobs};
}

}  // namespace bridle::cli
