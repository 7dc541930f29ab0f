#include "tools/bridle/usage_source.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "tools/bridle/option_values.h"

namespace bridle::cli {
namespace {

void merge(UsageReport& sum, UsageReport more) {
  std::map<std::string, size_t> places;
  for (size_t index = 0; index < sum.rows.size(); ++index) {
    places[sum.rows[index].key] = index;
  }
  for (UsageRow& row : more.rows) {
    const auto place = places.find(row.key);
    place == places.end() ? sum.rows.push_back(std::move(row)) : sum.rows[place->second].add(row);
  }
  sum.earliest = sum.earliest && more.earliest ? std::min(sum.earliest, more.earliest)
                                               : std::max(sum.earliest, more.earliest);
  for (size_t index = 0; index < more.waits.size(); ++index) {
    sum.count_waits(index, more.waits[index]);
  }
  for (const auto& [outcome, jobs] : more.outcomes) {
    sum.count_outcome(outcome, jobs);
  }
  for (IdleJob& job : more.idlest) {
    sum.rank(std::move(job));
  }
}

size_t edge_of(const UsageRow& row) { return to_number<size_t>(row.key).value_or(0); }

}  // namespace

Result<UsageRequest> usage_period(const Invocation& invocation) {
  const auto past = [](std::string_view text) { return parse_time(text, time_now(), Tense::kPast); };
  UsageRequest request{.since = TRY(since_option(invocation)),
                       .until = TRY(parsed(invocation, "until", past))};
  if (request.since && request.until && request.until <= request.since) {
    return fail("--until {} is not after --since {}; a date alone means the start of that day",
                format_local_time(*request.until), format_local_time(*request.since));
  }
  if (const auto user = invocation.value("user")) {
    request.user = user_name(*user);
  }
  return request;
}

Result<UsageReport> UsageSource::sum(UsageRequest request) {
  request.cluster = true;
  auto clusters = gap_ ? fail("{}", *gap_) : query<UsageReport>(client_, request);
  request.cluster = false;
  request.without_parts = clusters.has_value();
  UsageReport report = TRY(query<UsageReport>(client_, request));
  if (clusters) {
    merge(report, *std::move(clusters));
  } else {
    gap_ = clusters.error().message;
  }
  if (is_by_time(request.by)) {
    std::ranges::sort(report.rows, {}, edge_of);
  } else {
    std::ranges::sort(report.rows, [](const UsageRow& left, const UsageRow& right) {
      return std::tie(right.cpu, left.key) < std::tie(left.cpu, right.key);
    });
  }
  std::ranges::stable_sort(report.outcomes, std::greater(), &OutcomeCount::jobs);
  return report;
}

Result<Interval> UsageSource::extent(const UsageRequest& request) {
  const auto earliest = TRY(sum({.by = UsageGrouping::kDay})).earliest;
  const Time end = std::min(request.until.value_or(Time::max()), time_now());
  return Interval{std::min(std::max(request.since.value_or(Time()), earliest.value_or(end)), end), end};
}

Result<UsageReport> UsageSource::sum_by_date(UsageRequest request) {
  request.edges = calendar_edges(TRY(extent(request)), request.by);
  UsageReport report = TRY(sum(request));
  for (UsageRow& row : report.rows) {
    row.key = date_of(request.edges[std::min(edge_of(row), request.edges.size() - 1)], request.by);
  }
  return report;
}

std::vector<Time> calendar_edges(Interval period, UsageGrouping by) {
  std::vector<Time> edges{start_of_day(period.start)};
  for (Time day = start_of_day(period.start, 1); day < period.end; day = start_of_day(day, 1)) {
    if (date_of(day, by) != date_of(edges.back(), by)) {
      edges.push_back(day);
    }
  }
  return edges;
}

std::string date_of(Time time, UsageGrouping by) {
  return format_local_time(time).substr(
      0, std::string_view(by == UsageGrouping::kMonth ? "YYYY-MM" : "YYYY-MM-DD").size());
}

}  // namespace bridle::cli
