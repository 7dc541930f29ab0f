// Which of the controllers that share a PostgreSQL store leads. The leader holds an advisory lock on the
// connection that it commits on, so one that has lost the lock cannot write.
#pragma once

#include "controller/store/postgres.h"

namespace bridle::controller {

// Others then see it as a standby, until it leads.
Result<std::unique_ptr<Postgres>> connect_as_controller(const std::string& settings, const std::string& name);
// Has the server drop a leader that has gone silent, which frees the lock.
Status depose_silent_leader(Postgres& database);
Result<bool> try_to_lead(Postgres& database);

// Higher than any leader's before it, and no lower than the time, which stands for it with SQLite.
Result<int64_t> take_epoch(Database& database);
// The names of the other controllers.
Result<std::vector<std::string>> find_standbys(Database& database);

}  // namespace bridle::controller
