#include "controller/store/leadership.h"

namespace bridle::controller {
namespace {

constexpr int64_t kLockKey = 0x42726964;
constexpr Duration kSignOfLife = std::chrono::milliseconds(250);
constexpr std::string_view kApplicationPrefix = "bridle-controller ";

}  // namespace

Result<std::unique_ptr<Postgres>> connect_as_controller(const std::string& settings,
                                                        const std::string& name) {
  auto database = TRY(Postgres::connect(settings, std::string(kApplicationPrefix) + name));
  // A plan that is made while a table is small is kept after it has grown, so each must use an index.
  TRY(
      database->run_script("SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan;"
                           " SELECT set_config('synchronous_commit', 'on', FALSE) WHERE "
                           "current_setting('synchronous_commit') = 'off'"));
  return database;
}

// A leader that waits for the server's disk or replica is not silent, and another would do no better. One
// that is slow to take a long result is given longer.
Status depose_silent_leader(Postgres& database) {
  return database.run(R"sql(
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND objid = CAST(? AS bigint) AND granted AND datname = current_database()
      AND wait_event_type = 'Client'
      AND clock_timestamp() - state_change > interval '1 s' * CASE wait_event WHEN 'ClientRead' THEN 2 ELSE 30 END
  )sql",
                      {kLockKey});
}

Result<bool> try_to_lead(Postgres& database) {
  const bool leads = TRY(database.integer("SELECT pg_try_advisory_lock(?)", {kLockKey})) == 1;
  if (leads) {
    database.keep_alive(kSignOfLife);
  }
  return leads;
}

Result<int64_t> take_epoch(Database& database) {
  return TRY(database.integer("UPDATE leadership SET epoch = greatest(epoch + 1, ?) RETURNING epoch",
                              {sql(time_now())}))
      .value_or(0);
}

Result<std::vector<std::string>> find_standbys(Database& database) {
  std::vector<std::string> names;
  TRY(
      database.run("SELECT DISTINCT application_name FROM pg_stat_activity WHERE datname = current_database()"
                   " AND starts_with(application_name, ?) AND pid != pg_backend_pid()"
                   " AND clock_timestamp() - state_change < interval '2 s' ORDER BY 1",
                   {kApplicationPrefix}, [&](const Row& row) {
                     names.emplace_back(row.bytes(0).substr(kApplicationPrefix.size()));
                     return Status();
                   }));
  return names;
}

}  // namespace bridle::controller
