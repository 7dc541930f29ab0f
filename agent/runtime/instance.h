#pragma once

#include <string>

#include "common/base/handles.h"
#include "common/base/result.h"

namespace bridle {

// What sets one agent apart from others on the host, and this run of it from earlier boots.
struct Instance {
  std::string state_directory;  // absolute
  std::string socket;           // absolute
  std::string id;               // in the names of its cgroups, scopes and pins
  std::string boot_id;
  std::string hostname;
  Fd lock;
};

// Makes and locks the state directory. An agent that is not embedded takes over from one that is.
Result<Instance> claim_instance(const std::string& state_directory, const std::string& socket, bool embedded);

// Eight hexadecimal digits.
std::string random_name();

}  // namespace bridle
