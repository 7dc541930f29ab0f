#include "common/store/usage_query.h"

#include <set>

#include "common/store/job_store.h"
#include "common/store/usage_sums.h"

namespace bridle {
namespace {

constexpr Duration kOutsideSpan = std::chrono::minutes(15);
constexpr int64_t kRowsInAPage = 20'000;

constexpr std::string_view kChosenJobs = R"sql(
SELECT id, uid, "user", program, bank, name, nested, submitted_at_usec, started_at_usec, ended_at_usec, reason,
  exit_code, ended_by_bridle, millislots, gpus, requested_wall_usec, requested_memory_bytes, restored_cpu_usec,
  cpu_usec, wall_usec, peak_memory_bytes, memory_byte_seconds, read_bytes, write_bytes, gpu_utilization
FROM jobs WHERE (uid = ?1 OR ?1 IS NULL) AND ("user" = ?2 OR CAST(uid AS TEXT) = ?2 OR ?2 IS NULL)
  AND NOT (?3 AND part) AND is_array IS NOT TRUE AND coalesce(started_at_usec, ended_at_usec) < ?4
)sql";

// Takes a row's columns in order.
class Columns {
 public:
  explicit Columns(const Row& row) : row_(row) {}

  int64_t integer() { return row_.integer(next_++).value_or(0); }
  std::optional<int64_t> integer_if_any() { return row_.integer(next_++); }
  std::optional<double> real() { return row_.real(next_++); }
  std::string_view text() { return row_.bytes(next_++); }
  template <typename Unit>
  std::optional<Unit> quantity() {
    const auto number = integer_if_any();
    return number ? std::optional(Unit{*number}) : std::nullopt;
  }
  std::optional<Time> time() {
    const auto since_1970 = quantity<Duration>();
    return since_1970 ? std::optional(Time(*since_1970)) : std::nullopt;
  }

 private:
  const Row& row_;
  size_t next_ = 0;
};

JobFigures figures_of(const Row& row, UsageGrouping by, const UsageContext& context) {
  Columns columns(row);
  JobFigures job{.id = id_of_row(columns.integer(), context.id_prefix)};
  const int64_t uid = columns.integer();
  job.user = columns.text();
  const std::string_view program = columns.text();
  const std::string_view bank = columns.text();
  job.key = by == UsageGrouping::kUser ? job.user : by == UsageGrouping::kBank ? bank : program;
  if (const std::string_view name = columns.text(); !context.viewer || *context.viewer == uid) {
    job.title = name.empty() ? program : name;
  }
  job.is_nested = columns.integer() != 0;
  job.submitted_at = columns.time().value_or(Time());
  job.started_at = columns.time();
  job.ended_at = columns.time();
  job.outcome = columns.text();
  if (const auto status = columns.integer_if_any(); job.outcome == word_for(EndReason::kExited)) {
    job.outcome = status == 0 ? "succeeded" : "failed";
  }
  job.ended_by_bridle = columns.integer() != 0;
  job.slots = in_cpus({columns.integer()});
  job.gpus = columns.integer();
  job.requested_wall = columns.quantity<Duration>();
  job.requested_memory = columns.quantity<Bytes>();
  job.restored_cpu = columns.quantity<Duration>();
  job.cpu = columns.quantity<Duration>();
  job.wall = columns.quantity<Duration>();
  job.peak_memory = columns.quantity<Bytes>();
  job.memory_byte_seconds = columns.real();
  job.read = columns.quantity<Bytes>();
  job.written = columns.quantity<Bytes>();
  job.gpu_utilization = columns.real();
  return job;
}

void take_present_usage(JobFigures& job, const Usage& usage) {
  const SampledUsage& sampled = usage.sampled;
  std::tie(job.cpu, job.wall, job.peak_memory, job.memory_byte_seconds, job.read, job.written) =
      std::tie(usage.cpu, usage.wall, sampled.peak_memory, sampled.memory_byte_seconds, sampled.counters.read,
               sampled.counters.written);
  job.gpu_utilization = usage.gpu.value_or(GpuUsage()).mean_utilization();
}

class UsageQuery {
 public:
  UsageQuery(Database& database, const UsageRequest& request, const UsageContext& context)
      : database_(database), request_(request), context_(context), sums_(request, context.now) {}

  Result<UsageReport> run() && {
    TRY(add_unended_jobs());
    TRY(add_ended_jobs());
    TRY(request_.by == UsageGrouping::kUser || is_by_time(request_.by) ? add_outside_use() : Status());
    return std::move(sums_).finish();
  }

 private:
  [[nodiscard]] std::vector<SqlValue> choice() const {
    // The names of commands would show what others run.
    return {request_.by == UsageGrouping::kCommand ? sql(context_.viewer) : SqlValue(), sql(request_.user),
            sql(request_.without_parts), sql(request_.until.value_or(Time::max()))};
  }

