#include "common/store/node_store.h"

#include "common/store/schema.h"

namespace bridle {

Result<NodeStore> NodeStore::open(const std::string& path) {
  auto owner = TRY(Sqlite::open(path, migrations_with(node_tables())));
  Sqlite* file = owner.get();
  NodeStore store(file, std::move(owner));
  TRY(store.fill_new_columns());
  return store;
}

Status NodeStore::put_node_value(std::string_view kind, std::string_view name, std::string_view value) {
  return file_->run("REPLACE INTO node VALUES (?, ?, ?)", {kind, name, Blob{value}});
}

Status NodeStore::erase_node_value(std::string_view kind, std::string_view name) {
  return file_->run("DELETE FROM node WHERE kind = ? AND name = ?", {kind, name});
}

Result<std::vector<std::string>> NodeStore::node_values(std::string_view kind) {
  return texts("SELECT value FROM node WHERE kind = ?", {kind});
}

// Two statements, so that each has its index.
Result<int64_t> NodeStore::delete_receipts(std::optional<uid_t> owner, Time before, int64_t most) {
  const char* statement =
      owner ? "DELETE FROM receipts WHERE number IN (SELECT number FROM receipts WHERE uid = ?1"
              " AND +time_usec < ?2 ORDER BY number LIMIT ?3) RETURNING number"
            : "DELETE FROM receipts WHERE number IN (SELECT number FROM receipts WHERE time_usec < ?2"
              " LIMIT ?3) RETURNING number";
  return std::ssize(TRY(numbers(statement, {sql(owner), sql(before), most})));
}

}  // namespace bridle
