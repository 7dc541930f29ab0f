#pragma once

#include <string>
#include <vector>

#include "common/util/result.h"

// For jobs that are not to have the environment that they were submitted in.
namespace bridle::compat {

struct Account {
  std::string name;
  std::string home;
  std::string shell;
};

// As the environment has it, and otherwise the user database.
Account own_account();
std::string user_with_id(uid_t uid);
// The name of the user's first group, and its number.
std::pair<std::string, gid_t> group_of_user(uid_t uid);

// What the user's shell has after a login on this host, with this command's directory at the end of its PATH.
Result<std::vector<std::string>> login_environment();

// "A,B=1,C='x,y'": each with its value, or else with that which it has here.
std::vector<std::string> listed_variables(std::string_view list);

}  // namespace bridle::compat
