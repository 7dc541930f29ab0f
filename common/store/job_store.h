#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/model/job_record.h"
#include "common/proto/host_messages.h"
#include "common/store/database.h"
#include "common/store/job_rows.h"

namespace bridle {

// For the event that records it: "purged the records of ada's jobs".
std::string purge_text(const PurgeRequest& request);

constexpr Duration kKeptForReruns = std::chrono::days(30);

// Those of the job with that row, in order. Of very many, the first and the last few hundred.
Result<std::vector<Event>> read_events(Database& database, int64_t key);

// A daemon's jobs, live and past. Each call is one transaction. A record is stored apart from its events:
// those in a record that is written are appended, and only `events` reads them.
class JobStore {
 public:
  struct LiveJob {
    JobRecord record;
    std::string runtime;
  };

  // Its ids are `id_prefix` and a number.
  JobStore(std::unique_ptr<Database> database, std::string_view id_prefix)
      : database_(std::move(database)), id_prefix_(id_prefix) {}
  JobStore(JobStore&&) = default;
  JobStore& operator=(JobStore&&) = default;
  virtual ~JobStore() = default;

  // The rest of the migration to format 4, which SQL cannot do.
  Status fill_new_columns();
  // For the tables that are not about this store's own jobs.
  Database& database() { return *database_; }
  // Makes one commit of all the calls in `work`.
  Status batch(const std::function<Status()>& work) { return database_->transaction(work); }
  [[nodiscard]] Reader reader() const { return database_->reader(); }

  // Gives the job its id, and stores it with the runtime state that `name_job` returns for that id.
  Status add(JobRecord& record, std::string_view token, const std::optional<std::string>& launch,
             const std::function<std::string()>& name_job, std::optional<int64_t> wanted_key = std::nullopt);
  // For an array that was stored without one.
  Status put_launch(const JobId& id, std::string_view launch);
  // Of every id that was ever given.
  Result<int64_t> highest_number() { return database_->last_job_number(); }
  Status give_no_number_up_to(int64_t number);
  Status save(const JobRecord& record, std::string_view runtime);
  // Makes a job that was only a record live again, and gives it that token.
  Status revive(const JobRecord& record, std::string_view runtime, std::string_view token,
                std::string_view launch);
  // For one that stays only a record.
  Status amend(const JobRecord& record, std::string_view runtime);
  // Keeps an ended job's launch for a while, so that it can be run again. Call it before `amend` or `retire`.
  Status keep_for_rerun(const JobRecord& record, std::string_view runtime,
                        const std::optional<JobId>& blocker = std::nullopt);
  // The job is only a record from now on.
  Status retire(const JobId& id);
  // As if the job had never been asked for.
  Status erase(const JobId& id);
  Status forget_token(const JobId& id);
  // For an event of no job.
  Status add_event(const LoggedEvent& logged);

  Result<std::vector<LiveJob>> live_jobs();
  Result<std::vector<LiveJob>> jobs_with_images();
  // One that is not live, if it has an image or was kept for a rerun.
  Result<std::optional<LiveJob>> job_to_run_again(const JobId& id);
  Result<std::vector<JobId>> jobs_blocked_by(const JobId& id);
  // Those of the array's tasks whose ends cancelled other jobs.
  Result<std::vector<JobId>> tasks_that_block(const JobId& array);
  Result<std::vector<JobId>> checkpointed_after(int64_t number);
  Result<std::optional<JobRecord>> record(const JobId& id);
  Result<std::optional<JobRecord>> record_with_events(const JobId& id);
  Result<std::optional<JobId>> job_with_token(uid_t uid, std::string_view token);
  Result<std::string> token_of(const JobId& id);
  Result<std::string> launch(const JobId& id);
  Result<std::vector<Event>> events(const JobId& id) { return read_events(*database_, key_of(id)); }
  // A live job's record with all its events, stored or not.
  JobRecord with_events(JobRecord record);
  // Deletes up to `most` jobs that ended before `time`, and returns how many. Older events of no job go too.
  Result<int64_t> expire(Time time, int64_t most);
  // Deletes up to `most` each of the reruns and receipts that are older than kKeptForReruns, and returns how
  // many.
  Result<int64_t> expire_reruns(int64_t most);
  // One page of it. Jobs that have an image stay.
  Result<Purged> purge(const PurgeRequest& request);
  // Whether a user's jobs may take `more` bytes: they get at most `quota`, and no more than is left for
  // others. Their oldest reruns and receipts go to make room.
  Status check_share(uid_t uid, std::string_view user, Bytes more, Bytes quota);

 protected:
  Result<std::vector<int64_t>> numbers(const char* query, const std::vector<SqlValue>& parameters);
  Result<std::vector<std::string>> texts(const char* query, const std::vector<SqlValue>& parameters);

 private:
  // Only a node has receipts. It deletes up to `most` that were closed before then, and returns how many.
  virtual Result<int64_t> delete_receipts(std::optional<uid_t> /*owner*/, Time /*before*/, int64_t /*most*/) {
    return 0;
  }

  [[nodiscard]] int64_t key_of(const JobId& id) const { return row_key(id, id_prefix_).value_or(0); }
  [[nodiscard]] JobId id_of(int64_t key) const { return id_of_row(key, id_prefix_); }

  Status write(const JobRecord& record, std::string_view runtime);
  Status write_row(const JobRecord& record);
  Result<std::vector<LiveJob>> jobs_with_runtime(const char* query,
                                                 const std::vector<SqlValue>& parameters = {});
  Result<std::vector<JobId>> ids(const char* query, const std::vector<SqlValue>& parameters);
  Status delete_rerun(int64_t number);
  Status delete_unused_launch(int64_t number);
  Status delete_live(int64_t number);
  Status delete_job(int64_t number);

  std::unique_ptr<Database> database_;
  std::string id_prefix_;
};

}  // namespace bridle
