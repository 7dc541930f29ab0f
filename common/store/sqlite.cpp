#include "common/store/sqlite.h"

#include <sqlite3.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/util/files.h"
#include "common/util/handles.h"

namespace bridle {
namespace {

constexpr int kLongLogPages = 1000;
constexpr int kLongestLogPages = 4000;

int after_commit(void* on_commit, sqlite3* connection, const char* name, int log_pages) {
  if (log_pages >= kLongestLogPages) {
    sqlite3_wal_checkpoint(connection, name);
  } else {
    (*static_cast<std::function<void(bool)>*>(on_commit))(log_pages >= kLongLogPages);
  }
  return SQLITE_OK;
}

// Values are not copied: they outlive the statement's run.
struct Binder {
  sqlite3_stmt* statement;
  int index;

  int operator()(std::monostate /*null*/) const { return sqlite3_bind_null(statement, index); }
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index, text.empty() ? "" : text.data(), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(Blob blob) const {
    return sqlite3_bind_blob64(statement, index, blob.bytes.empty() ? "" : blob.bytes.data(),
                               blob.bytes.size(), SQLITE_STATIC);
  }
};

SqlValue column_of(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_NULL) {
    return {};
  }
  if (type == SQLITE_INTEGER) {
    return int64_t{sqlite3_column_int64(statement, column)};
  }
  if (type == SQLITE_FLOAT) {
    return sqlite3_column_double(statement, column);
  }
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement, column));
  const std::string_view bytes(data, static_cast<size_t>(sqlite3_column_bytes(statement, column)));
  return type == SQLITE_BLOB ? SqlValue(Blob{bytes}) : SqlValue(bytes);
}

}  // namespace

void Sqlite::Closer::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
void Sqlite::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Result<std::unique_ptr<Sqlite>> Sqlite::connect(const std::string& path, int flags) {
  auto database = std::make_unique<Sqlite>();
  database->path_ = path;
  sqlite3* connection = nullptr;
  const int result = sqlite3_open_v2(path.c_str(), &connection, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  database->connection_.reset(connection);
  if (result != SQLITE_OK) {
    return database->last_error();
  }
  return database;
}

Result<std::unique_ptr<Sqlite>> Sqlite::open_read_only(const std::string& path) {
  auto database = TRY(connect(path, SQLITE_OPEN_READONLY));
  sqlite3_busy_timeout(database->connection_.get(), 1000);
  return database;
}

Result<std::unique_ptr<Sqlite>> Sqlite::open(const std::string& path,
                                             std::span<const char* const> migrations) {
  // SQLite would let everyone read it. Its other files take the mode of this one.
  if (mknod(path.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0) != 0 && errno != EEXIST) {
    return fail_errno("cannot make {}", path);
  }
  auto database = TRY(connect(path, SQLITE_OPEN_READWRITE));
  // The log and its index are kept between runs, so that the store can be opened on a full disk.
  int keep = 1;
  sqlite3_file_control(database->connection_.get(), "main", SQLITE_FCNTL_PERSIST_WAL, &keep);
  // A commit survives any crash of ours without an fsync. Without recursive_triggers, a REPLACE fires no
  // trigger for the row that it deletes.
  TRY(database->run_script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512; "
      "PRAGMA recursive_triggers = ON"));
  TRY(database->migrate(migrations));
  return database;
}

Status Sqlite::migrate(std::span<const char* const> migrations) {
  const auto stored = static_cast<size_t>(TRY(integer("PRAGMA user_version")).value_or(0));
  if (stored > migrations.size()) {
    return fail(
        "{} has format {}, and this Bridle knows formats up to {}; install the newer Bridle that wrote it",
        path_, stored, migrations.size());
  }
  for (size_t version = stored; version < migrations.size(); ++version) {
    TRY(transaction([&] {
      return run_script(fmt::format("{}; PRAGMA user_version = {}", migrations[version], version + 1));
    }));
  }
  return {};
}

