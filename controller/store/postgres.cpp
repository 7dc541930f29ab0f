#include "controller/store/postgres.h"

#include <libpq-fe.h>

#include <array>
#include <charconv>
#include <condition_variable>
#include <deque>

#include "common/util/files.h"
#include "common/util/handles.h"
#include "common/util/text.h"

namespace bridle::controller {
namespace {

// From the server's pg_type.
enum : Oid { kBoolean = 16, kBytea = 17, kInt8 = 20, kInt2 = 21, kInt4 = 23, kFloat8 = 701, kNumeric = 1700 };

// As the server writes a bytea. It takes only UTF-8 with no NUL for text, so any other is stored that way
// too.
constexpr std::string_view kHexPrefix = "\\x";

struct ParameterText {
  std::string operator()(std::monostate /*null*/) const { return ""; }
  std::string operator()(int64_t number) const { return std::to_string(number); }
  std::string operator()(double number) const { return fmt::format("{}", number); }
  std::string operator()(Blob blob) const { return std::string(blob.bytes); }
  std::string operator()(std::string_view text) const {
    return printable(text) == text && !text.starts_with(kHexPrefix)
               ? std::string(text)
               : fmt::format("{}{:02x}", kHexPrefix,
                             fmt::join(std::vector<unsigned char>(text.begin(), text.end()), ""));
  }
};

std::string with_dollars(std::string_view sql) {
  std::string text;
  int count = 0;
  for (size_t index = 0; index < sql.size(); ++index) {
    const bool is_numbered = index + 1 < sql.size() && std::isdigit(sql[index + 1]) != 0;
    text += sql[index] != '?' ? std::string(1, sql[index]) : is_numbered ? "$" : fmt::format("${}", ++count);
  }
  return text;
}

SqlValue value_at(const PGresult* rows, int row, int column, std::deque<std::string>& decoded) {
  if (PQgetisnull(rows, row, column) != 0) {
    return {};
  }
  std::string_view text(PQgetvalue(rows, row, column), static_cast<size_t>(PQgetlength(rows, row, column)));
  const Oid type = PQftype(rows, column);
  if (type == kBoolean) {
    return sql(text == "t");
  }
  if (type == kInt8 || type == kInt4 || type == kInt2) {
    return sql(to_number<int64_t>(text));
  }
  if (double number = 0; type == kFloat8 || type == kNumeric) {
    std::from_chars(text.begin(), text.end(), number);
    return number;
  }
  if (size_t size = 0; text.starts_with(kHexPrefix)) {
    const Handle<unsigned char, PQfreemem> bytes(
        PQunescapeBytea(reinterpret_cast<const unsigned char*>(PQgetvalue(rows, row, column)), &size));
    text = decoded.emplace_back(bytes.get(), bytes.get() + size);
  }
  return type == kBytea ? SqlValue(Blob{text}) : SqlValue(text);
}

Status read_rows(const PGresult* rows, const Database::RowReader& each_row) {
  Row values;
  std::deque<std::string> decoded;
  for (int row = 0; each_row && row < PQntuples(rows); ++row) {
    values.values.clear();
    decoded.clear();
    for (int column = 0; column < PQnfields(rows); ++column) {
      values.values.push_back(value_at(rows, row, column, decoded));
    }
    TRY(each_row(values));
  }
  return {};
}

std::string one_line(std::string_view message) {
  return printable(fmt::format("{}", fmt::join(split(message, " \t\n"), " ")));
}

}  // namespace

void Postgres::Closer::operator()(pg_conn* connection) const { PQfinish(connection); }
void Postgres::Closer::operator()(pg_result* rows) const { PQclear(rows); }

Result<std::unique_ptr<Postgres>> Postgres::connect(const std::string& settings,
                                                    const std::string& application) {
  // The site's string may change what comes before it. With these, a server that is cut off is given up in 5
  // s.
  const std::array keys{"connect_timeout",     "tcp_user_timeout",     "keepalives_idle",
                        "keepalives_interval", "target_session_attrs", "dbname",
                        "application_name",    "client_encoding",      static_cast<const char*>(nullptr)};
  const std::array<const char*, keys.size()> values{
      "3", "5000", "2", "1", "read-write", settings.c_str(), application.c_str(), "UTF8"};
  auto database = std::make_unique<Postgres>();
  database->connection_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
  PGconn* connection = database->connection_.get();
  if (PQstatus(connection) != CONNECTION_OK) {
    return Failure(Error{"cannot reach PostgreSQL: " + one_line(PQerrorMessage(connection)), EIO});
  }
  database->settings_ = settings;
  database->name_ = fmt::format("the database {} on {}", PQdb(connection), PQhost(connection));
  if (const std::string_view encoding = PQparameterStatus(connection, "server_encoding");
      encoding != "UTF8" && encoding != "SQL_ASCII") {
    return fail("{} has the encoding {}; make it with `createdb --encoding UTF8`", database->name_, encoding);
  }
  PQsetNoticeProcessor(
      connection, [](void* /*data*/, const char* /*notice*/) {}, nullptr);
  PQenterPipelineMode(connection);
  TRY(database->run_script("SET bytea_output = hex; SET statement_timeout = 0; SET jit = off"));
  return database;
}

Reader Postgres::reader() const {
  return [settings = settings_]() -> Result<std::unique_ptr<Database>> {
    auto database = TRY(connect(settings, "bridle query"));
    database->streams_rows_ = true;
    TRY(database->run_script(
        "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"));
    return database;
  };
}

void Postgres::keep_alive(Duration interval) {
  keeper_ = std::jthread([this, interval](const std::stop_token& stop) {
    std::condition_variable_any never;
    for (std::unique_lock lock(mutex_); status_ && !stop.stop_requested();
         never.wait_for(lock, stop, interval, [] { return false; })) {
      if (instant_now() - last_answer_ >= interval) {
        send("SELECT 1", {});
        std::ignore = await_results();
      }
    }
  });
}

void Postgres::note_failure(const pg_result* result) {
  if (status_) {
    const char* field = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char* cause = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    status_ =
        Failure(Error{fmt::format("cannot use {}: {}", name_,
                                  one_line(cause != nullptr ? cause : PQerrorMessage(connection_.get()))),
                      field != nullptr && std::string_view(field) == "53100" ? ENOSPC : EIO});
  }
}

const std::string& Postgres::prepare(const char* sql) {
  const auto [statement, is_new] = statements_.try_emplace(sql, std::to_string(statements_.size()));
  if (is_new && PQsendPrepare(connection_.get(), statement->second.c_str(), with_dollars(sql).c_str(), 0,
                              nullptr) == 0) {
    note_failure();
  }
  return statement->second;
}

void Postgres::send(const char* sql, const std::vector<SqlValue>& parameters) {
  std::vector<std::string> texts;
  texts.reserve(parameters.size());
  std::vector<const char*> values;
  std::vector<int> lengths;
  std::vector<int> are_binary;
  for (const SqlValue& value : parameters) {
    const std::string& text = texts.emplace_back(std::visit(ParameterText(), value));
    values.push_back(std::holds_alternative<std::monostate>(value) ? nullptr : text.c_str());
    lengths.push_back(static_cast<int>(text.size()));
    are_binary.push_back(std::holds_alternative<Blob>(value) ? 1 : 0);
  }
  ++unanswered_;
  if (PQsendQueryPrepared(connection_.get(), prepare(sql).c_str(), static_cast<int>(values.size()),
                          values.data(), lengths.data(), are_binary.data(), 0) == 0) {
    note_failure();
  }
}

Status Postgres::await_results(const std::function<void(Rows)>& take) {
  if (PQpipelineSync(connection_.get()) == 0) {
    note_failure();
  }
  while (status_) {
    // Null comes between the results of two statements.
    Rows result(PQgetResult(connection_.get()));
    const ExecStatusType kind = result ? PQresultStatus(result.get()) : PGRES_COMMAND_OK;
    if (kind == PGRES_PIPELINE_SYNC) {
      break;
    }
    if (kind == PGRES_FATAL_ERROR || PQstatus(connection_.get()) != CONNECTION_OK) {
      note_failure(result.get());
    } else if (take && (kind == PGRES_TUPLES_OK || kind == PGRES_SINGLE_TUPLE)) {
      take(std::move(result));
    }
  }
  unanswered_ = 0;
  last_answer_ = instant_now();
  return status_;
}

Status Postgres::execute(const char* sql, const std::vector<SqlValue>& parameters,
                         const RowReader& each_row) {
  constexpr int kMostUnanswered = 1000;
  std::unique_lock lock(mutex_);
  TRY(status_);
  if (streams_rows_) {
    prepare(sql);
    TRY(await_results());
    send(sql, parameters);
    PQsetSingleRowMode(connection_.get());
    Status read;
    TRY(await_results([&](Rows rows) { read = read ? read_rows(rows.get(), each_row) : read; }));
    return read;
  }
  send(sql, parameters);
  if (!each_row && is_in_transaction_ && unanswered_ < kMostUnanswered) {
    return status_;
  }
  Rows last;
  TRY(await_results([&](Rows rows) { last = std::move(rows); }));
  lock.unlock();
  return read_rows(last.get(), each_row);
}

Status Postgres::run_script(const std::string& script) {
  const std::scoped_lock lock(mutex_);
  TRY(await_results());
  PQexitPipelineMode(connection_.get());
  if (const Rows result(PQexec(connection_.get(), script.c_str()));
      PQresultStatus(result.get()) == PGRES_FATAL_ERROR) {
    note_failure(result.get());
  }
  PQenterPipelineMode(connection_.get());
  return status_;
}

Status Postgres::transaction(const std::function<Status()>& work) {
  if (std::exchange(is_in_transaction_, true)) {
    return work();
  }
  const Status done = run("BEGIN").and_then(work);
  is_in_transaction_ = false;
  const Status ended = run(done ? "COMMIT" : "ROLLBACK");
  return done ? ended : done;
}

Result<int64_t> Postgres::last_job_number() {
  return TRY(integer("SELECT number FROM last_job")).value_or(0);
}

Status Postgres::set_last_job_number(int64_t number) {
  return run("UPDATE last_job SET number = ?", {number});
}

}  // namespace bridle::controller
