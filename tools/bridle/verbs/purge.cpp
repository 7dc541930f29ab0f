#include "common/text/unit_text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/option_values.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int64_t> purge_pages(PurgeRequest request) {
  Client client;
  for (int64_t count = 0;;) {
    const Purged page = TRY(client.ask_for<Purged>(request, {.outlasts_quotas = true}));
    count += page.count;
    if (!page.next_after) {
      return count;
    }
    request.after = *page.next_after;
  }
}

Result<int> purge_records(const Invocation& invocation) {
  const auto before = parsed(
      invocation, "before", [](std::string_view text) { return parse_time(text, time_now(), Tense::kPast); });
  if (!before) {
    return misuse(before.error().message);
  }
  const PurgeRequest request{
      .user = invocation.value("user"), .before = *before, .cluster = invocation.has("cluster")};
  if (!request.user && !request.before) {
    return misuse("'purge' needs --user NAME, --before TIME or both, as in 'bridle purge --before -90d'");
  }
  const int64_t count = TRY(purge_pages(request));
  say(fmt::format("purged {} {} of {}", count, count == 1 ? "record" : "records",
                  request.cluster ? "the cluster's" : "this node's"));
  return 0;
}

}  // namespace

Command purge_command() {
  return {
      .name = "purge",
      .summary = "Delete the records of ended jobs",
      .details =
          "It is for operators. The jobs no longer count in 'bridle usage'. Those that have an image stay.",
      .options = {{"user", "NAME", "Only this user's", "u"},
                  {"before", "TIME", "Only those that ended before then: -90d or ISO 8601"},
                  {"cluster", "", "The controller's records, and not this node's"}},
      .action = purge_records};
}

}  // namespace bridle::cli
