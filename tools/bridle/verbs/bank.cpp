#include <fmt/format.h>

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/option_values.h"
#include "tools/bridle/views/bank_views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

// In the order of BankChange.
struct BankForm {
  std::string_view operands;
  std::string_view options;
};
constexpr auto kBankForms = std::to_array<BankForm>(
    {{"NAME", "parent shares gpu-time"},
     {"NAME", "parent shares gpu-time"},
     {"NAME", ""},
     {"BANK USER", "shares default coordinator"},
     {"BANK USER", "coordinator"},
     {"BANK", "user each-user running queued nodes node-time job-nodes job-slots job-time"},
     {"BANK USER", "for expedite exempt force-priority"}});

Status take_caps(const Invocation& invocation, BankRequest& request) {
  if (invocation.has("user") && invocation.has("each-user")) {
    return fail("--user and --each-user both say whom the limits are for; give one of them");
  }
  request.user = invocation.has("user")        ? user_name(*invocation.value("user"))
                 : invocation.has("each-user") ? std::string(kEachUser)
                                               : "";
  for (const std::string_view name : words_of(Cap{})) {
    const Cap cap = *from_word<Cap>(name);
    const auto most = TRY(parsed(invocation, name, [cap](std::string_view text) {
      return is_in_time(cap) ? parse_duration(text).map([](Duration time) -> int64_t { return time.count(); })
                             : parse_count(text);
    }));
    if (most) {
      request.caps.push_back({.cap = cap, .most = *most});
    }
  }
  return request.caps.empty() ? fail("'bank limit' needs a limit, such as --running 10") : Status();
}

Status take_permits(const Invocation& invocation, BankRequest& request) {
  const auto length = TRY(parsed(invocation, "for", parse_duration));
  if (!length) {
    return fail("'bank permit' needs --for, such as --for 7d; --for 0 withdraws a permit");
  }
  const Time until = length == Duration(0)       ? Time()
                     : length == Duration::max() ? kLatestTime
                                                 : std::min(time_now() + *length, kLatestTime);
  for (const Privilege privilege : {Privilege::kExpedite, Privilege::kForcePriority}) {
    if (invocation.has(word_for(privilege))) {
      request.permits.push_back({.privilege = privilege, .until = until});
    }
  }
  for (const Cap cap : TRY(listed_caps(invocation, "exempt"))) {
    request.permits.push_back({.privilege = Privilege::kExempt, .cap = cap, .until = until});
  }
  return request.permits.empty() ? fail("'bank permit' needs --expedite, --exempt or --force-priority")
                                 : Status();
}

Result<BankRequest> bank_request(const Invocation& invocation) {
  const std::vector<std::string>& words = invocation.operands;
  const auto change = from_word<BankChange>(words.front());
  if (!change) {
    return fail("{} is not one of ls, {}", quote(words.front()), fmt::join(words_of(BankChange{}), ", "));
  }
  const BankForm& form = kBankForms.at(static_cast<size_t>(*change));
  if (words.size() != 1 + split(form.operands).size()) {
    return fail("'bank {}' takes {}", words.front(), form.operands);
  }
  for (const auto& [option, value] : invocation.values) {
    if (std::ranges::count(split(form.options), option) == 0) {
      return fail("'bank {}' does not take --{}", words.front(), option);
    }
  }
  BankRequest request{.change = *change,
                      .bank = words[1],
                      .user = words.size() > 2 ? user_name(words[2]) : "",
                      .parent = invocation.value("parent"),
                      .is_default = invocation.has("default"),
                      .coordinates = invocation.has("coordinator")};
  request.shares = TRY(parsed(invocation, "shares", parse_count));
  request.gpu_time = TRY(parsed(invocation, "gpu-time", parse_duration));
  TRY(change == BankChange::kLimit    ? take_caps(invocation, request)
      : change == BankChange::kPermit ? take_permits(invocation, request)
                                      : Status());
  return request;
}

Result<ShareReport> fetch_shares(std::span<const std::string> bank) {
  Client client;
  return query<ShareReport>(client, ShareRequest{bank.empty() ? std::nullopt : std::optional(bank.front())});
}

Result<int> manage_banks(const Invocation& invocation) {
  if (invocation.operands.front() == "ls") {
    const std::vector<Bank> banks = TRY(fetch_shares(std::span(invocation.operands).subspan(1))).banks;
    return print(invocation.has("json") ? banks_json(banks) : bank_terms(banks));
  }
  const auto request = bank_request(invocation);
  if (!request) {
    return misuse(request.error().message);
  }
  TRY(Client().ask_for<Done>(*request));
  return 0;
}

Result<int> show_shares(const Invocation& invocation) {
  const ShareReport report = TRY(fetch_shares(invocation.operands));
  return print(invocation.has("json") ? share_json(report) : share_tree(report));
}

}  // namespace

Command bank_command() {
  return {.name = "bank",
          .operands = "ls|add|set|rm|grant|revoke|limit|permit [BANK] [USER]",
          .summary = "Manage the banks among which the cluster is shared",
          .details =
              "  ls [BANK]                List banks, with their members, limits and permits\n"
              "  add|set|rm NAME          Make, change or remove a bank\n"
              "  grant|revoke BANK USER   Let a user charge jobs to it, or no longer\n"
              "  limit BANK               Limit the jobs of the bank and those beneath it\n"
              "  permit BANK USER         Let a user ask favours for a time",
          .min_operands = 1,
          .max_operands = 3,
          .options = {{"shares", "N", "Of the bank above, or for a user of this one (default: 1)"},
                      {"parent", "BANK", "The bank above (default: root)"},
                      {"gpu-time", "DUR", "Its allocation of GPU time; 0 for none"},
                      {"default", "", "grant: it is the user's default bank"},
                      {"coordinator", "", "grant, revoke: authority over the bank and those beneath it"},
                      {"user", "NAME", "limit: only this user's jobs"},
                      {"each-user", "", "limit: each user's jobs, and not all together"},
                      {"running", "N", "limit: running jobs"},
                      {"queued", "N", "limit: waiting jobs"},
                      {"nodes", "N", "limit: nodes in use"},
                      {"node-time", "DUR", "limit: nodes times the time that running jobs have left"},
                      {"job-nodes", "N", "limit: nodes of one job"},
                      {"job-slots", "N", "limit: slots of one job"},
                      {"job-time", "DUR", "limit: --wall-time of one job"},
                      {"for", "DUR", "permit: how long it lasts; 0 withdraws it"},
                      {"expedite", "", "permit: --class expedite"},
                      {"exempt", "LIMITS", "permit: --exempt from these limits, or all"},
                      {"force-priority", "", "permit: --force-priority"},
                      kJsonOption},
          .action = manage_banks};
}

Command share_command() {
  return {.name = "share",
          .operands = "[BANK]",
          .summary = "Draw the tree of banks and users, with their shares, usage and priority",
          .details =
              "Shares and usage are compared among those who have a job running or ready to run.\nA priority "
              "of 0.5 means that they are even.",
          .max_operands = 1,
          .options = {kJsonOption},
          .action = show_shares};
}

}  // namespace bridle::cli
