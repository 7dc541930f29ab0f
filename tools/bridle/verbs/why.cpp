#include <fmt/format.h>

#include "tools/bridle/command.h"
#include "tools/bridle/views/explanation.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> why_user(const std::string& name, bool as_json) {
  Client client;
  const UserStanding user = TRY(query<UserStanding>(client, StandingRequest{name}));
  const auto lines = explain(user);
  return print(as_json ? standing_json(user, lines) : fmt::format("{}\n", fmt::join(lines, "\n")));
}

Result<int> why(const Invocation& invocation) {
  if (invocation.has("user") != invocation.operands.empty()) {
    return misuse("why needs either a job's ID or --user NAME");
  }
  if (const auto name = invocation.value("user")) {
    return why_user(*name, invocation.has("json"));
  }
  const JobRecord record = TRY(fetch_job(invocation.operands.front()));
  const auto lines = explain(record, time_now());
  return print(invocation.has("json") ? explanation_json(record, lines)
                                      : fmt::format("{}\n", fmt::join(lines, "\n")));
}

}  // namespace

Command why_command() {
  return {.name = "why",
          .operands = "[ID]",
          .summary = "Say why a job waits or ended, or how near it is to its limits",

          .max_operands = 1,
          .options = {{"user", "NAME", "Say where this user stands with the login policy", "u"}, kJsonOption},
          .action = why};
}

}  // namespace bridle::cli
