#include "common/model/attempts.h"

#include <algorithm>
#include <set>

namespace bridle {
namespace {

constexpr size_t kMostAttempts = 1000;

std::vector<Interval> attempt_intervals(const JobRecord& record, Time now) {
  std::vector<Interval> intervals;
  for (const AttemptRecord& attempt : attempts_of(record)) {
    if (!intervals.empty()) {
      intervals.back().end = std::clamp(attempt.started_at, intervals.back().start, intervals.back().end);
    }
    const Time end = attempt.ended_at.value_or(record.ended_at.value_or(now));
    intervals.push_back({attempt.started_at, std::max(end, attempt.started_at)});
  }
  return intervals;
}

}  // namespace

void open_attempt(JobRecord& record, Time time) {
  close_attempt(record, std::nullopt, EndReason::kNodeFailure);
  if (record.attempts.size() >= kMostAttempts) {
    record.attempts.erase(record.attempts.begin());
  }
  record.attempts.push_back({.started_at = time, .nodes = record.nodes});
}

void close_attempt(JobRecord& record, std::optional<Time> time, std::optional<EndReason> reason) {
  if (!record.attempts.empty() && !record.attempts.back().outcome) {
    AttemptRecord& last = record.attempts.back();
    last.ended_at = time ? std::optional(std::max(*time, last.started_at)) : std::nullopt;
    last.outcome = reason ? word_for(*reason) : word_for(JobState::kCheckpointed);
  }
}

std::vector<AttemptRecord> attempts_of(const JobRecord& record) {
  if (!record.attempts.empty() || !record.started_at || record.array) {
    return record.attempts;
  }
  AttemptRecord only{*record.started_at, record.ended_at, record.nodes};
  if (record.reason) {
    only.outcome = word_for(*record.reason);
  } else if (record.state == JobState::kCheckpointed && record.image) {
    only.ended_at = record.image->time;
    only.outcome = word_for(record.state);
  }
  return {only};
}

std::vector<Interval> suspended_intervals(const JobRecord& record, Time now) {
  std::vector<Interval> intervals;
  for (const Interval& attempt : attempt_intervals(record, now)) {
    std::set<std::string> rules;
    for (const Event& event : record.events) {
      if (event.dry_run || event.time < attempt.start || event.time > attempt.end) {
        continue;
      }
      if (event.action == EventKind::kSuspend) {
        if (rules.empty()) {
          intervals.push_back({event.time, attempt.end});
        }
        rules.emplace(word_for(event.rule));
      } else if (event.action == EventKind::kResume && !rules.empty()) {
        // An operator may lift what another rule began.
        if (rules.erase(std::string(word_for(event.rule))) == 0) {
          rules.clear();
        }
        intervals.back().end = rules.empty() ? event.time : attempt.end;
      }
    }
  }
  return intervals;
}

std::vector<Interval> running_intervals(const JobRecord& record, Time now) {
  const std::vector<Interval> suspensions = suspended_intervals(record, now);
  auto next = suspensions.begin();
  std::vector<Interval> intervals;
  for (Interval rest : attempt_intervals(record, now)) {
    for (; next != suspensions.end() && next->start <= rest.end; ++next) {
      intervals.push_back({rest.start, std::max(next->start, rest.start)});
      rest.start = std::clamp(next->end, rest.start, rest.end);
    }
    intervals.push_back(rest);
  }
  return intervals;
}

}  // namespace bridle
