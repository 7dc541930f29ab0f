#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "common/store/database.h"

struct pg_conn;
struct pg_result;

namespace bridle::controller {

// A transaction's writes are sent without waiting for each, so a round costs few round trips. After any
// failure the connection is of no more use.
class Postgres final : public Database {
 public:
  // `settings` is a libpq connection string. `application` is what the server's other clients see of this
  // one.
  static Result<std::unique_ptr<Postgres>> connect(const std::string& settings,
                                                   const std::string& application);

  // Several statements, with no parameters.
  Status run_script(const std::string& script);
  // From now on a thread speaks whenever the connection has been idle for that long. So the server finds it
  // silent only if the process is stopped or cut off, and not because it is busy.
  void keep_alive(Duration interval);

  Status transaction(const std::function<Status()>& work) override;
  Result<int64_t> last_job_number() override;
  Status set_last_job_number(int64_t number) override;
  Result<Bytes> room() override { return Bytes::max(); }
  [[nodiscard]] Reader reader() const override;
  [[nodiscard]] const std::string& name() const override { return name_; }

 private:
  struct Closer {
    void operator()(pg_conn* connection) const;
    void operator()(pg_result* rows) const;
  };
  using Rows = std::unique_ptr<pg_result, Closer>;

  Status execute(const char* sql, const std::vector<SqlValue>& parameters,
                 const RowReader& each_row) override;
  // The caller of these four has the mutex.
  const std::string& prepare(const char* sql);
  void send(const char* sql, const std::vector<SqlValue>& parameters);
  Status await_results(const std::function<void(Rows)>& take = nullptr);
  void note_failure(const pg_result* result = nullptr);

  std::string settings_;
  std::string name_;
  bool streams_rows_ = false;  // and so never holds a whole result
  bool is_in_transaction_ = false;

  std::mutex mutex_;
  std::unique_ptr<pg_conn, Closer> connection_;
  std::map<const char*, std::string> statements_;
  int unanswered_ = 0;
  Instant last_answer_;
  Status status_;
  std::jthread keeper_;  // last, so that it stops first
};

}  // namespace bridle::controller
