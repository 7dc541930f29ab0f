#include "controller/store/cluster_store.h"

#include <fmt/ranges.h>

#include "controller/store/schema.h"

namespace bridle::controller {
namespace {

template <typename T>
Result<std::vector<T>> decode_all(Database& database, const char* query,
                                  const std::vector<SqlValue>& parameters = {}) {
  std::vector<T> values;
  TRY(database.run(query, parameters, [&](const Row& row) {
    return decode<T>(row.bytes(0)).map([&](T&& value) { values.push_back(std::move(value)); });
  }));
  return values;
}

}  // namespace

Result<ClusterStore> ClusterStore::open(const std::string& path) {
  auto file = TRY(open_sqlite_store(path));
  TRY(file->make_durable());
  ClusterStore store(std::move(file));
  TRY(store.batch([&] { return store.leave_node_table(); }));
  TRY(store.fill_new_columns());
  return store;
}

Result<ClusterStore> ClusterStore::open(std::unique_ptr<Postgres> database) {
  TRY(migrate(*database));
  return ClusterStore(std::move(database));
}

template <typename T>
Status ClusterStore::take_over(std::string_view kind) {
  for (const T& value : TRY(decode_all<T>(database(), "SELECT value FROM node WHERE kind = ?", {kind}))) {
    put(value);
  }
  return status_;
}

// The rest of the migration to format 3, which SQL cannot do: format 1 had all these in one table of blobs.
Status ClusterStore::leave_node_table() {
  if (!TRY(database().integer("SELECT 1 FROM sqlite_schema WHERE name = 'node'"))) {
    return {};
  }
  TRY(take_over<Bank>("bank"));
  TRY(take_over<Account>("account"));
  TRY(take_over<Reservation>("reservation"));
  TRY(take_over<KnownNode>("member"));
  return database().run("DROP TABLE node");
}

void ClusterStore::put(const Bank& bank) {
  require(
      database().run("INSERT INTO banks VALUES (?1, ?2, ?3, ?4) ON CONFLICT (name) DO UPDATE SET parent = "
                     "?2, shares = ?3, bank = ?4",
                     {bank.name, bank.parent, bank.shares, Blob{encode(bank)}}));
}

void ClusterStore::put(const Account& account) {
  require(
      database().run("INSERT INTO accounts VALUES (?1, ?2, ?3, ?4) ON CONFLICT (bank, \"user\") DO UPDATE "
                     "SET usage = ?3, account = ?4",
                     {account.bank, account.user, account.usage, Blob{encode(account)}}));
}

void ClusterStore::put(const Reservation& reservation) {
  require(database().run(
      "INSERT INTO reservations VALUES (?1, ?2, ?3, ?4)"
      " ON CONFLICT (name) DO UPDATE SET start_usec = ?2, length_usec = ?3, reservation = ?4",
      {reservation.name, sql(reservation.start), reservation.length.count(), Blob{encode(reservation)}}));
}

void ClusterStore::put(const KnownNode& node) {
  require(database().run("INSERT INTO nodes VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET node = ?2",
                         {node.name, Blob{encode(node)}}));
}

void ClusterStore::put(const std::string& queue, const QueueState& state) {
  require(database().run(
      "INSERT INTO queues VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET stopped = ?2, closed = ?3",
      {queue, sql(state.stopped), sql(state.closed)}));
}

void ClusterStore::erase_bank(const std::string& name) {
  require(database().run("DELETE FROM accounts WHERE bank = ?", {name}));
  require(database().run("DELETE FROM banks WHERE name = ?", {name}));
}

void ClusterStore::erase_reservation(const std::string& name) {
  require(database().run("DELETE FROM reservations WHERE name = ?", {name}));
}

void ClusterStore::put_attempt(const ClusterJob& job, const JobRecord* outcome) {
  const DesiredState& desired = job.runtime.desired;
  require(database().run(
      "INSERT INTO attempts VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (job, attempt)"
      " DO UPDATE SET nodes = ?3, placed_at_usec = ?4, ended_at_usec = ?5, outcome = ?6",
      {row_key(job.record.id, kClusterPrefix).value_or(0), desired.id.attempt,
       fmt::format("{}", fmt::join(desired.nodes, ",")), sql(job.runtime.attempt_began),
       outcome != nullptr ? sql(outcome->ended_at.value_or(time_now())) : SqlValue(),
       outcome != nullptr ? SqlValue(outcome->reason ? word_for(*outcome->reason) : word_for(outcome->state))
                          : SqlValue()}));
}

void ClusterStore::set_put_back_at(std::optional<Time> time) {
  require(database().run("DELETE FROM put_back"));
  require(time ? database().run("INSERT INTO put_back VALUES (?)", {sql(*time)}) : Status());
}

void ClusterStore::put_reply(const std::string& request, const Reply& reply) {
  constexpr Duration kKept = std::chrono::minutes(10);
  require(database().run("DELETE FROM replies WHERE time_usec < ? OR request = ?",
                         {sql(time_now() - kKept), request}));
  require(database().run("INSERT INTO replies VALUES (?, ?, ?)",
                         {request, sql(time_now()), Blob{encode(reply)}}));
}

Result<std::optional<Reply>> ClusterStore::reply_to(const std::string& request) {
  auto found = TRY(decode_all<Reply>(database(), "SELECT reply FROM replies WHERE request = ?", {request}));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Result<Accounts> ClusterStore::accounts() {
  Accounts accounts{.reservations = TRY(decode_all<Reservation>(
                        database(), "SELECT reservation FROM reservations ORDER BY name"))};
  for (const Bank& bank : TRY(decode_all<Bank>(database(), "SELECT bank FROM banks"))) {
    accounts.banks[bank.name] = bank;
  }
  for (const Account& account : TRY(decode_all<Account>(database(), "SELECT account FROM accounts"))) {
    accounts.balances[{account.bank, account.user}] = account;
  }
  return accounts;
}

Result<std::vector<KnownNode>> ClusterStore::nodes() {
  return decode_all<KnownNode>(database(), "SELECT node FROM nodes");
}

Result<std::map<std::string, QueueState>> ClusterStore::queue_states() {
  std::map<std::string, QueueState> states;
  TRY(database().run("SELECT name, stopped, closed FROM queues", {}, [&](const Row& row) {
    states[std::string(row.bytes(0))] = {row.integer(1) == 1, row.integer(2) == 1};
    return Status();
  }));
  return states;
}

Result<std::optional<Time>> ClusterStore::put_back_at() {
  const auto time = TRY(database().integer("SELECT time_usec FROM put_back"));
  return time ? std::optional(Time(Duration(*time))) : std::nullopt;
}

}  // namespace bridle::controller
