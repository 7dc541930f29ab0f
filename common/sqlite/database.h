#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "common/util/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace bridle {

struct Blob {
  std::string_view bytes;
};
using SqlValue = std::variant<std::monostate, int64_t, double, std::string_view, Blob>;

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  [[nodiscard]] std::optional<int64_t> integer(int column) const;
  [[nodiscard]] std::optional<double> real(int column) const;
  // Of text or a blob; valid until the next row.
  [[nodiscard]] std::string_view bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// One SQLite connection, for one thread at a time. An error's code is ENOSPC for a full disk, or else EIO.
class Database {
 public:
  using RowReader = std::function<Status(const Row&)>;

  // Brings the schema up to date: `migrations[n]` leads from version n to n + 1.
  static Result<Database> open(const std::string& path, std::span<const char* const> migrations);
  static Result<Database> open_read_only(const std::string& path);

  // `sql` is a literal, which is prepared once. Values reach it only as parameters.
  Status run(const char* sql, const std::vector<SqlValue>& parameters = {},
             const RowReader& each_row = nullptr);
  // The first column of the first row, if there is one.
  Result<std::optional<int64_t>> integer(const char* sql, const std::vector<SqlValue>& parameters = {});
  Status transaction(const std::function<Status()>& work);
  // Syncing the log, and folding it into the database, wait for the disk. From now on each commit calls
  // `on_commit`, which is to have another thread run `sync_wal` or, if the log is long, `checkpoint_wal`.
  // Only if that falls far behind does a commit wait.
  void tend_wal_elsewhere(std::function<void(bool is_long)> on_commit);
  static Status checkpoint_wal(const std::string& path);
  // The commits so far then outlast a power cut.
  static Status sync_wal(const std::string& path);
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  static Result<Database> connect(const std::string& path, int flags);
  Status run_script(const std::string& sql);
  Status migrate(std::span<const char* const> migrations);
  Result<sqlite3_stmt*> prepared(const char* sql);
  [[nodiscard]] Failure last_error() const;

  std::string path_;
  std::unique_ptr<std::function<void(bool)>> on_commit_;
  std::unique_ptr<sqlite3, Closer> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
};

}  // namespace bridle
