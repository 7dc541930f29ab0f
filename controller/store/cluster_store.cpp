#include "controller/store/cluster_store.h"

#include <fmt/ranges.h>

namespace bridle::controller {
namespace {

// As for jobs, a blob is a message of the schema, and columns repeat from it what a query may want.
constexpr const char* kVersion3 = R"sql(
  CREATE TABLE attempts (
    job INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    nodes TEXT NOT NULL,  -- with commas between
    placed_at_usec INTEGER NOT NULL,
    ended_at_usec INTEGER,
    outcome TEXT,  -- a reason for an end, or 'checkpointed'
    PRIMARY KEY (job, attempt)
  ) WITHOUT ROWID;
  CREATE TRIGGER attempts_deleted AFTER DELETE ON jobs BEGIN DELETE FROM attempts WHERE job = old.id; END;
  CREATE TABLE banks (name TEXT PRIMARY KEY, parent TEXT NOT NULL, shares INTEGER NOT NULL, bank BLOB NOT NULL);
  CREATE TABLE accounts (bank TEXT, user TEXT, usage REAL NOT NULL, account BLOB NOT NULL, PRIMARY KEY (bank, user));
  CREATE TABLE reservations (
    name TEXT PRIMARY KEY, start_usec INTEGER NOT NULL, length_usec INTEGER NOT NULL, reservation BLOB NOT NULL);
  CREATE TABLE nodes (name TEXT PRIMARY KEY, node BLOB NOT NULL);
CREATE TABLE queues (name TEXT PRIMARY KEY, stopped INTEGER NOT NULL, closed INTEGER NOT NULL);
CREATE TABLE put_back (time_usec INTEGER NOT NULL)
)sql";

int64_t usec(Time time) { return time.time_since_epoch().count(); }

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
  ClusterStore store(TRY(JobStore::open(path, kClusterPrefix, kVersion3)));
  TRY(store.batch([&] { return store.leave_node_table(); }));
  return store;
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
  require(database().run("REPLACE INTO banks VALUES (?, ?, ?, ?)",
                         {bank.name, bank.parent, bank.shares, Blob{encode(bank)}}));
}

void ClusterStore::put(const Account& account) {
  require(database().run("REPLACE INTO accounts VALUES (?, ?, ?, ?)",
                         {account.bank, account.user, account.usage, Blob{encode(account)}}));
}

void ClusterStore::put(const Reservation& reservation) {
  require(database().run(
      "REPLACE INTO reservations VALUES (?, ?, ?, ?)",
      {reservation.name, usec(reservation.start), reservation.length.count(), Blob{encode(reservation)}}));
}

void ClusterStore::put(const KnownNode& node) {
  require(database().run("REPLACE INTO nodes VALUES (?, ?)", {node.name, Blob{encode(node)}}));
}

void ClusterStore::put(const std::string& queue, const QueueState& state) {
  require(database().run("REPLACE INTO queues VALUES (?, ?, ?)",
                         {queue, int64_t{state.stopped ? 1 : 0}, int64_t{state.closed ? 1 : 0}}));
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
      "REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?)",
      {row_key(job.record.id, kClusterPrefix).value_or(0), desired.id.attempt,
       fmt::format("{}", fmt::join(desired.nodes, ",")), usec(job.runtime.attempt_began),
       outcome != nullptr ? SqlValue(usec(outcome->ended_at.value_or(time_now()))) : SqlValue(),
       outcome != nullptr ? SqlValue(outcome->reason ? word_for(*outcome->reason) : word_for(outcome->state))
                          : SqlValue()}));
}

void ClusterStore::set_put_back_at(std::optional<Time> time) {
  require(database().run("DELETE FROM put_back"));
  require(time ? database().run("INSERT INTO put_back VALUES (?)", {usec(*time)}) : Status());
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
