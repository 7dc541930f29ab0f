// A connection to a SQL database. A node's is SQLite, and the controller's may also be PostgreSQL, so the
// stores keep to the SQL that both have. Parameters are written ? or ?N.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/util/result.h"
#include "common/util/units.h"

namespace bridle {

struct Blob {
  std::string_view bytes;
};
// A boolean is 0 or 1.
using SqlValue = std::variant<std::monostate, int64_t, double, std::string_view, Blob>;

inline SqlValue sql(int64_t number) { return number; }
inline SqlValue sql(int number) { return int64_t{number}; }
inline SqlValue sql(unsigned number) { return int64_t{number}; }
inline SqlValue sql(double number) { return number; }
inline SqlValue sql(bool flag) { return int64_t{flag ? 1 : 0}; }
inline SqlValue sql(Time time) { return time.time_since_epoch().count(); }
inline SqlValue sql(Duration duration) { return duration.count(); }
inline SqlValue sql(Bytes size) { return size.count; }
inline SqlValue sql(const std::string& text) { return std::string_view(text); }
template <typename T>
SqlValue sql(const std::optional<T>& value) {
  return value ? sql(*value) : SqlValue();
}

// Its texts and blobs are valid until the next row.
struct Row {
  std::vector<SqlValue> values;

  [[nodiscard]] std::optional<int64_t> integer(size_t column) const;
  [[nodiscard]] std::optional<double> real(size_t column) const;
  [[nodiscard]] std::string_view bytes(size_t column) const;
};

class Database;
// Opens another connection, which only reads. Any thread may call it, so slow queries can run on a worker.
using Reader = std::function<Result<std::unique_ptr<Database>>()>;

// For one thread at a time. An error's code is ENOSPC for a full disk, or else EIO.
class Database {
 public:
  using RowReader = std::function<Status(const Row&)>;

  Database() = default;
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  virtual ~Database() = default;

  // `sql` is prepared once, and must outlive the connection. Values reach it only as parameters. Within a
  // transaction, the failure of a statement whose rows are not read may show only at the commit.
  Status run(const char* sql, const std::vector<SqlValue>& parameters = {},
             const RowReader& each_row = nullptr) {
    return execute(sql, parameters, each_row);
  }
  // The first column of the first row, if there is one.
  Result<std::optional<int64_t>> integer(const char* sql, const std::vector<SqlValue>& parameters = {});
  // Inside another, it is undone only with that one.
  virtual Status transaction(const std::function<Status()>& work) = 0;

  // The highest number that a job has ever had. A row that is added without one gets the next.
  virtual Result<int64_t> last_job_number() = 0;
  virtual Status set_last_job_number(int64_t number) = 0;

  // How much more it can hold, as far as that is known.
  virtual Result<Bytes> room() = 0;
  [[nodiscard]] virtual Reader reader() const = 0;
  // For messages.
  [[nodiscard]] virtual const std::string& name() const = 0;

 private:
  virtual Status execute(const char* sql, const std::vector<SqlValue>& parameters,
                         const RowReader& each_row) = 0;
};

}  // namespace bridle
