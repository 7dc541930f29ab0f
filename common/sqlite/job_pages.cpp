#include "common/sqlite/job_pages.h"

#include "common/sqlite/job_store.h"

namespace bridle {
namespace {

constexpr size_t kBytesInAPage = size_t{2} << 20;

constexpr const char* kFindIds =
    "SELECT id FROM jobs WHERE id > ?1 AND id <= ?6 AND ifnull(ended_at_usec >= ?2, TRUE)"
    " AND (?3 IS NULL OR ?3 IN (user, CAST(uid AS TEXT))) AND NOT (?4 AND part) ORDER BY id LIMIT ?5";
constexpr const char* kFindIdsWithImages =
    "SELECT job FROM images WHERE job > ?1 AND job <= ?6 ORDER BY job LIMIT ?5";

}  // namespace

Result<PageOfIds> find_page_of_ids(const std::string& store_path, std::string_view id_prefix,
                                   const ListRequest& request) {
  Database database = TRY(Database::open_read_only(store_path));
  const int64_t only = row_key(request.only.value_or(JobId()), id_prefix).value_or(0);
  const auto [first, last] =
      request.only ? std::pair(only, only)
      : request.array
          ? task_rows(job_number(*request.array, id_prefix).value_or(0))
          : std::pair<int64_t, int64_t>(request.with_image || request.with_tasks ? kBeforeAllRows + 1 : 1,
                                        std::numeric_limits<int64_t>::max());
  const std::vector<SqlValue> parameters = {
      row_key(request.after.value_or(JobId()), id_prefix).value_or(std::max(first, kBeforeAllRows + 1) - 1),
      request.since.value_or(Time::min()).time_since_epoch().count(),
      request.user ? SqlValue(*request.user) : SqlValue(),
      int64_t{request.without_parts ? 1 : 0},
      kRecordsInAPage,
      last};
  PageOfIds page;
  TRY(database.run(request.with_image ? kFindIdsWithImages : kFindIds, parameters, [&](const Row& row) {
    page.ids.push_back(id_of_row(row.integer(0).value_or(0), id_prefix));
    return Status();
  }));
  page.has_more = std::ssize(page.ids) == kRecordsInAPage;
  return page;
}

Result<JobList> fill_page(const PageOfIds& wanted,
                          const std::function<Result<std::optional<JobRecord>>(const JobId&)>& record_of) {
  JobList page;
  size_t bytes = 0;
  for (const JobId& id : wanted.ids) {
    if (auto record = TRY(record_of(id))) {
      record->history.clear();
      bytes += encode(*record).size();
      page.records.push_back(std::move(*record));
    }
    const bool is_full = std::ssize(page.records) == kRecordsInAPage || bytes >= kBytesInAPage;
    if (&id == &wanted.ids.back() ? wanted.has_more : is_full) {
      page.next_after = id;
      break;
    }
  }
  return page;
}

}  // namespace bridle
