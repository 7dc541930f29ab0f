#pragma once

#include <vector>

namespace bridle {

// The agent's store. A released migration is never edited: a change is one more at the end.
// The agent and the controller share the first two, and each has a third of its own.
std::vector<const char*> migrations_with(const char* own_tables);
const char* node_tables();

}  // namespace bridle
