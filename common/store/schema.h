#pragma once

#include <span>

namespace bridle {

// The agent's store. A released migration is never edited: a change is one more at the end.
std::span<const char* const> agent_migrations();

}  // namespace bridle
