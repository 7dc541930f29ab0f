#include "controller/model/accounts.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/text.h"

namespace bridle {

const Bank* Accounts::find(std::string_view name) const {
  const auto found = banks.find(name);
  return found == banks.end() ? nullptr : &found->second;
}

std::vector<const Bank*> Accounts::lineage(std::string_view name) const {
  std::vector<const Bank*> line;
  for (const Bank* bank = find(name); bank != nullptr; bank = find(bank->parent)) {
    line.push_back(bank);
  }
  return line;
}

bool Accounts::is_within(std::string_view name, std::string_view ancestor) const {
  const Bank* bank = find(name);
  while (bank != nullptr && bank->name != ancestor) {
    bank = find(bank->parent);
  }
  return bank != nullptr;
}

std::unordered_set<std::string_view> Accounts::subtrees(const std::vector<std::string>& tops) const {
  std::unordered_set<std::string_view> found(tops.begin(), tops.end());
  for (size_t known = 0; known < found.size();) {
    known = found.size();
    for (const auto& [name, bank] : banks) {
      if (found.contains(bank.parent)) {
        found.insert(name);
      }
    }
  }
  return found;
}

Status check_name(std::string_view name, std::string_view of) {
  constexpr size_t kLongest = 63;
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  if (name.empty() || name.size() > kLongest || name.front() == '-' || !std::ranges::all_of(name, is_plain)) {
    return fail("{} cannot name a {}; use 1 to {} letters, digits, '.', '-' and '_'", quote(name), of,
                kLongest);
  }
  return {};
}

Status check_user_name(std::string_view name) {
  constexpr size_t kLongest = 256;
  return name.empty() || name == kEachUser || name.size() > kLongest || printable(name) != name
             ? fail("{} cannot be a user's name", quote(name))
             : Status();
}

const Membership* member_of(const Bank& bank, std::string_view user) {
  const auto found = std::ranges::find(bank.members, user, &Membership::user);
  return found == bank.members.end() ? nullptr : &*found;
}

std::vector<const Bank*> banks_of(const Accounts& accounts, std::string_view user) {
  std::vector<const Bank*> own;
  for (const auto& [name, bank] : accounts.banks) {
    if (const Membership* member = member_of(bank, user)) {
      own.insert(member->is_default ? own.begin() : own.end(), &bank);
    }
  }
  return own;
}

std::vector<AppliedCap> caps_for(const Accounts& accounts, std::string_view bank, std::string_view user) {
  std::vector<AppliedCap> applied;
  for (const Bank* owner : accounts.lineage(bank)) {
    for (const CapRule& rule : owner->caps) {
      const auto replaces_it = [&](const CapRule& other) {
        return other.cap == rule.cap && other.user == user;
      };
      if (rule.user.empty() || rule.user == user ||
          (rule.user == kEachUser && std::ranges::none_of(owner->caps, replaces_it))) {
        applied.push_back({owner, &rule});
      }
    }
  }
  return applied;
}

std::string cap_text(const AppliedCap& cap) {
  const auto& [kind, user, most] = *cap.rule;
  const std::string time = is_in_time(kind) ? format_duration(Duration(most)) : "";
  const std::array amounts{counted(most, "running job"),
                           counted(most, "waiting job"),
                           counted(most, "node") + " at once",
                           "running jobs with " + time + " of node-time to go",
                           "jobs of at most " + counted(most, "node"),
                           "jobs of at most " + counted(most, "slot"),
                           "jobs with a --wall-time of at most " + time};
  return fmt::format("{} allows {}{}{} (the limit '{}')",
                     cap.bank->name == kRootBank ? "the cluster" : "bank " + cap.bank->name,
                     user == kEachUser ? "each user" : user, user.empty() ? "" : " ",
                     amounts.at(static_cast<size_t>(kind)), word_for(kind));
}

Status check_gpu_allocation(const Accounts& accounts, std::string_view bank) {
  // A site that has no banks has no one to allot them to.
  bool is_allotted = accounts.banks.size() == 1;
  for (const Bank* owner : accounts.lineage(bank)) {
    if (!owner->gpu_time) {
      continue;
    }
    Duration used{};
    for (const auto& [key, account] : accounts.balances) {
      used += account.gpu_time > Duration(0) && accounts.is_within(account.bank, owner->name)
                  ? account.gpu_time
                  : Duration(0);
    }
    if (used >= *owner->gpu_time) {
      return fail("bank {} has used up its {} of GPU time; an operator can allot more with `bridle bank set`",
                  owner->name, format_duration(*owner->gpu_time));
    }
    is_allotted = true;
  }
  return is_allotted ? Status()
                     : fail(
                           "a job with GPUs needs a bank with a GPU allocation, and {}; `bridle share` shows "
                           "those that have one",
                           bank == kRootBank ? "it has no bank" : fmt::format("{} has none", bank));
}

}  // namespace bridle
