#include "common/store/job_pages.h"

#include "common/store/job_store.h"
#include "common/text/record_text.h"

namespace bridle {
namespace {

constexpr size_t kBytesInAPage = size_t{1} << 20;
constexpr int64_t kRecordsInAPage = 4000;

#define SELECT_JOBS "SELECT id, uid, record, EXISTS (SELECT 1 FROM live WHERE live.job = id) FROM "
constexpr const char* kFindJobs = SELECT_JOBS
    "jobs WHERE id > ?1 AND id <= ?2 AND coalesce(ended_at_usec >= ?4, TRUE)"
    " AND (\"user\" = ?5 OR CAST(uid AS TEXT) = ?5 OR ?5 IS NULL) AND NOT (?6 AND part) ORDER BY id LIMIT ?3";
constexpr const char* kFindJobsWithImages =
    SELECT_JOBS "images CROSS JOIN jobs WHERE id = job AND job > ?1 AND job <= ?2 ORDER BY job LIMIT ?3";
#undef SELECT_JOBS

// The keys that the page is to come after, and go up to.
std::pair<int64_t, int64_t> range_of(const ListRequest& request, std::string_view id_prefix) {
  const int64_t only = row_key(request.only.value_or(JobId()), id_prefix).value_or(0);
  const auto [first, last] =
      request.only ? std::pair(only, only)
      : request.array
          ? task_rows(job_number(*request.array, id_prefix).value_or(0))
          : std::pair<int64_t, int64_t>(request.with_image || request.with_tasks ? kBeforeAllRows + 1 : 1,
                                        std::numeric_limits<int64_t>::max());
  return {
      row_key(request.after.value_or(JobId()), id_prefix).value_or(std::max(first, kBeforeAllRows + 1) - 1),
      last};
}

// Most records go out as they are stored, which is what makes a list of millions quick.
Status complete(Database& database, int64_t key, bool with_events, bool is_private, std::string& encoded) {
  if (!with_events && !is_private) {
    return {};
  }
  JobRecord record = TRY(decode<JobRecord>(encoded));
  record.history.clear();
  if (is_private) {
    redact(record);
  } else {
    record.events = TRY(read_events(database, key));
  }
  encoded = encode(record);
  return {};
}

}  // namespace

std::vector<JobId> JobPage::live_ids() const {
  std::vector<JobId> ids;
  for (const Entry& entry : entries) {
    ids.insert(ids.end(), entry.encoded.empty() ? 1 : 0, entry.id);
  }
  return ids;
}

Result<JobPage> read_page(const Reader& reader, std::string_view id_prefix, const ListRequest& request,
                          std::optional<uid_t> viewer) {
  const auto database = TRY(reader());
  const auto [after, last] = range_of(request, id_prefix);
  const int64_t most = request.without_events ? kRecordsInAPage : kRecordsInAPage / 4;
  std::vector<SqlValue> parameters{after, last, most};
  if (!request.with_image) {
    parameters.insert(parameters.end(), {sql(request.since.value_or(Time::min())), sql(request.user),
                                         sql(request.without_parts)});
  }
  JobPage page;
  std::vector<std::pair<int64_t, bool>> rows;  // each one's key, and whether it is private
  int64_t live = 0;
  size_t bytes = 0;
  TRY(database->run(request.with_image ? kFindJobsWithImages : kFindJobs, parameters, [&](const Row& row) {
    page.has_more = live == kLiveJobsInAPage || bytes >= kBytesInAPage;
    if (!page.has_more) {
      const bool is_live = row.integer(3) == 1;
      rows.emplace_back(row.integer(0).value_or(0), viewer && row.integer(1) != int64_t{*viewer});
      page.entries.push_back(
          {id_of_row(rows.back().first, id_prefix), std::string(is_live ? "" : row.bytes(2))});
      live += is_live ? 1 : 0;
      bytes += page.entries.back().encoded.size();
    }
    return Status();
  }));
  page.has_more |= std::ssize(rows) == most;
  for (size_t index = 0; index < rows.size(); ++index) {
    if (std::string& encoded = page.entries[index].encoded; !encoded.empty()) {
      TRY(complete(*database, rows[index].first, !request.without_events, rows[index].second, encoded));
    }
  }
  return page;
}

JobList fill_page(JobPage page, std::vector<JobRecord> live) {
  JobList list;
  size_t bytes = 0;
  auto next = live.begin();
  for (JobPage::Entry& entry : page.entries) {
    if (next != live.end() && next->id == entry.id) {
      next->history.clear();
      entry.encoded = encode(*next++);
    }
    if (!entry.encoded.empty()) {
      bytes += list.encoded.emplace_back(std::move(entry.encoded)).size();
    }
    if (&entry == &page.entries.back() ? page.has_more : bytes >= 2 * kBytesInAPage) {
      list.next_after = entry.id;
      break;
    }
  }
  return list;
}

}  // namespace bridle
