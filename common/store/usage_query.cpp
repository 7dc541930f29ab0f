#include "common/store/usage_query.h"

#include <cmath>

#include "common/store/database.h"

namespace bridle {
namespace {

// Sums are taken as reals, which cannot overflow, and are null where no job has the figure.
constexpr const char* kSumUsage = R"sql(
SELECT iif(?1, program, user) AS key, count(*), sum(ended_by_bridle),
       sum(1.0 * cpu_usec) FILTER (WHERE counted) AS cpu,
       sum(1.0 * wall_usec) FILTER (WHERE counted),
       max(peak_memory_bytes),
       sum(memory_byte_seconds) FILTER (WHERE counted),
       sum(1.0 * read_bytes) FILTER (WHERE counted),
       sum(1.0 * write_bytes) FILTER (WHERE counted)
FROM (SELECT *, NOT nested AS counted FROM jobs)
WHERE ended_at_usec >= ?2 AND (?3 IS NULL OR uid = ?3)
GROUP BY key ORDER BY cpu DESC, key
)sql";

template <typename Unit>
std::optional<Unit> quantity(const Row& row, int column) {
  const auto number = row.real(column);
  return number ? std::optional(Unit{std::llround(*number)}) : std::nullopt;
}

}  // namespace

Result<UsageReport> sum_usage(const std::string& store_path, const UsageRequest& request,
                              std::optional<uid_t> only_user) {
  Database database = TRY(Database::open_read_only(store_path));
  const std::vector<SqlValue> parameters = {int64_t{request.by == UsageGrouping::kCommand ? 1 : 0},
                                            request.since.value_or(Time::min()).time_since_epoch().count(),
                                            only_user ? SqlValue(int64_t{*only_user}) : SqlValue()};
  UsageReport report;
  TRY(database.run(kSumUsage, parameters, [&](const Row& row) {
    report.rows.push_back({.key = std::string(row.bytes(0)),
                           .jobs = row.integer(1).value_or(0),
                           .ended_by_bridle = row.integer(2).value_or(0),
                           .cpu = quantity<Duration>(row, 3),
                           .wall = quantity<Duration>(row, 4),
                           .peak_memory = quantity<Bytes>(row, 5),
                           .memory_byte_seconds = row.real(6),
                           .read = quantity<Bytes>(row, 7),
                           .written = quantity<Bytes>(row, 8)});
    return Status();
  }));
  return report;
}

}  // namespace bridle
