#include "common/store/event_query.h"

#include <algorithm>

#include "common/store/job_rows.h"

namespace bridle {
namespace {

#define SELECT_EVENTS                                                                   \
  "SELECT id, job, uid, \"user\", event FROM events"                                    \
  " WHERE notable = TRUE AND id > ?1 AND time_usec >= ?2 AND (rule = ?3 OR ?3 IS NULL)" \
  " AND (uid = ?4 OR ?4 IS NULL) AND (uid = ?5 OR ?5 IS NULL OR uid IS NULL) ORDER BY id "
constexpr const char* kFirstEvents = SELECT_EVENTS "LIMIT ?6";
constexpr const char* kLatestEvents = SELECT_EVENTS "DESC LIMIT ?6";
#undef SELECT_EVENTS

Result<LoggedEvent> event_in(const Row& row) {
  LoggedEvent logged;
  logged.event = TRY(decode<Event>(row.bytes(4)));
  if (const auto job = row.integer(1)) {
    logged.job = id_of_row(*job, "");
  }
  if (const auto uid = row.integer(2)) {
    logged.uid = static_cast<uid_t>(*uid);
    logged.user = row.bytes(3);
  }
  return logged;
}

}  // namespace

Result<EventList> find_events(const Reader& reader, const EventFilter& filter) {
  const auto database = TRY(reader());
  const std::vector<SqlValue> parameters = {
      filter.after,       filter.since.value_or(Time::min()).time_since_epoch().count(),
      sql(filter.rule),   sql(filter.uid),
      sql(filter.reader), filter.most};
  EventList list;
  TRY(database->run(filter.latest ? kLatestEvents : kFirstEvents, parameters, [&](const Row& row) -> Status {
    list.events.push_back(TRY(event_in(row)));
    list.next_after = std::ssize(list.events) == filter.most ? row.integer(0) : std::nullopt;
    return {};
  }));
  if (filter.latest) {
    std::reverse(list.events.begin(), list.events.end());
  }
  return list;
}

}  // namespace bridle
