#pragma once

#include "enforce/policy/settings.h"

namespace bridle::agent {

// Where other nodes reach this one: by default, the address from which it reaches its brokers. Empty if there
// is none. Slow, but it sends nothing.
std::string own_address(const ClusterSettings& settings);

}  // namespace bridle::agent
