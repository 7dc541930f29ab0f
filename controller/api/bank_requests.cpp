#include <fmt/format.h>

#include <algorithm>

#include "controller/accounting/entitlement.h"
#include "controller/api/api.h"
#include "controller/rounds/gathering.h"
#include "controller/schedule/fair_share.h"
#include "controller/schedule/gates.h"

namespace bridle::controller {
namespace {

constexpr int64_t kMostShares = 1'000'000'000;
constexpr size_t kMostBanks = 10'000;
constexpr size_t kMostEntries = 20'000;  // of each kind, in one bank

// Each edits a copy of the bank, and says what it did.
using Change = Result<std::string>;

Status check_authority(const Accounting& accounting, const Call& call, const std::string& over,
                       std::string_view act) {
  if (call.is_operator || coordinates(accounting, call, over)) {
    return {};
  }
  return Failure(
      Error{fmt::format("only an operator, on one of the controller's operator_nodes, {}may {}",
                        over.empty() ? "" : fmt::format("or a coordinator of bank {}, ", over), act),
            EPERM});
}

// A bank's own terms are set from above it.
Change set_allotment(const Accounting& accounting, const Call& call, const BankRequest& request, Bank& bank) {
  for (const std::string& parent : {bank.parent, request.parent.value_or(bank.parent)}) {
    TRY(check_authority(accounting, call, parent, "add or change bank " + bank.name));
  }
  if (request.parent &&
      accounting.accounts.is_within(TRY(find_bank(accounting, *request.parent))->name, bank.name)) {
    return fail("bank {} cannot go beneath {}, which is within it", bank.name, *request.parent);
  }
  bank.parent = request.parent.value_or(bank.parent);
  bank.shares = request.shares.value_or(bank.shares);
  if (request.gpu_time) {
    if (!call.is_operator && !check_gpu_allocation(accounting.accounts, bank.parent)) {
      return fail("bank {} has no GPU time to pass on; only an operator may allot it", bank.parent);
    }
    bank.gpu_time = request.gpu_time > Duration(0) ? request.gpu_time : std::nullopt;
  }
  return fmt::format("{} bank {}{}, with {}{}", request.change == BankChange::kAdd ? "added" : "changed",
                     bank.name, bank.parent.empty() ? "" : " beneath " + bank.parent,
                     counted(bank.shares, "share"),
                     bank.gpu_time ? " and GPU time of " + format_duration(*bank.gpu_time) : "");
}

Change check_removal(const Cluster& cluster, const Call& call, const Bank& bank) {
  if (bank.parent.empty()) {
    return fail("the bank root is always there");
  }
  TRY(check_authority(cluster.accounting, call, bank.parent, "remove bank " + bank.name));
  for (const auto& [name, other] : cluster.accounting.accounts.banks) {
    if (other.parent == bank.name) {
      return fail("bank {} is beneath {}; remove or move that first", name, bank.name);
    }
  }
  for (const auto& [id, job] : cluster.jobs) {
    if (job->bank() == bank.name) {
      return fail("job {} is charged to bank {}; remove it when its jobs have ended", id.text, bank.name);
    }
  }
  for (const Reservation& reservation : cluster.accounting.accounts.reservations) {
    if (std::ranges::count(reservation.banks, bank.name) > 0) {
      return fail("reservation {} is for bank {}; remove that first", reservation.name, bank.name);
    }
  }
  return "removed bank " + bank.name;
}

// Anyone may choose among their own banks. A user's first bank is the default until they do.
Change grant(Accounting& accounting, const Call& call, const BankRequest& request, Bank& bank) {
  const bool only_chooses = call.is_vouched_for && request.user == call.caller.user &&
                            member_of(bank, request.user) != nullptr && !request.shares &&
                            !request.coordinates;
  if (!only_chooses) {
    TRY(check_authority(accounting, call, bank.name, "change its members"));
  }
  const auto known = std::ranges::find(bank.members, request.user, &Membership::user);
  Membership& member =
      known == bank.members.end() ? bank.members.emplace_back(Membership{request.user}) : *known;
  member.shares = request.shares.value_or(member.shares);
  member.coordinates |= request.coordinates;
  member.is_default = true;
  for (auto& [name, other] : accounting.accounts.banks) {
    const auto former = std::ranges::find(other.members, request.user, &Membership::user);
    if (name == bank.name || former == other.members.end() || !former->is_default) {
      continue;
    }
    member.is_default = request.is_default;
    if (request.is_default) {
      TRY(only_chooses ? Status()
                       : check_authority(accounting, call, name,
                                         "take away the default that it is for " + request.user));
      former->is_default = false;
      save_bank(accounting, Bank(other));
    }
  }
  return fmt::format("gave {} {} of bank {}{}{}", member.user, counted(member.shares, "share"), bank.name,
                     member.is_default ? ", as their default" : "",
                     member.coordinates ? ", and made them its coordinator" : "");
}

Change revoke(const Accounting& accounting, const Call& call, const BankRequest& request, Bank& bank) {
  TRY(check_authority(accounting, call, bank.name, "change its members"));
  const auto member = std::ranges::find(bank.members, request.user, &Membership::user);
  if (member == bank.members.end()) {
    return fail("{} is not in bank {}", request.user, bank.name);
  }
  if (request.coordinates) {
    member->coordinates = false;
    return fmt::format("ended the authority of {} over bank {}", request.user, bank.name);
  }
  bank.members.erase(member);
  std::erase_if(bank.permits, [&](const Permit& permit) { return permit.user == request.user; });
  return fmt::format("took {} out of bank {}", request.user, bank.name);
}

// A coordinator may limit single users of their bank, within what has been set from above for each.
Change limit(const Accounting& accounting, const Call& call, const BankRequest& request, Bank& bank) {
  const auto loosens = [&](const CapRule& rule) {
    return rule.most != kUnlimitedCount && std::ranges::any_of(bank.caps, [&](const CapRule& general) {
             return general.cap == rule.cap && general.user == kEachUser && general.most < rule.most;
           });
  };
  const bool is_from_above =
      request.user.empty() || request.user == kEachUser || std::ranges::any_of(request.caps, loosens);
  TRY(check_authority(accounting, call, is_from_above ? bank.parent : bank.name, "set that limit"));
  std::vector<std::string> changes;
  for (CapRule rule : request.caps) {
    if (rule.most < 0) {
      return fail("a limit cannot be negative");
    }
    rule.user = request.user;
    std::erase_if(bank.caps,
                  [&](const CapRule& former) { return former.cap == rule.cap && former.user == rule.user; });
    if (rule.most != kUnlimitedCount) {
      bank.caps.push_back(rule);
    }
    changes.push_back(
        fmt::format("{} to {}", word_for(rule.cap),
                    is_in_time(rule.cap) ? format_exactly(Duration(rule.most)) : format_exactly(rule.most)));
  }
  return fmt::format("set the limits {}bank {}: {}",
                     request.user.empty()
                         ? "of "
                         : fmt::format("for {} in ", request.user == kEachUser ? "each user" : request.user),
                     bank.name, fmt::join(changes, ", "));
}

// A favour is at the cost of other banks, so a coordinator can only pass on what they have been given.
Change permit(const Accounting& accounting, const Call& call, const BankRequest& request, Bank& bank) {
  TRY(check_authority(accounting, call, bank.name, "give permits in it"));
  std::vector<std::string> changes;
  for (Permit given : request.permits) {
    given.user = request.user;
    const std::string privilege = privilege_text(given.privilege, given.cap);
    const bool is_withdrawn = given.until <= time_now();
    if (!is_withdrawn &&
        permitted_until(accounting, call, bank.name, given.privilege, given.cap) < given.until) {
      return fail(
          "a coordinator can only pass on a permit that they hold, and {} may not {} in bank {} for that "
          "long",
          call.caller.user, privilege, bank.name);
    }
    std::erase_if(bank.permits, [&](const Permit& former) {
      return std::tie(former.user, former.privilege, former.cap) ==
             std::tie(given.user, given.privilege, given.cap);
    });
    if (!is_withdrawn) {
      bank.permits.push_back(given);
    }
    changes.push_back(is_withdrawn ? "no longer to " + privilege
                                   : fmt::format("to {} {}", privilege,
                                                 given.until >= kLatestTime
                                                     ? "for good"
                                                     : "until " + format_local_time(given.until)));
  }
  return fmt::format("permitted {}, in bank {}, {}", request.user, bank.name, fmt::join(changes, "; "));
}

Result<Bank> bank_to_change(const Accounting& accounting, const BankRequest& request) {
  const bool names_user = request.change == BankChange::kGrant || request.change == BankChange::kRevoke ||
                          request.change == BankChange::kPermit;
  if (names_user || (!request.user.empty() && request.user != kEachUser)) {
    TRY(check_user_name(request.user));
  }
  if (request.shares && (*request.shares < 0 || *request.shares > kMostShares)) {
    return fail("shares go from 0 to {}", kMostShares);
  }
  if (request.change != BankChange::kAdd) {
    const Bank& bank = *TRY(find_bank(accounting, request.bank));
    if (request.change != BankChange::kRevoke && request.change != BankChange::kRemove &&
        std::max({bank.members.size(), bank.caps.size() + request.caps.size(),
                  bank.permits.size() + request.permits.size()}) >= kMostEntries) {
      return fail("a bank may have at most {} members, limits or permits; divide it into several",
                  kMostEntries);
    }
    return bank;
  }
  TRY(check_name(request.bank, "bank"));
  if (accounting.accounts.find(request.bank) != nullptr) {
    return fail("there is a bank {} already; `bridle bank set` changes it", request.bank);
  }
  if (accounting.accounts.banks.size() >= kMostBanks) {
    return fail("there are {} banks, which is the most", kMostBanks);
  }
  const Bank* parent = TRY(find_bank(accounting, request.parent.value_or(std::string(kRootBank))));
  return Bank{.name = request.bank, .parent = parent->name};
}

Change change_bank(Cluster& cluster, const Call& call, const BankRequest& request, Bank& bank) {
  switch (request.change) {
    case BankChange::kAdd:
    case BankChange::kSet:
      return set_allotment(cluster.accounting, call, request, bank);
    case BankChange::kRemove:
      return check_removal(cluster, call, bank);
    case BankChange::kGrant:
      return grant(cluster.accounting, call, request, bank);
    case BankChange::kRevoke:
      return revoke(cluster.accounting, call, request, bank);
    case BankChange::kLimit:
      return limit(cluster.accounting, call, request, bank);
    case BankChange::kPermit:
      break;
  }
  return permit(cluster.accounting, call, request, bank);
}

}  // namespace

Status serve(Api& api, const Call& call, const BankRequest& request) {
  Bank bank = TRY(bank_to_change(api.cluster.accounting, request));
  const std::string action = TRY(change_bank(api.cluster, call, request, bank));
  request.change == BankChange::kRemove ? remove_bank(api.cluster.accounting, bank.name)
                                        : save_bank(api.cluster.accounting, bank);
  note_of_site(api.cluster.accounting,
               event_by(call, spelt_like<EventKind>(request.change), action,
                        request.change == BankChange::kPermit ? Rule::kPermit : Rule::kBank));
  call.reply(Done{});
  return {};
}

Status serve(Api& api, const Call& call, const ShareRequest& request) {
  const Bank* top = TRY(find_bank(api.cluster.accounting, request.bank.value_or(std::string(kRootBank))));
  const JobRequests requests = requests_of(api.cluster);
  const ShareTree tree(requests.situation(api.cluster));
  const auto& nodes = tree.nodes();
  std::vector<std::vector<size_t>> children(nodes.size());
  for (size_t index = 1; index < nodes.size(); ++index) {
    children[nodes[index].parent].push_back(index);
  }
  ShareReport report;
  std::vector<std::pair<size_t, int64_t>> pending{
      {std::ranges::find(nodes, top, &ShareTree::Node::bank) - nodes.begin(), 0}};
  while (!pending.empty()) {
    const auto [index, depth] = pending.back();
    pending.pop_back();
    const ShareTree::Node& node = nodes[index];
    report.rows.push_back(
        {node.bank->name, node.user.empty() ? std::nullopt : std::optional<std::string>(node.user), depth,
         node.shares, node.usage, node.is_active(), node.normalised_shares, node.normalised_usage,
         node.is_active() ? std::optional(node.priority) : std::nullopt, node.running, node.waiting,
         node.gpu_time});
    if (node.user.empty()) {
      report.banks.push_back(*node.bank);
    }
    std::ranges::sort(children[index], std::greater(), [&](size_t child) {
      return std::tuple(nodes[child].user.empty(), nodes[child].user, nodes[child].bank->name);
    });
    for (const size_t child : children[index]) {
      pending.emplace_back(child, depth + 1);
    }
  }
  call.reply(std::move(report));
  return {};
}

}  // namespace bridle::controller
