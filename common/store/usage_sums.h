// Adds up jobs' usage for a request, and shares out each job's among the days, or other spans, in which it
// ran.
#pragma once

#include <map>

#include "common/model/attempts.h"
#include "common/proto/usage_messages.h"

namespace bridle {

// What the sums need of a job.
struct JobFigures {
  JobId id;
  std::string key;  // unless the grouping is by time
  std::string user;
  std::optional<std::string> title;
  bool is_nested = false;
  Time submitted_at;
  std::optional<Time> started_at;
  std::optional<Time> ended_at;
  std::string outcome;
  bool ended_by_bridle = false;
  double slots = 0;  // these two: over all its nodes
  int64_t gpus = 0;
  std::optional<Duration> requested_wall;
  std::optional<Bytes> requested_memory;
  std::optional<Duration> restored_cpu;
  std::optional<Duration> cpu;
  std::optional<Duration> wall;
  std::optional<Bytes> peak_memory;
  std::optional<double> memory_byte_seconds;
  std::optional<Bytes> read;
  std::optional<Bytes> written;
  std::optional<double> gpu_utilization;
};

class UsageSums {
 public:
  UsageSums(const UsageRequest& request, Time now);

  [[nodiscard]] bool crosses_an_edge(const JobFigures& job) const;
  // One that crosses an edge needs its record, with its events if it was ever suspended.
  void add(const JobFigures& job, const JobRecord* record = nullptr);
  void add_outside(const std::string& user, Interval when, Duration cpu);
  UsageReport finish() &&;

 private:
  [[nodiscard]] std::optional<size_t> span_at(Time time) const;
  // The first that the interval may overlap, and the one after the last.
  [[nodiscard]] std::pair<size_t, size_t> spans_within(Interval interval) const;
  [[nodiscard]] Interval span(size_t index) const { return {edges_[index], edges_[index + 1]}; }
  UsageRow& row(const std::string& key, size_t span);
  void add_start_and_end(const JobFigures& job);

  bool is_by_time_;
  Time now_;
  std::vector<Time> edges_;  // one more than there are spans
  std::map<std::string, UsageRow> rows_;
  UsageReport report_;
};

}  // namespace bridle