Status Sqlite::run_script(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return last_error();
  }
  return {};
}

Result<sqlite3_stmt*> Sqlite::prepared(const char* sql) {
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* fresh = nullptr;
    if (sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &fresh, nullptr) !=
        SQLITE_OK) {
      return last_error();
    }
    statement.reset(fresh);
  }
  return statement.get();
}

Status Sqlite::execute(const char* sql, const std::vector<SqlValue>& parameters, const RowReader& each_row) {
  const Handle<sqlite3_stmt, sqlite3_reset> statement(TRY(prepared(sql)));
  int index = 0;
  for (const auto& value : parameters) {
    if (std::visit(Binder{statement.get(), ++index}, value) != SQLITE_OK) {
      return last_error();
    }
  }
  int result = SQLITE_OK;
  for (Row row; (result = sqlite3_step(statement.get())) == SQLITE_ROW; row.values.clear()) {
    for (int column = 0; column < sqlite3_column_count(statement.get()); ++column) {
      row.values.push_back(column_of(statement.get(), column));
    }
    TRY(each_row ? each_row(row) : Status());
  }
  return result == SQLITE_DONE ? Status() : last_error();
}

Status Sqlite::transaction(const std::function<Status()>& work) {
  if (sqlite3_get_autocommit(connection_.get()) == 0) {
    return work();
  }
  TRY(run("BEGIN IMMEDIATE"));
  Status done = work().and_then([&] { return run("COMMIT"); });
  if (!done && sqlite3_get_autocommit(connection_.get()) == 0) {
    TRY(run("ROLLBACK"));
  }
  return done;
}

Result<int64_t> Sqlite::last_job_number() {
  return TRY(integer("SELECT seq FROM sqlite_sequence WHERE name = 'jobs'")).value_or(0);
}

Status Sqlite::set_last_job_number(int64_t number) {
  return transaction([&]() -> Status {
    TRY(run("DELETE FROM sqlite_sequence WHERE name = 'jobs'"));
    return run("INSERT INTO sqlite_sequence VALUES ('jobs', ?)", {number});
  });
}

// What is free on the disk, and within the file.
Result<Bytes> Sqlite::room() {
  struct statvfs disk {};
  if (statvfs(path_.c_str(), &disk) != 0 || disk.f_blocks == 0) {
    return Bytes::max();
  }
  const auto unused =
      TRY(integer("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"));
  return Bytes{static_cast<int64_t>(disk.f_bavail * disk.f_frsize) + unused.value_or(0)};
}

Reader Sqlite::reader() const {
  return [path = path_]() -> Result<std::unique_ptr<Database>> { return TRY(open_read_only(path)); };
}

// With a limit on its size, the log is emptied at a clean exit. It could else spoil an older copy that is put
// in the store's place.
Status Sqlite::make_durable() {
  return run_script("PRAGMA journal_size_limit = 67108864; PRAGMA synchronous = FULL");
}

void Sqlite::tend_wal_elsewhere(std::function<void(bool)> on_commit) {
  on_commit_ = std::move(on_commit);
  sqlite3_wal_hook(connection_.get(), after_commit, &on_commit_);
}

// SQLite holds no lock on this file, so closing it here drops none.
Status Sqlite::sync_wal(const std::string& path) {
  const Fd log = TRY(open_file(path + "-wal", O_RDONLY));
  return fdatasync(log.get()) == 0 ? Status() : fail_errno("cannot sync {}", path);
}

Status Sqlite::checkpoint_wal(const std::string& path) {
  return TRY(connect(path, SQLITE_OPEN_READWRITE))->run_script("PRAGMA wal_checkpoint(PASSIVE)");
}

Failure Sqlite::last_error() const {
  const bool full = sqlite3_errcode(connection_.get()) == SQLITE_FULL;
  return Failure(
      Error{fmt::format("cannot use {}: {}", path_, sqlite3_errmsg(connection_.get())), full ? ENOSPC : EIO});
}

}  // namespace bridle
