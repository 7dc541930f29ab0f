#pragma once

#include <optional>

#include "agent/state/process.h"
#include "enforce/policy/access.h"

// The user database. A look-up can stall, so it is work for a worker.
namespace bridle {

// With the groups that a login would have. One without an account has only a group of its own number.
Credentials credentials_of(uid_t uid);
Identity identity_of(const Credentials& credentials);
Identity account_of(uid_t uid);
// By name, or by uid in digits.
Result<uid_t> uid_named(const std::string& name);

}  // namespace bridle
