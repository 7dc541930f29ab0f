#include "common/util/text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/usage_source.h"
#include "tools/bridle/views/views.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<UsageRequest> usage_request(const Invocation& invocation) {
  if (invocation.has("json") && invocation.has("csv")) {
    return fail("--json and --csv ask for different forms; give one of them");
  }
  const std::string word = invocation.value("by").value_or("user");
  const auto by = from_word<UsageGrouping>(word);
  if (!by) {
    return fail("--by: cannot group by {}; use user, bank, command, day or month", quote(word));
  }
  UsageRequest request = TRY(usage_period(invocation));
  request.by = *by;
  return request;
}

Result<int> usage(const Invocation& invocation) {
  const auto request = usage_request(invocation);
  if (!request) {
    return misuse(request.error().message);
  }
  UsageSource source;
  const UsageReport report =
      TRY(is_by_time(request->by) ? source.sum_by_date(*request) : source.sum(*request));
  const auto view = invocation.has("json") ? usage_json : invocation.has("csv") ? usage_csv : usage_table;
  const int status = TRY(print(view(report, request->by)));
  // A script that bills by these sums must be able to tell.
  return source.gap() ? fail("only what ran on this node is counted: {}", *source.gap())
                      : Result<int>(status);
}

}  // namespace

Command usage_command() {
  return {.name = "usage",
          .summary = "Sum up what jobs used in a period, beside what they asked for",
          .details =
              "It counts this node's own jobs, and all of its cluster's. Of a job that ran across the\n"
              "edge of a period, it counts the part within.",
          .options = {{"by", "user|bank|command|day|month", "What to group by (default: user)"},
                      {"since", "TIME", "When the period begins: -7d, 09:00 or 2031-05-01"},
                      {"until", "TIME", "When it ends (default: now)"},
                      {"user", "NAME", "Only that user's jobs"},
                      {"csv", "", "Print CSV"},
                      kJsonOption},
          .action = usage};
}

}  // namespace bridle::cli
