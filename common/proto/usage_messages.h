// What jobs used in a period, for `bridle usage` and `bridle report`.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/model/job_id.h"
#include "common/util/fields.h"
#include "common/util/units.h"
#include "common/util/words.h"

namespace bridle {

enum class UsageGrouping { kUser, kCommand, kBank, kDay, kMonth };
BRIDLE_WORDS(UsageGrouping, "user", "command", "bank", "day", "month");
constexpr bool is_by_time(UsageGrouping by) {
  return by == UsageGrouping::kDay || by == UsageGrouping::kMonth;
}

// Answered by UsageReport.
struct UsageRequest {
  static constexpr const char* kName = "usage";
  UsageGrouping by = UsageGrouping::kUser;
  std::optional<Time> since;
  std::optional<Time> until;
  std::optional<std::string> user;  // a name or a uid
  // Only the caller knows its time zone, so it says when each row of a grouping by time begins. Without these
  // it is told only `earliest`.
  std::vector<Time> edges;
  bool cluster = false;        // the controller's jobs, and not the node's own
  bool without_parts = false;  // of the cluster's jobs, which the controller counts
  BRIDLE_FIELDS(by, since, until, user, edges, cluster, without_parts);
};

// A nested job is counted as a job, but its usage only through its parent.
struct UsageRow {
  std::string key;  // a name, or the index of an edge
  // Of the jobs that ended in the period. Each request is beside what the jobs that made one used.
  int64_t jobs = 0;
  int64_t ended_by_bridle = 0;
  std::optional<Duration> requested_wall;
  std::optional<Duration> used_wall;
  std::optional<Bytes> requested_memory;
  std::optional<Bytes> used_memory;
  int64_t restored = 0;
  Duration restored_cpu{};
  // Of those that first started in it.
  int64_t started = 0;
  Duration waited{};
  // The part of each job's use that falls in it.
  int64_t running = 0;  // the jobs that have such a part, and had not ended when the period did
  std::optional<Duration> cpu;
  std::optional<Duration> wall;
  std::optional<Bytes> peak_memory;  // the highest of any job
  std::optional<double> memory_byte_seconds;
  std::optional<Bytes> read;
  std::optional<Bytes> written;
  std::optional<Duration> requested_cpu;  // slots times running time
  std::optional<Duration> gpu;            // likewise
  std::optional<Duration> busy_gpu;
  std::optional<Duration> outside_cpu;

  void add(const UsageRow& more);
  BRIDLE_FIELDS(key, jobs, ended_by_bridle, requested_wall, used_wall, requested_memory, used_memory,
                restored, restored_cpu, started, waited, running, cpu, wall, peak_memory, memory_byte_seconds,
                read, written, requested_cpu, gpu, busy_gpu, outside_cpu);
};

// Waits are counted by the first of these that they are within, or else in one more class.
constexpr std::array<Duration, 6> kWaitClasses{std::chrono::seconds(10), std::chrono::minutes(1),
                                               std::chrono::minutes(10), std::chrono::hours(1),
                                               std::chrono::hours(6),    std::chrono::hours(24)};
size_t wait_class(Duration wait);

struct OutcomeCount {
  std::string outcome;  // "succeeded", "failed", or the reason for any other end
  int64_t jobs = 0;
  BRIDLE_FIELDS(outcome, jobs);
};

struct IdleJob {
  JobId id;
  std::string user;
  std::optional<std::string> title;  // its name or its program, for a reader who may see those
  Duration slot_time{};
  Duration cpu{};
  BRIDLE_FIELDS(id, user, title, slot_time, cpu);
};

struct UsageReport {
  static constexpr const char* kName = "usage";
  std::vector<UsageRow> rows;
  std::optional<Time> earliest;  // of all that is on record
  std::vector<int64_t> waits;    // by `wait_class`
  std::vector<OutcomeCount> outcomes;
  std::vector<IdleJob> idlest;  // the few that left the most slot time unused, the worst first

  void count_outcome(std::string_view outcome, int64_t jobs);
  void count_waits(size_t of_class, int64_t jobs);
  [[nodiscard]] bool is_among_idlest(Duration unused) const;
  void rank(IdleJob job);
  BRIDLE_FIELDS(rows, earliest, waits, outcomes, idlest);
};

}  // namespace bridle
