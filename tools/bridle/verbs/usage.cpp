#include "common/base/unit_text.h"
#include "tools/bridle/client.h"
#include "tools/bridle/command.h"
#include "tools/bridle/output.h"
#include "tools/bridle/views.h"

namespace bridle::cli {
namespace {

Result<UsageRequest> usage_request(const Invocation& invocation) {
  if (invocation.has("json") && invocation.has("csv")) {
    return fail("--json and --csv ask for different forms; give one of them");
  }
  const std::string word = invocation.value("by").value_or("user");
  const auto by = from_word<UsageGrouping>(word);
  if (!by) {
    return fail("--by: cannot group by '{}'; use user or command", word);
  }
  UsageRequest request{.by = *by};
  if (const auto text = invocation.value("since")) {
    const auto since = parse_time(*text, time_now(), Tense::kPast);
    if (!since) {
      return fail("--since: {}", since.error().message);
    }
    request.since = *since;
  }
  return request;
}

Result<int> usage(const Invocation& invocation) {
  const auto request = usage_request(invocation);
  if (!request) {
    return misuse(request.error().message);
  }
  Client client;
  const UsageReport report = TRY(query<UsageReport>(client, *request));
  const auto view = invocation.has("json") ? usage_json : invocation.has("csv") ? usage_csv : usage_table;
  return print(view(report, request->by));
}

}  // namespace

Command usage_command() {
  return {.name = "usage",
          .summary = "Sum up what the jobs that have ended used",
          .options = {{"by", "user|command", "What to group by (default: user)"},
                      {"since", "TIME", "Only jobs that ended since then: -7d, 09:00 or ISO 8601"},
                      {"csv", "", "Print CSV"},
                      kJsonOption},
          .action = usage};
}

}  // namespace bridle::cli
