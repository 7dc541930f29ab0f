#include "common/store/job_store.h"

#include "common/proto/messages.h"
#include "common/util/files.h"

namespace bridle {
namespace {

constexpr int64_t kEventsFromEachEnd = 500;
constexpr int64_t kMostEventsOfAJob = 2000;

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

}  // namespace

Result<std::vector<Event>> read_events(Database& database, int64_t key) {
  std::vector<Event> events;
  TRY(database.run(
      "SELECT event FROM events WHERE id IN ("
      " SELECT id FROM (SELECT id FROM events WHERE job = ?1 ORDER BY id LIMIT ?2) AS earliest UNION ALL"
      " SELECT id FROM (SELECT id FROM events WHERE job = ?1 ORDER BY id DESC LIMIT ?2) AS latest)"
      " ORDER BY id",
      {key, kEventsFromEachEnd}, decoding_into(events, decode<Event>)));
  return events;
}

// In steps, so that a daemon that is stopped meanwhile does not begin again.
Status JobStore::fill_new_columns() {
  while (true) {
    std::vector<JobRecord> records;
    TRY(database_->run("SELECT record FROM jobs WHERE state IS NULL AND record IS NOT NULL LIMIT 2000", {},
                       decoding_into(records, decode<JobRecord>)));
    if (records.empty()) {
      return {};
    }
    TRY(batch([&]() -> Status {
      for (const JobRecord& record : records) {
        TRY(write_row(record));
      }
      return {};
    }));
  }
}

Status JobStore::give_no_number_up_to(int64_t number) {
  return database_->set_last_job_number(std::max(TRY(highest_number()), number));
}

Status JobStore::add(JobRecord& record, std::string_view token, const std::optional<std::string>& launch,
                     const std::function<std::string()>& name_job, std::optional<int64_t> wanted_key) {
  return database_->transaction([&]() -> Status {
    const auto number = TRY(database_->integer(
        "INSERT INTO jobs (id, uid, token, \"user\", program, nested, is_array, state) VALUES (?, ?, "
        "nullif(?, ''), ?, ?, ?, ?, '') RETURNING id",
        {sql(wanted_key), int64_t{record.uid}, token, record.user, program_of(record),
         sql(record.parent.has_value()), sql(record.array.has_value())}));
    record.id = id_of(number.value_or(0));
    TRY(launch ? put_launch(record.id, *launch) : Status());
    return write(record, name_job());
  });
}

Status JobStore::put_launch(const JobId& id, std::string_view launch) {
  TRY(database_->run("DELETE FROM launches WHERE job = ?", {key_of(id)}));
  return database_->run("INSERT INTO launches VALUES (?, ?)", {key_of(id), Blob{launch}});
}

Status JobStore::save(const JobRecord& record, std::string_view runtime) {
  return database_->transaction([&] { return write(record, runtime); });
}

Status JobStore::revive(const JobRecord& record, std::string_view runtime, std::string_view token,
                        std::string_view launch) {
  return database_->transaction([&]() -> Status {
    TRY(database_->run("UPDATE jobs SET token = nullif(?, '') WHERE id = ?", {token, key_of(record.id)}));
    TRY(index_of(record.id) ? Status() : put_launch(record.id, launch));
    TRY(database_->run("DELETE FROM reruns WHERE job = ?", {key_of(record.id)}));
    return write(record, runtime);
  });
}

Status JobStore::amend(const JobRecord& record, std::string_view runtime) {
  return database_->transaction(
      [&] { return write(record, runtime).and_then([&] { return delete_live(key_of(record.id)); }); });
}

Status JobStore::keep_for_rerun(const JobRecord& record, std::string_view runtime,
                                const std::optional<JobId>& blocker) {
  TRY(database_->run("DELETE FROM reruns WHERE job = ?", {key_of(record.id)}));
  return database_->run(
      "INSERT INTO reruns SELECT ?1, ?2, ?3, ?4, ?5 FROM launches WHERE job = ?6",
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
    TRY(database_->run(
        "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE job = ?1 ORDER BY id LIMIT ?2 OFFSET ?2)"
        " AND EXISTS (SELECT 1 FROM events WHERE job = ?1 LIMIT 1 OFFSET ?3)",
        {key, kEventsFromEachEnd, kMostEventsOfAJob}));
  }
  TRY(write_row(record));
  if (record.image) {
    TRY(database_->run(
        "INSERT INTO images VALUES (?1, ?2, ?3) ON CONFLICT (job) DO UPDATE SET checkpointed = ?2, life = ?3",
        {key, sql(record.state == JobState::kCheckpointed), Blob{runtime}}));
  } else if (record.sharing.saving.by) {
    TRY(database_->run("DELETE FROM images WHERE job = ?", {key}));
  }
  return database_->run("INSERT INTO live VALUES (?1, ?2) ON CONFLICT (job) DO UPDATE SET life = ?2",
                        {key, Blob{runtime}});
}

Status JobStore::write_row(const JobRecord& record) {
  JobRecord bare = record;
  bare.events.clear();
  const SampledUsage& sampled = record.usage.sampled;
  const int64_t nodes = record.node_count.value_or(1);
  return database_->run(
      "UPDATE jobs SET ended_by_bridle = ?, ended_at_usec = ?, cpu_usec = ?, wall_usec = ?,"
      " peak_memory_bytes = ?, memory_byte_seconds = ?, read_bytes = ?, write_bytes = ?, part = ?, bank = ?,"
      " millislots = ?, requested_wall_usec = ?, requested_memory_bytes = ?, record = ?, state = ?, reason = "
      "?,"
      " exit_code = ?, name = ?, queue = ?, nodes = ?, gpus = ?, gpu_utilization = ?, submitted_at_usec = ?,"
      " started_at_usec = ?, restored_cpu_usec = ? WHERE id = ?",
      {sql(ended_by_bridle(record)),
       sql(record.ended_at),
       sql(record.usage.cpu),
       sql(record.usage.wall),
       sql(sampled.peak_memory),
       sql(sampled.memory_byte_seconds),
       sql(sampled.counters.read),
       sql(sampled.counters.written),
       sql(record.part_of.has_value()),
       record.queueing ? sql(record.queueing->bank) : SqlValue(),
       slots_of(record.limits).milli * nodes,
       requested(record.limits.wall_time),
       requested(record.limits.memory),
       Blob{encode(bare)},
       word_for(record.state),
       record.reason ? SqlValue(word_for(*record.reason)) : SqlValue(),
       sql(record.exit_code),
       sql(record.name),
       record.queueing ? sql(record.queueing->queue) : SqlValue(),
       fmt::format("{}", fmt::join(record.nodes, ",")),
       record.limits.gpus.value_or(0) * nodes,
       record.usage.gpu ? sql(record.usage.gpu->mean_utilization()) : SqlValue(),
       sql(record.submitted_at),
       sql(record.started_at),
       sql(record.restored_cpu),
       key_of(record.id)});
}

Status JobStore::add_event(const LoggedEvent& logged) {
  const auto& [job, uid, user, event] = logged;
  const bool routine = event.action == EventKind::kStart || event.action == EventKind::kFinish ||
                       event.action == EventKind::kParty || event.action == EventKind::kQueue;
  return database_->run(
      "INSERT INTO events (job, uid, \"user\", time_usec, rule, notable, event) VALUES (?, ?, ?, ?, ?, ?, ?)",
      {job ? SqlValue(key_of(*job)) : SqlValue(), uid ? SqlValue(int64_t{*uid}) : SqlValue(),
       user ? SqlValue(*user) : SqlValue(), sql(event.time), word_for(event.rule), sql(!routine),
       Blob{encode(event)}});
}

Status JobStore::delete_unused_launch(int64_t number) {
  const auto [first_task, last_task] = task_rows(launching_row(number));
  return database_->run(
      "DELETE FROM launches WHERE job = ?1 AND NOT EXISTS (SELECT 1 FROM live WHERE job = ?1"
      " UNION ALL SELECT 1 FROM reruns WHERE job = ?1 UNION ALL SELECT 1 FROM images WHERE job = ?1"
      " UNION ALL SELECT 1 FROM live WHERE job BETWEEN ?2 AND ?3)",
      {launching_row(number), first_task, last_task});
}

Status JobStore::delete_live(int64_t number) {
  TRY(database_->run("DELETE FROM live WHERE job = ?", {number}));
  return delete_unused_launch(number);
}

Status JobStore::delete_rerun(int64_t number) {
  TRY(database_->run("DELETE FROM reruns WHERE job = ?", {number}));
  return delete_unused_launch(number);
}

Status JobStore::delete_job(int64_t number) {
  TRY(delete_rerun(number));
  TRY(database_->run("DELETE FROM events WHERE job = ?", {number}));
  return database_->run("DELETE FROM jobs WHERE id = ?", {number});
}

Status JobStore::retire(const JobId& id) {
  return database_->transaction([&] { return delete_live(key_of(id)); });
}

Status JobStore::erase(const JobId& id) {
  return database_->transaction(
      [&] { return delete_live(key_of(id)).and_then([&] { return delete_job(key_of(id)); }); });
}

Status JobStore::forget_token(const JobId& id) {
  return database_->run("UPDATE jobs SET token = NULL WHERE id = ?", {key_of(id)});
}

Result<std::vector<JobStore::LiveJob>> JobStore::live_jobs() {
  return jobs_with_runtime("SELECT record, life FROM live CROSS JOIN jobs WHERE id = job ORDER BY job");
}

Result<std::vector<JobStore::LiveJob>> JobStore::jobs_with_images() {
  return jobs_with_runtime("SELECT record, life FROM images CROSS JOIN jobs WHERE id = job ORDER BY job");
}

Result<std::optional<JobStore::LiveJob>> JobStore::job_to_run_again(const JobId& id) {
  auto found = TRY(
      jobs_with_runtime("SELECT record, life FROM jobs CROSS JOIN (SELECT life FROM images WHERE job = ?1"
                        " UNION ALL SELECT life FROM reruns WHERE job = ?1 LIMIT 1) AS kept WHERE id = ?1",
                        {key_of(id)}));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Result<std::vector<int64_t>> JobStore::numbers(const char* query, const std::vector<SqlValue>& parameters) {
  std::vector<int64_t> found;
  TRY(database_->run(query, parameters, [&](const Row& row) {
    found.push_back(row.integer(0).value_or(0));
    return Status();
  }));
  return found;
}

Result<std::vector<std::string>> JobStore::texts(const char* query, const std::vector<SqlValue>& parameters) {
  std::vector<std::string> found;
  TRY(database_->run(query, parameters, [&](const Row& row) {
    found.emplace_back(row.bytes(0));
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
  TRY(database_->run(query, parameters, [&](const Row& row) -> Status {
    JobRecord record = TRY(decode<JobRecord>(row.bytes(0)));
    jobs.push_back({std::move(record), std::string(row.bytes(1))});
    return {};
  }));
  return jobs;
}

Result<std::optional<JobRecord>> JobStore::record(const JobId& id) {
  std::vector<JobRecord> found;
  TRY(database_->run("SELECT record FROM jobs WHERE id = ?", {key_of(id)},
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
      TRY(database_->integer("SELECT id FROM jobs WHERE uid = ? AND token = ?", {int64_t{uid}, token}));
  return number ? std::optional(id_of(*number)) : std::nullopt;
}

Result<std::string> JobStore::token_of(const JobId& id) {
  const auto found = TRY(texts("SELECT token FROM jobs WHERE id = ?", {key_of(id)}));
  return found.empty() ? "" : found.front();
}

Result<std::string> JobStore::launch(const JobId& id) {
  auto found = TRY(texts("SELECT launch FROM launches WHERE job = ?", {launching_row(key_of(id))}));
  if (found.empty()) {
    return fail("{} does not say how to start job {}", database_->name(), id.text);
  }
  return std::move(found.front());
}

JobRecord JobStore::with_events(JobRecord record) {
  const auto stored = events(record.id).value_or(std::vector<Event>());
  record.events.insert(record.events.begin(), stored.begin(), stored.end());
  return record;
}

}  // namespace bridle
