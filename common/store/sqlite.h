#pragma once

#include <map>
#include <span>

#include "common/store/database.h"

struct sqlite3;
struct sqlite3_stmt;

namespace bridle {

class Sqlite final : public Database {
 public:
  // Brings the schema up to date: `migrations[n]` leads from version n to n + 1.
  static Result<std::unique_ptr<Sqlite>> open(const std::string& path,
                                              std::span<const char* const> migrations);
  static Result<std::unique_ptr<Sqlite>> open_read_only(const std::string& path);

  // From now on a commit waits for the disk, and so outlasts a loss of power.
  Status make_durable();
  // Syncing the log, and folding it into the database, wait for the disk. From now on each commit calls
  // `on_commit`, which is to have another thread run `sync_wal` or, if the log is long, `checkpoint_wal`.
  // Only if that falls far behind does a commit wait.
  void tend_wal_elsewhere(std::function<void(bool is_long)> on_commit);
  static Status checkpoint_wal(const std::string& path);
  // The commits so far then outlast a power cut.
  static Status sync_wal(const std::string& path);

  Status transaction(const std::function<Status()>& work) override;
  Result<int64_t> last_job_number() override;
  Status set_last_job_number(int64_t number) override;
  Result<Bytes> room() override;
  [[nodiscard]] Reader reader() const override;
  [[nodiscard]] const std::string& name() const override { return path_; }

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  static Result<std::unique_ptr<Sqlite>> connect(const std::string& path, int flags);
  Status execute(const char* sql, const std::vector<SqlValue>& parameters,
                 const RowReader& each_row) override;
  Status run_script(const std::string& sql);
  Status migrate(std::span<const char* const> migrations);
  Result<sqlite3_stmt*> prepared(const char* sql);
  [[nodiscard]] Failure last_error() const;

  std::string path_;
  std::function<void(bool)> on_commit_;
  std::unique_ptr<sqlite3, Closer> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
};

}  // namespace bridle
