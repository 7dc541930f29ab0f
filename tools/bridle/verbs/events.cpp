#include <set>

#include "tools/bridle/option_values.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<std::vector<LoggedEvent>> fetch_events(Client& client, EventsRequest request) {
  std::vector<LoggedEvent> all;
  for (std::optional<int64_t> after = 0; after;) {
    request.after = *after;
    EventList page = TRY(query<EventList>(client, request));
    std::move(page.events.begin(), page.events.end(), std::back_inserter(all));
    after = page.next_after;
  }
  return all;
}

// What this node did to its part of a cluster's job, the controller has too, under the job's own id.
void merge_events(std::vector<LoggedEvent>& own, const std::vector<LoggedEvent>& clusters) {
  std::set<Time> known;
  for (const LoggedEvent& logged : clusters) {
    known.insert(logged.event.time);
  }
  std::erase_if(own, [&](const LoggedEvent& logged) {
    return logged.event.rule == Rule::kCluster || known.contains(logged.event.time);
  });
  own.insert(own.end(), clusters.begin(), clusters.end());
  std::ranges::stable_sort(own, {}, [](const LoggedEvent& logged) { return logged.event.time; });
}

Result<int> events(const Invocation& invocation) {
  const auto since = since_option(invocation);
  if (!since) {
    return misuse(since.error().message);
  }
  EventsRequest request{.since = *since, .rule = invocation.value("rule"), .user = invocation.value("user")};
  Client client;
  std::vector<LoggedEvent> all = TRY(fetch_events(client, request));
  request.cluster = true;
  if (const auto clusters = fetch_events(client, request); !clusters) {
    say("only this node's events are listed: " + clusters.error().message);
  } else {
    merge_events(all, *clusters);
  }
  return print(invocation.has("json") ? events_json(all) : events_table(all));
}

Result<int> pardon(const Invocation& invocation) {
  TRY(Client().ask_for<Done>(PardonRequest{invocation.operands.front()}));
  return 0;
}

}  // namespace

Command events_command() {
  return {.name = "events",
          .summary = "List verdicts and people's acts, oldest first",
          .details = "Operators see all of them. Others see their own, and those about the whole host.",
          .options = {{"since", "TIME", "Only since then: -7d, 09:00 or ISO 8601"},
                      {"rule", "RULE", "Only this rule's, such as login or cpu-offender"},
                      {"user", "NAME", "Only those about this user and their jobs", "u"},
                      kJsonOption},
          .action = events};
}

Command pardon_command() {
  return {.name = "pardon",
          .operands = "USER",
          .summary = "Lift a user's login penalty, and forget their earlier ones",
          .min_operands = 1,
          .max_operands = 1,
          .action = pardon};
}

}  // namespace bridle::cli
