#pragma once

#include <vector>

namespace bridle {

// The SQLite stores. A released migration is never edited: a change is one more at the end, and a like one in
// controller/store/schema.cpp for PostgreSQL. The agent and the controller each have a third of their own.
std::vector<const char*> migrations_with(const char* own_tables);
const char* node_tables();

}  // namespace bridle
