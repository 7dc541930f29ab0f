// When a job ran: its attempts, and its suspensions within them.
#pragma once

#include "common/model/job_record.h"

namespace bridle {

// One that is still open then was cut short by the failure of its node.
void open_attempt(JobRecord& record, Time time);
// Does nothing unless one is open. Without a reason, it was checkpointed.
void close_attempt(JobRecord& record, std::optional<Time> time, std::optional<EndReason> reason);
// A record of the first release has none of its own, and is given one.
std::vector<AttemptRecord> attempts_of(const JobRecord& record);

struct Interval {
  Time start;
  Time end;

  [[nodiscard]] Duration length() const { return end - start; }
  [[nodiscard]] Duration overlap(const Interval& other) const {
    return std::max(std::min(end, other.end) - std::max(start, other.start), Duration(0));
  }
};

// Each is in order of time, and what still goes on ends at `now`. Suspensions are known from the record's
// events, so a gang's waits for its turn are not among them.
std::vector<Interval> suspended_intervals(const JobRecord& record, Time now);
std::vector<Interval> running_intervals(const JobRecord& record, Time now);

}  // namespace bridle