  Status add_unended_jobs() {
    static const std::string query = fmt::format(
        "{} AND ended_at_usec IS NULL AND id IN (SELECT job FROM live UNION SELECT job FROM images)",
        kChosenJobs);
    TRY(database_.run(query.c_str(), choice(), [&](const Row& row) {
      JobFigures job = figures_of(row, request_.by, context_);
      if (const auto present = context_.running.find(job.id); present != context_.running.end()) {
        take_present_usage(job, present->second);
      }
      unended_.insert(job.id);
      add_or_put_off(std::move(job));
      return Status();
    }));
    return add_those_put_off();
  }

  // A page at a time, since PostgreSQL's client holds a whole result in memory.
  Status add_ended_jobs() {
    static const std::string query = fmt::format("{} AND ended_at_usec BETWEEN ?5 AND ?6", kChosenJobs);
    for (Time first = request_.since.value_or(Time());;) {
      const auto last = TRY(database_.integer(
          "SELECT ended_at_usec FROM jobs WHERE ended_at_usec >= ? ORDER BY ended_at_usec LIMIT 1 OFFSET ?",
          {sql(first), kRowsInAPage}));
      std::vector<SqlValue> parameters = choice();
      parameters.insert(parameters.end(), {sql(first), last ? SqlValue(*last) : sql(Time::max())});
      TRY(database_.run(query.c_str(), parameters, [&](const Row& row) {
        // It may have ended since the first query.
        if (JobFigures job = figures_of(row, request_.by, context_); !unended_.contains(job.id)) {
          add_or_put_off(std::move(job));
        }
        return Status();
      }));
      TRY(add_those_put_off());
      if (!last) {
        return {};
      }
      first = Time(Duration(*last + 1));
    }
  }

  void add_or_put_off(JobFigures job) {
    if (sums_.crosses_an_edge(job)) {
      put_off_.push_back(std::move(job));
    } else {
      sums_.add(job);
    }
  }

  Status add_those_put_off() {
    for (const JobFigures& job : std::exchange(put_off_, {})) {
      const int64_t key = row_key(job.id, context_.id_prefix).value_or(0);
      JobRecord record;
      TRY(database_.run("SELECT record FROM jobs WHERE id = ?", {key}, [&](const Row& row) {
        return decode<JobRecord>(row.bytes(0)).map([&](JobRecord&& stored) { record = std::move(stored); });
      }));
      if (record.usage.suspended > Duration(0) || !job.ended_at) {
        record.events = TRY(read_events(database_, key));
      }
      sums_.add(job, &record);
    }
    return {};
  }

  // It is no one else's business.
  Status add_outside_use() {
    return database_.run(
        R"(SELECT time_usec, "user", cpu_usec FROM outside_use WHERE time_usec > ?1 AND time_usec < ?2
           AND ("user" = ?3 OR ?3 IS NULL) AND ("user" = ?4 OR ?4 IS NULL))",
        {sql(request_.since.value_or(Time()) - kOutsideSpan), sql(request_.until.value_or(Time::max())),
         sql(request_.user), context_.viewer ? sql(context_.viewer_name) : SqlValue()},
        [&](const Row& row) {
          Columns columns(row);
          const Time start = columns.time().value_or(Time());
          const std::string user(columns.text());
          sums_.add_outside(user, {start, start + kOutsideSpan}, Duration(columns.integer()));
          return Status();
        });
  }

  Database& database_;
  const UsageRequest& request_;
  const UsageContext& context_;
  UsageSums sums_;
  std::set<JobId> unended_;
  std::vector<JobFigures> put_off_;
};

Result<UsageReport> find_earliest(Database& database) {
  const auto earliest = TRY(database.integer(
      "SELECT min(earliest) FROM (SELECT min(coalesce(started_at_usec, ended_at_usec)) AS earliest FROM jobs"
      " UNION ALL SELECT min(time_usec) FROM outside_use) AS both_tables"));
  return UsageReport{.earliest = earliest ? std::optional(Time(Duration(*earliest))) : std::nullopt};
}

}  // namespace

Result<UsageReport> sum_usage(const Reader& reader, const UsageRequest& request,
                              const UsageContext& context) {
  const auto database = TRY(reader());
  return is_by_time(request.by) && request.edges.empty() ? find_earliest(*database)
                                                         : UsageQuery(*database, request, context).run();
}

Status add_outside_use(Database& database, const std::map<std::string, Duration>& cpu) {
  const Time start(time_now().time_since_epoch() / kOutsideSpan * kOutsideSpan);
  return database.transaction([&]() -> Status {
    for (const auto& [user, time] : cpu) {
      TRY(database.run(R"(INSERT INTO outside_use VALUES (?1, ?2, ?3)
                          ON CONFLICT (time_usec, "user") DO UPDATE SET cpu_usec = outside_use.cpu_usec + ?3)",
                       {sql(start), user, sql(time)}));
    }
    return {};
  });
}

}  // namespace bridle
