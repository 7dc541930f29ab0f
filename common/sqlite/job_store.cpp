#include "common/sqlite/job_store.h"

#include "common/proto/messages.h"
#include "common/sqlite/schema.h"
#include "common/util/files.h"

namespace bridle {
namespace {

constexpr int64_t kEventsFromEachEnd = 500;
constexpr int64_t kMostEventsOfAJob = 2000;

SqlValue sql(Time time) { return time.time_since_epoch().count(); }
SqlValue sql(Duration duration) { return duration.count(); }
SqlValue sql(Bytes size) { return size.count; }
SqlValue sql(double number) { return number; }
SqlValue sql(const std::string& text) { return std::string_view(text); }
SqlValue sql(bool flag) { return int64_t{flag ? 1 : 0}; }
template <typename T>
SqlValue sql(const std::optional<T>& value) {
  return value ? sql(*value) : SqlValue();
}

template <typename T>
SqlValue requested(const std::optional<T>& limit) {
  return limit == T::max() ? SqlValue() : sql(limit);
}

std::string_view program_of(const JobRecord& record) {
  if (record.command.empty()) {
    return "";
  }
  const std::string_view path = record.command.front();
  return path.substr(path.rfind('/') + 1);
}

bool ended_by_bridle(const JobRecord& record) {
  return record.reason && record.reason != EndReason::kExited && record.reason != EndReason::kSignaled &&
         record.reason != EndReason::kLaunchFailed && record.reason != EndReason::kNodeFailure;
}

template <typename T>
Database::RowReader decoding_into(std::vector<T>& items, Result<T> (*decode)(std::string_view)) {
  return [&items, decode](const Row& row) -> Status {
    items.push_back(TRY(decode(row.bytes(0))));
    return {};
  };
}

Result<std::string> as_string(std::string_view bytes) { return std::string(bytes); }

}  // namespace

Result<JobStore> JobStore::open(const std::string& path) { return open(path, "", node_tables()); }

Result<JobStore> JobStore::open(const std::string& path, std::string_view id_prefix, const char* own_tables) {
  return JobStore(TRY(Database::open(path, migrations_with(own_tables))), id_prefix);
}

// With a limit on its size, the log is emptied at a clean exit. It could else spoil an older copy that is put
// in the store's place.
Status JobStore::make_durable() {
  TRY(database_.run("PRAGMA journal_size_limit = 67108864"));
  return database_.run("PRAGMA synchronous = FULL");
}

Result<int64_t> JobStore::highest_number() {
  return TRY(database_.integer("SELECT seq FROM sqlite_sequence WHERE name = 'jobs'")).value_or(0);
}

Status JobStore::give_no_number_up_to(int64_t number) {
  return database_.transaction([&]() -> Status {
    const int64_t highest = TRY(highest_number());
    TRY(database_.run("DELETE FROM sqlite_sequence WHERE name = 'jobs'"));
    return database_.run("INSERT INTO sqlite_sequence VALUES ('jobs', ?)", {std::max(highest, number)});
  });
}

Status JobStore::add(JobRecord& record, std::string_view token, const std::optional<std::string>& launch,
                     const std::function<std::string()>& name_job, std::optional<int64_t> wanted_key) {
  return database_.transaction([&]() -> Status {
    const auto number = TRY(database_.integer(
        "INSERT INTO jobs (id, uid, token, user, program, nested, is_array) VALUES (?, ?, "
        "nullif(?, ''), ?, ?, ?, ?) RETURNING id",
        {wanted_key ? SqlValue(*wanted_key) : SqlValue(), int64_t{record.uid}, token, record.user,
         program_of(record), sql(record.parent.has_value()), sql(record.array.has_value())}));
    record.id = id_of(number.value_or(0));
    TRY(launch ? put_launch(record.id, *launch) : Status());
    return write(record, name_job());
  });
}

Status JobStore::put_launch(const JobId& id, std::string_view launch) {
  return database_.run("REPLACE INTO launches VALUES (?, ?)", {key_of(id), Blob{launch}});
}

Status JobStore::save(const JobRecord& record, std::string_view runtime) {
  return database_.transaction([&] { return write(record, runtime); });
}

Status JobStore::revive(const JobRecord& record, std::string_view runtime, std::string_view token,
                        std::string_view launch) {
  return database_.transaction([&]() -> Status {
    TRY(database_.run("UPDATE jobs SET token = nullif(?, '') WHERE id = ?", {token, key_of(record.id)}));
    TRY(index_of(record.id) ? Status() : put_launch(record.id, launch));
    TRY(database_.run("DELETE FROM reruns WHERE job = ?", {key_of(record.id)}));
    return write(record, runtime);
  });
}

Status JobStore::amend(const JobRecord& record, std::string_view runtime) {
  return database_.transaction(
      [&] { return write(record, runtime).and_then([&] { return delete_live(key_of(record.id)); }); });
}

Status JobStore::keep_for_rerun(const JobRecord& record, std::string_view runtime,
                                const std::optional<JobId>& blocker) {
  return database_.run(
      "REPLACE INTO reruns SELECT ?1, ?2, ?3, ?4, ?5 FROM launches WHERE job = ?6",
      {key_of(record.id), int64_t{record.uid}, sql(record.ended_at.value_or(time_now())),
       blocker ? SqlValue(key_of(*blocker)) : SqlValue(), Blob{runtime}, launching_row(key_of(record.id))});
}

Status JobStore::write(const JobRecord& record, std::string_view runtime) {
  const int64_t key = key_of(record.id);
  for (const auto& event : record.events) {
    TRY(add_event({record.id, record.uid, record.user, event}));
  }
  // A job can be given events without end, as by signals. Those in the middle go, which `events` leaves out
  // anyway.
  if (!record.events.empty()) {
    TRY(database_.run(
        "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE job = ?1 ORDER BY id LIMIT ?2 OFFSET ?2)"
        " AND EXISTS (SELECT 1 FROM events WHERE job = ?1 LIMIT 1 OFFSET ?3)",
        {key, kEventsFromEachEnd, kMostEventsOfAJob}));
  }
  JobRecord bare = record;
  bare.events.clear();
  const SampledUsage& sampled = record.usage.sampled;
  TRY(database_.run(
      "UPDATE jobs SET ended_by_bridle = ?, ended_at_usec = ?, cpu_usec = ?, wall_usec = ?, "
      "peak_memory_bytes = ?,"
      " memory_byte_seconds = ?, read_bytes = ?, write_bytes = ?, part = ?, bank = ?, millislots = ?,"
      " requested_wall_usec = ?, requested_memory_bytes = ?, record = ? WHERE id = ?",
      {sql(ended_by_bridle(record)), sql(record.ended_at), sql(record.usage.cpu), sql(record.usage.wall),
       sql(sampled.peak_memory), sql(sampled.memory_byte_seconds), sql(sampled.counters.read),
       sql(sampled.counters.written), sql(record.part_of.has_value()),
       record.queueing ? sql(record.queueing->bank) : SqlValue(),
       slots_of(record.limits).milli * record.node_count.value_or(1), requested(record.limits.wall_time),
       requested(record.limits.memory), Blob{encode(bare)}, key}));
  if (record.image) {
    TRY(database_.run("REPLACE INTO images VALUES (?, ?, ?)",
                      {key, sql(record.state == JobState::kCheckpointed), Blob{runtime}}));
  } else if (record.sharing.saving.by) {
    TRY(database_.run("DELETE FROM images WHERE job = ?", {key}));
  }
  return database_.run("REPLACE INTO live VALUES (?, ?)", {key, Blob{runtime}});
}

Status JobStore::add_event(const LoggedEvent& logged) {
  const auto& [job, uid, user, event] = logged;
  const bool routine = event.action == EventKind::kStart || event.action == EventKind::kFinish ||
                       event.action == EventKind::kParty || event.action == EventKind::kQueue;
  return database_.run(
      "INSERT INTO events (job, uid, user, time_usec, rule, notable, event) VALUES (?, ?, ?, ?, ?, ?, ?)",
      {job ? SqlValue(key_of(*job)) : SqlValue(), uid ? SqlValue(int64_t{*uid}) : SqlValue(),
       user ? SqlValue(*user) : SqlValue(), sql(event.time), word_for(event.rule), sql(!routine),
       Blob{encode(event)}});
}

Status JobStore::delete_unused_launch(int64_t number) {
  const auto [first_task, last_task] = task_rows(launching_row(number));
  return database_.run(
      "DELETE FROM launches WHERE job = ?1 AND NOT EXISTS (SELECT 1 FROM live WHERE job = ?1"
      " UNION ALL SELECT 1 FROM reruns WHERE job = ?1 UNION ALL SELECT 1 FROM images WHERE job = ?1"
      " UNION ALL SELECT 1 FROM live WHERE job BETWEEN ?2 AND ?3)",
      {launching_row(number), first_task, last_task});
}

Status JobStore::delete_live(int64_t number) {
  TRY(database_.run("DELETE FROM live WHERE job = ?", {number}));
  return delete_unused_launch(number);
}

Status JobStore::delete_rerun(int64_t number) {
  TRY(database_.run("DELETE FROM reruns WHERE job = ?", {number}));
  return delete_unused_launch(number);
}

Status JobStore::delete_job(int64_t number) {
  TRY(delete_rerun(number));
  TRY(database_.run("DELETE FROM events WHERE job = ?", {number}));
  return database_.run("DELETE FROM jobs WHERE id = ?", {number});
}

Status JobStore::retire(const JobId& id) {
  return database_.transaction([&] { return delete_live(key_of(id)); });
}

Status JobStore::erase(const JobId& id) {
  return database_.transaction(
      [&] { return delete_live(key_of(id)).and_then([&] { return delete_job(key_of(id)); }); });
}

Status JobStore::forget_token(const JobId& id) {
  return database_.run("UPDATE jobs SET token = NULL WHERE id = ?", {key_of(id)});
}

Result<std::vector<JobStore::LiveJob>> JobStore::live_jobs() {
  return jobs_with_runtime("SELECT record, life FROM live CROSS JOIN jobs ON id = job ORDER BY job");
}

Result<std::vector<JobStore::LiveJob>> JobStore::jobs_with_images() {
  return jobs_with_runtime("SELECT record, life FROM images CROSS JOIN jobs ON id = job ORDER BY job");
}

Result<std::optional<JobStore::LiveJob>> JobStore::job_to_run_again(const JobId& id) {
  auto found =
      TRY(jobs_with_runtime("SELECT record, life FROM jobs CROSS JOIN (SELECT life FROM images WHERE job = ?1"
                            " UNION ALL SELECT life FROM reruns WHERE job = ?1 LIMIT 1) WHERE id = ?1",
                            {key_of(id)}));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Result<std::vector<int64_t>> JobStore::numbers(const char* query, const std::vector<SqlValue>& parameters) {
  std::vector<int64_t> found;
  TRY(database_.run(query, parameters, [&](const Row& row) {
    found.push_back(row.integer(0).value_or(0));
    return Status();
  }));
  return found;
}

Result<std::vector<JobId>> JobStore::ids(const char* query, const std::vector<SqlValue>& parameters) {
  std::vector<JobId> found;
  for (const int64_t number : TRY(numbers(query, parameters))) {
    found.push_back(id_of(number));
  }
  return found;
}

Result<std::vector<JobId>> JobStore::jobs_blocked_by(const JobId& id) {
  return ids("SELECT job FROM reruns WHERE blocker = ?", {key_of(id)});
}

Result<std::vector<JobId>> JobStore::tasks_that_block(const JobId& array) {
  const auto [first, last] = task_rows(key_of(array));
  return ids("SELECT DISTINCT blocker FROM reruns WHERE blocker BETWEEN ? AND ?", {first, last});
}

Result<std::vector<JobId>> JobStore::checkpointed_after(int64_t number) {
  return ids("SELECT job FROM images WHERE job > ? AND checkpointed", {number});
}

Result<std::vector<JobStore::LiveJob>> JobStore::jobs_with_runtime(const char* query,
                                                                   const std::vector<SqlValue>& parameters) {
  std::vector<LiveJob> jobs;
  TRY(database_.run(query, parameters, [&](const Row& row) -> Status {
    JobRecord record = TRY(decode<JobRecord>(row.bytes(0)));
    jobs.push_back({std::move(record), std::string(row.bytes(1))});
    return {};
  }));
  return jobs;
}

Result<std::optional<JobRecord>> JobStore::record(const JobId& id) {
  std::vector<JobRecord> found;
  TRY(database_.run("SELECT record FROM jobs WHERE id = ?", {key_of(id)},
                    decoding_into(found, decode<JobRecord>)));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Result<std::optional<JobRecord>> JobStore::record_with_events(const JobId& id) {
  auto found = TRY(record(id));
  if (found) {
    found->events = TRY(events(id));
  }
  return found;
}

Result<std::optional<JobId>> JobStore::job_with_token(uid_t uid, std::string_view token) {
  const auto number =
      TRY(database_.integer("SELECT id FROM jobs WHERE uid = ? AND token = ?", {int64_t{uid}, token}));
  return number ? std::optional(id_of(*number)) : std::nullopt;
}

Result<std::string> JobStore::token_of(const JobId& id) {
  std::vector<std::string> found;
  TRY(database_.run("SELECT token FROM jobs WHERE id = ?", {key_of(id)}, decoding_into(found, as_string)));
  return found.empty() ? "" : found.front();
}

Result<std::string> JobStore::launch(const JobId& id) {
  std::vector<std::string> found;
  TRY(database_.run("SELECT launch FROM launches WHERE job = ?", {launching_row(key_of(id))},
                    decoding_into(found, as_string)));
  if (found.empty()) {
    return fail("{} does not say how to start job {}", path(), id.text);
  }
  return std::move(found.front());
}

Result<std::vector<Event>> JobStore::events(const JobId& id) {
  std::vector<Event> events;
  TRY(database_.run(
      "SELECT event FROM events WHERE id IN ("
      " SELECT id FROM (SELECT id FROM events WHERE job = ?1 ORDER BY id LIMIT ?2) UNION ALL"
      " SELECT id FROM (SELECT id FROM events WHERE job = ?1 ORDER BY id DESC LIMIT ?2)) ORDER BY id",
      {key_of(id), kEventsFromEachEnd}, decoding_into(events, decode<Event>)));
  return events;
}

Status JobStore::put_node_value(std::string_view kind, std::string_view name, std::string_view value) {
  return database_.run("REPLACE INTO node VALUES (?, ?, ?)", {kind, name, Blob{value}});
}

Status JobStore::erase_node_value(std::string_view kind, std::string_view name) {
  return database_.run("DELETE FROM node WHERE kind = ? AND name = ?", {kind, name});
}

Result<std::vector<std::string>> JobStore::node_values(std::string_view kind) {
  std::vector<std::string> values;
  TRY(database_.run("SELECT value FROM node WHERE kind = ?", {kind}, decoding_into(values, as_string)));
  return values;
}

JobRecord JobStore::with_events(JobRecord record) {
  const auto stored = events(record.id).value_or(std::vector<Event>());
  record.events.insert(record.events.begin(), stored.begin(), stored.end());
  return record;
}

}  // namespace bridle
