#include <fmt/format.h>

#include "common/text/unit_text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/option_values.h"
#include "tools/bridle/views/bank_views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<ReserveRequest> creation_request(const Invocation& invocation) {
  const auto count = TRY(parsed(invocation, "nodes", parse_count));
  const auto start = TRY(parsed(
      invocation, "at", [](std::string_view text) { return parse_time(text, time_now(), Tense::kFuture); }));
  const auto length = TRY(parsed(invocation, "for", parse_duration));
  const auto every = TRY(parsed(invocation, "every", parse_duration));
  if (!start || !length || count.has_value() == invocation.has("node")) {
    return fail("'reserve create' needs --at TIME, --for DUR, and either --nodes N or --node NODE");
  }
  Reservation wanted{.name = invocation.operands.back(),
                     .nodes = listed(invocation, "node"),
                     .features = listed(invocation, "feature"),
                     .start = *start,
                     .length = *length,
                     .every = every,
                     .banks = listed(invocation, "bank")};
  for (const std::string& user : listed(invocation, "user")) {
    wanted.users.push_back(user_name(user));
  }
  return ReserveRequest{.create = wanted, .node_count = count.value_or(0)};
}

Result<ReserveRequest> reserve_request(const Invocation& invocation) {
  const std::vector<std::string>& words = invocation.operands;
  if (words.size() == 2 && words.front() == "create") {
    return creation_request(invocation);
  }
  if (invocation.values.size() == invocation.values.count("json") &&
      words.front() == (words.size() == 1 ? "ls" : "rm")) {
    return ReserveRequest{.remove = words.size() == 1 ? std::nullopt : std::optional(words.back())};
  }
  return fail("use 'reserve ls', 'reserve rm NAME', or 'reserve create NAME' with its options");
}

Result<int> manage_reservations(const Invocation& invocation) {
  const auto request = reserve_request(invocation);
  if (!request) {
    return misuse(request.error().message);
  }
  const std::vector<Reservation> found = TRY(Client().ask_for<ReservationList>(*request)).reservations;
  if (!request->create && !request->remove) {
    return print(invocation.has("json") ? reservations_json(found) : reservations_table(found));
  }
  const Reservation& one = found.at(0);
  if (request->create) {
    say(fmt::format(
        "{} has {} from {}{}", one.name, fmt::join(one.nodes, ", "), format_local_time(one.start),
        one.banks.empty() && one.users.empty() ? "; with no --bank or --user, no job may use it" : ""));
  }
  return invocation.has("json") ? print(reservation_json(one)) : 0;
}

}  // namespace

Command reserve_command() {
  return {.name = "reserve",
          .operands = "ls|create|rm [NAME]",
          .summary = "Keep nodes free at set times for some banks or users",
          .details =
              "Other jobs do not start there unless they will end in time. Those that run are warned,\nand "
              "meet their --on-preempt ahead of it.",
          .min_operands = 1,
          .max_operands = 2,
          .options = {{"nodes", "N", "How many nodes", "N"},
                      {"node", "NODE", "Or just these nodes"},
                      {"feature", "NAME", "Only nodes with this feature"},
                      {"at", "TIME", "When it starts"},
                      {"for", "DUR", "How long it lasts"},
                      {"every", "DUR", "From one start to the next"},
                      {"bank", "BANK", "Whose jobs may use it, with those of the banks beneath"},
                      {"user", "NAME", "A user whose jobs may use it"},
                      kJsonOption},
          .action = manage_reservations};
}

}  // namespace bridle::cli
