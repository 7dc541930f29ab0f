// The controller's tables. Both databases have the same columns in the same order, so that rows can be copied
// from one to the other.
#pragma once

#include "common/store/sqlite.h"
#include "controller/store/postgres.h"

namespace bridle::controller {

// Each brings the schema up to date.
Result<std::unique_ptr<Sqlite>> open_sqlite_store(const std::string& path);
Status migrate(Postgres& database);

// 0 for a database that has no tables of ours yet.
Result<int64_t> format_of(Postgres& database);

}  // namespace bridle::controller
