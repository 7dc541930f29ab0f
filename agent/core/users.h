#pragma once

#include <optional>

#include "checkpoint/formats/credentials.h"
#include "enforce/policy/access.h"

// The user database. A look-up can stall, so it is work for a worker.
namespace bridle::agent {

// With the groups that a login would have. Nothing for a uid with no account; an error if the database fails.
Result<std::optional<Credentials>> find_account(uid_t uid);
// An id with no name is given in digits. It is an error if the database fails, since rules go by names.
Result<Identity> find_identity(const Credentials& credentials);
// These two make do with digits then.
Identity identity_of(const Credentials& credentials);
Identity account_of(uid_t uid);
// From the text of /etc/subuid, whose lines are USER:FIRST:COUNT. The users' names are as it has them.
struct SubordinateRange {
  std::string user;
  uid_t first = 0;
  uid_t count = 0;
};
constexpr const char* kSubordinateUids = "/etc/subuid";
std::vector<SubordinateRange> parse_subordinate_uids(std::string_view text);

// By name, or by uid in digits.
Result<uid_t> uid_named(const std::string& name);

}  // namespace bridle::agent
