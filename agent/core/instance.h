#pragma once

#include <string>

#include "common/util/handles.h"
#include "common/util/result.h"

namespace bridle::agent {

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

// How many descriptors the agent may open.
int64_t descriptor_limit();

}  // namespace bridle::agent
