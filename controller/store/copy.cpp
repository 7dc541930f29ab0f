#include "controller/store/copy.h"

#include "controller/store/cluster_store.h"

namespace bridle::controller {
namespace {

struct CopiedTable {
  const char* select;
  const char* insert;
};

#define TABLE(name, values) \
  CopiedTable { "SELECT * FROM " name, "INSERT INTO " name " VALUES (" values ")" }
#define EIGHT "?, ?, ?, ?, ?, ?, ?, ?"
constexpr std::array kCopiedTables{TABLE("jobs", EIGHT ", " EIGHT ", " EIGHT ", " EIGHT),
                                   TABLE("events", EIGHT),
                                   TABLE("live", "?, ?"),
                                   TABLE("launches", "?, ?"),
                                   TABLE("images", "?, ?, ?"),
                                   TABLE("reruns", "?, ?, ?, ?, ?"),
                                   TABLE("outside_use", "?, ?, ?"),
                                   TABLE("attempts", "?, ?, ?, ?, ?, ?"),
                                   TABLE("banks", "?, ?, ?, ?"),
                                   TABLE("accounts", "?, ?, ?, ?"),
                                   TABLE("reservations", "?, ?, ?, ?"),
                                   TABLE("nodes", "?, ?"),
                                   TABLE("queues", "?, ?, ?"),
                                   TABLE("put_back", "?")};
#undef EIGHT
#undef TABLE

Status copy_rows(Database& source, Database& destination) {
  for (const CopiedTable& table : kCopiedTables) {
    TRY(source.run(table.select, {},
                   [&](const Row& row) { return destination.run(table.insert, row.values); }));
  }
  return destination.set_last_job_number(TRY(source.last_job_number()));
}

Status copy_footprints(Database& source, Database& destination) {
  return source.run("SELECT uid, bytes FROM footprints", {}, [&](const Row& row) {
    return destination.run("INSERT INTO growth VALUES (?, ?)", row.values);
  });
}

// Row by row, they would take far longer than the copy.
Status set_triggers(Postgres& database, std::string_view state) {
  for (const char* table : {"jobs", "events", "reruns", "launches"}) {
    TRY(database.run_script(fmt::format("ALTER TABLE {} {} TRIGGER USER", table, state)));
  }
  return {};
}

}  // namespace

Status copy_to_file(Database& source, const std::string& path) {
  ClusterStore store = TRY(ClusterStore::open(path));
  return source.transaction([&] {
    return store.batch([&]() -> Status {
      TRY(copy_rows(source, store.database()));
      TRY(store.database().run("DELETE FROM footprints"));
      return copy_footprints(source, store.database());
    });
  });
}

Status copy_to_server(Database& source, Postgres& destination) {
  return destination.transaction([&]() -> Status {
    TRY(destination.run_script(
        "TRUNCATE jobs, events, live, launches, images, reruns, outside_use, attempts, banks, accounts,"
        " reservations, nodes, queues, put_back, replies, growth"));
    TRY(set_triggers(destination, "DISABLE"));
    TRY(copy_rows(source, destination));
    TRY(copy_footprints(source, destination));
    TRY(set_triggers(destination, "ENABLE"));
    return destination.run_script(
        "SELECT setval(pg_get_serial_sequence('events', 'id'), coalesce(max(id), 1)) FROM events;"
        " ANALYZE jobs, events");
  });
}

}  // namespace bridle::controller
