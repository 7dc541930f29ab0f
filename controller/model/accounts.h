#pragma once

#include <map>
#include <unordered_set>

#include "common/proto/bank_messages.h"

namespace bridle {

// What one user has used of one bank. `usage` has been decayed up to `as_of`.
struct Account {
  std::string bank;
  std::string user;
  double usage = 0;
  Time as_of;
  Duration gpu_time{};
  BRIDLE_FIELDS(bank, user, usage, as_of, gpu_time);
};

using AccountKey = std::pair<std::string, std::string>;  // the bank and the user

// What the site has allotted, and what has been used of it.
struct Accounts {
  std::map<std::string, Bank, std::less<>> banks{{std::string(kRootBank), {.name = std::string(kRootBank)}}};
  std::map<AccountKey, Account> balances;
  std::vector<Reservation> reservations;

  [[nodiscard]] const Bank* find(std::string_view name) const;
  // The bank and all above it, up to the root.
  [[nodiscard]] std::vector<const Bank*> lineage(std::string_view name) const;
  [[nodiscard]] bool is_within(std::string_view name, std::string_view ancestor) const;
  // Those banks, and all beneath them.
  [[nodiscard]] std::unordered_set<std::string_view> subtrees(const std::vector<std::string>& tops) const;
};

// `of` is "bank" or "reservation".
Status check_name(std::string_view name, std::string_view of);
Status check_user_name(std::string_view name);

const Membership* member_of(const Bank& bank, std::string_view user);
// The default one first.
std::vector<const Bank*> banks_of(const Accounts& accounts, std::string_view user);

// A rule that holds for one user's jobs in a bank.
struct AppliedCap {
  const Bank* bank = nullptr;
  const CapRule* rule = nullptr;
};
// A rule for the user by name takes the place of that bank's rule for each user.
std::vector<AppliedCap> caps_for(const Accounts& accounts, std::string_view bank, std::string_view user);
// "bank physics allows each user 2 running jobs (the limit 'running')"
std::string cap_text(const AppliedCap& cap);

// Refuses unless the bank or one above it has an allocation of GPU time, and none of them has used it up.
Status check_gpu_allocation(const Accounts& accounts, std::string_view bank);

}  // namespace bridle
