// Moves a whole store between SQLite and PostgreSQL.
#pragma once

#include "controller/store/postgres.h"

namespace bridle::controller {

// One transaction's view of `source`, into a file that does not exist yet or is empty.
Status copy_to_file(Database& source, const std::string& path);
// Replaces all that `destination` has, in one transaction. Both have today's format.
Status copy_to_server(Database& source, Postgres& destination);

}  // namespace bridle::controller
