#include "common/store/usage_query.h"

#include <cmath>

#include "common/store/database.h"

namespace bridle {
namespace {

// Sums are taken as reals, which cannot overflow, and are null where no job has the figure.
constexpr const char* kSumUsage = R"sql(
SELECT CASE ?1 WHEN 'user' THEN "user" WHEN 'command' THEN program WHEN 'bank' THEN coalesce(bank, '')
               ELSE CAST(ended_at_usec / 900000000 * 900 AS TEXT) END AS key,
       count(*), count(*) FILTER (WHERE ended_by_bridle),
       sum(1.0 * cpu_usec) FILTER (WHERE counted) AS cpu,
       sum(1.0 * wall_usec) FILTER (WHERE counted),
       max(peak_memory_bytes),
       sum(memory_byte_seconds) FILTER (WHERE counted),
       sum(1.0 * read_bytes) FILTER (WHERE counted),
       sum(1.0 * write_bytes) FILTER (WHERE counted),
       sum(0.001 * millislots * wall_usec) FILTER (WHERE counted),
       sum(1.0 * requested_wall_usec) FILTER (WHERE counted AND wall_usec IS NOT NULL),
       sum(1.0 * wall_usec) FILTER (WHERE counted AND requested_wall_usec IS NOT NULL),
       sum(1.0 * requested_memory_bytes) FILTER (WHERE counted AND peak_memory_bytes IS NOT NULL),
       sum(1.0 * peak_memory_bytes) FILTER (WHERE counted AND requested_memory_bytes IS NOT NULL)
FROM (SELECT *, NOT nested AS counted FROM jobs) AS jobs
WHERE ended_at_usec >= ?2 AND (uid = ?3 OR ?3 IS NULL) AND NOT (?4 AND part) AND is_array IS NOT TRUE
GROUP BY key ORDER BY cpu DESC, key
)sql";

template <typename Unit>
std::optional<Unit> quantity(const Row& row, int column) {
  const auto number = row.real(column);
  constexpr double kLargest = 4e18;  // so that two can be added
  return number ? std::optional(Unit{std::llround(std::min(*number, kLargest))}) : std::nullopt;
}

}  // namespace

Result<UsageReport> sum_usage(const Reader& reader, const UsageRequest& request,
                              std::optional<uid_t> only_user) {
  const auto database = TRY(reader());
  const std::vector<SqlValue> parameters = {
      word_for(request.by), request.since.value_or(Time::min()).time_since_epoch().count(),
      only_user ? SqlValue(int64_t{*only_user}) : SqlValue(), int64_t{request.without_parts ? 1 : 0}};
  UsageReport report;
  TRY(database->run(kSumUsage, parameters, [&](const Row& row) {
    report.rows.push_back({.key = std::string(row.bytes(0)),
                           .jobs = row.integer(1).value_or(0),
                           .ended_by_bridle = row.integer(2).value_or(0),
                           .cpu = quantity<Duration>(row, 3),
                           .wall = quantity<Duration>(row, 4),
                           .peak_memory = quantity<Bytes>(row, 5),
                           .memory_byte_seconds = row.real(6),
                           .read = quantity<Bytes>(row, 7),
                           .written = quantity<Bytes>(row, 8),
                           .requested_cpu = quantity<Duration>(row, 9),
                           .requested_wall = quantity<Duration>(row, 10),
                           .used_wall = quantity<Duration>(row, 11),
                           .requested_memory = quantity<Bytes>(row, 12),
                           .used_memory = quantity<Bytes>(row, 13)});
    return Status();
  }));
  return report;
}

}  // namespace bridle
