#include "common/store/usage_sums.h"

#include <algorithm>
#include <cmath>

namespace bridle {
namespace {

// Of a job's running time and of its CPU time.
struct Shares {
  double wall = 1;
  double cpu = 1;
};

// How a job's use lies in time.
class Profile {
 public:
  Profile(const JobFigures& job, const JobRecord& record, Interval life)
      : running_(running_intervals(record, life.end)) {
    if (time_within(life) == Duration(0)) {
      running_ = {life};
    }
    // A job that went back to an image has a history that falls, and a total without what it lost.
    Duration before{};
    cpu_ = {{life.start}};
    const auto extend = [&](Time time, Duration so_far) {
      if (time > cpu_.back().time && time <= life.end) {
        cpu_.push_back(
            {time, cpu_.back().cpu + std::max(so_far - std::exchange(before, so_far), Duration(0))});
      }
    };
    for (const UsagePoint& point : record.history) {
      extend(point.time, point.cpu);
    }
    extend(life.end, job.cpu.value_or(Duration(0)));
    for (UsagePoint& point : cpu_) {
      point.time = on_own_clock(point.time);
    }
  }

  [[nodiscard]] Shares within(Interval span) const {
    const Interval own{on_own_clock(span.start), on_own_clock(span.end)};
    const double wall = as_real(own.length()) / as_real(on_own_clock(Time::max()).time_since_epoch());
    const Duration cpu = cpu_until(own.end) - cpu_until(own.start);
    return {wall, cpu_.back().cpu > Duration(0) ? as_real(cpu) / as_real(cpu_.back().cpu) : wall};
  }

 private:
  [[nodiscard]] Duration time_within(Interval span) const {
    Duration sum{};
    for (const Interval& interval : running_) {
      sum += interval.overlap(span);
    }
    return sum;
  }

  // That clock stands while the job does not run, so no CPU time falls in a pause between two points.
  [[nodiscard]] Time on_own_clock(Time time) const { return Time(time_within({Time(), time})); }
  [[nodiscard]] Duration cpu_until(Time own) const {
    return own >= cpu_.back().time ? cpu_.back().cpu : point_at(cpu_, own).cpu;
  }

  std::vector<Interval> running_;
  std::vector<UsagePoint> cpu_;
};

std::optional<Duration> part_of(const std::optional<Duration>& time, double share) {
  return time ? std::optional(scaled(*time, share)) : std::nullopt;
}

std::optional<Bytes> part_of(const std::optional<Bytes>& size, double share) {
  return size ? std::optional(Bytes{std::llround(as_real(*size) * share)}) : std::nullopt;
}

UsageRow use_of(const JobFigures& job, Shares shares) {
  UsageRow row{.peak_memory = job.peak_memory};
  if (job.is_nested) {
    return row;
  }
  row.cpu = part_of(job.cpu, shares.cpu);
  row.wall = part_of(job.wall, shares.wall);
  row.read = part_of(job.read, shares.wall);
  row.written = part_of(job.written, shares.wall);
  row.requested_cpu = part_of(row.wall, job.slots);
  if (job.memory_byte_seconds) {
    row.memory_byte_seconds = *job.memory_byte_seconds * shares.wall;
  }
  if (job.gpus > 0) {
    row.gpu = part_of(row.wall, static_cast<double>(job.gpus));
    row.busy_gpu = job.gpu_utilization ? part_of(row.gpu, *job.gpu_utilization) : std::nullopt;
  }
  return row;
}

UsageRow end_of(const JobFigures& job) {
  UsageRow row{.jobs = 1, .ended_by_bridle = job.ended_by_bridle ? 1 : 0};
  if (job.is_nested) {
    return row;
  }
  if (job.requested_wall && job.wall) {
    std::tie(row.requested_wall, row.used_wall) = std::tie(job.requested_wall, job.wall);
  }
  if (job.requested_memory && job.peak_memory) {
    std::tie(row.requested_memory, row.used_memory) = std::tie(job.requested_memory, job.peak_memory);
  }
  row.restored = job.restored_cpu ? 1 : 0;
  row.restored_cpu = job.restored_cpu.value_or(Duration(0));
  return row;
}

}  // namespace

UsageSums::UsageSums(const UsageRequest& request, Time now) : is_by_time_(is_by_time(request.by)), now_(now) {
  const Time since = std::max(request.since.value_or(Time()), Time());
  const Time until = std::max(request.until.value_or(Time::max()), since);
  for (const Time edge : is_by_time_ ? request.edges : std::vector{since}) {
    edges_.push_back(std::clamp(edge, edges_.empty() ? since : edges_.back(), until));
  }
  edges_.push_back(until);
}

std::optional<size_t> UsageSums::span_at(Time time) const {
  const auto next = std::ranges::upper_bound(edges_, time);
  return next == edges_.begin() || next == edges_.end() ? std::nullopt
                                                        : std::optional<size_t>(next - edges_.begin() - 1);
}

std::pair<size_t, size_t> UsageSums::spans_within(Interval interval) const {
  const auto edges_until = [&](Time time) -> size_t {
    return std::ranges::upper_bound(edges_, time) - edges_.begin();
  };
  return {std::max<size_t>(edges_until(interval.start), 1) - 1,
          std::min(edges_until(interval.end), edges_.size() - 1)};
}

bool UsageSums::crosses_an_edge(const JobFigures& job) const {
  if (!job.started_at) {
    return false;
  }
  const auto next = std::ranges::upper_bound(edges_, *job.started_at);
  return next != edges_.end() && *next <= job.ended_at.value_or(now_);
}

UsageRow& UsageSums::row(const std::string& key, size_t span) {
  return rows_[is_by_time_ ? std::to_string(span) : key];
}

void UsageSums::add_start_and_end(const JobFigures& job) {
  if (const auto span = job.ended_at ? span_at(*job.ended_at) : std::nullopt) {
    row(job.key, *span).add(end_of(job));
    report_.count_outcome(job.outcome, 1);
  }
  if (const auto span = job.started_at && !job.is_nested ? span_at(*job.started_at) : std::nullopt) {
    const Duration wait = std::max(*job.started_at - job.submitted_at, Duration(0));
    row(job.key, *span).add({.started = 1, .waited = wait});
    report_.count_waits(wait_class(wait), 1);
  }
}

void UsageSums::add(const JobFigures& job, const JobRecord* record) {
  add_start_and_end(job);
  if (!job.started_at) {
    return;
  }
  const Interval life{*job.started_at, std::max(job.ended_at.value_or(now_), *job.started_at + Duration(1))};
  UsageRow whole;
  const auto add_share = [&](size_t index, Shares shares) {
    if (shares.wall > 0) {
      UsageRow use = use_of(job, shares);
      use.running = !job.ended_at || *job.ended_at >= span(index).end ? 1 : 0;
      row(job.key, index).add(use);
      whole.add(use);
    }
  };
  if (record != nullptr) {
    const Profile profile(job, *record, life);
    for (auto [index, end] = spans_within(life); index < end; ++index) {
      add_share(index, profile.within(span(index)));
    }
  } else if (const auto only = span_at(life.start)) {
    add_share(*only, {});
  }
  if (whole.cpu && whole.requested_cpu && report_.is_among_idlest(*whole.requested_cpu - *whole.cpu)) {
    report_.rank({job.id, job.user, job.title, *whole.requested_cpu, *whole.cpu});
  }
}

void UsageSums::add_outside(const std::string& user, Interval when, Duration cpu) {
  when.end = std::max(std::min(when.end, now_), when.start + Duration(1));
  const auto [first, end] = spans_within(when);
  for (size_t index = first; index < end; ++index) {
    if (const Duration overlap = when.overlap(span(index)); overlap > Duration(0)) {
      row(user, index).add({.outside_cpu = scaled(cpu, as_real(overlap) / as_real(when.length()))});
    }
  }
}

UsageReport UsageSums::finish() && {
  for (auto& [key, sum] : rows_) {
    sum.key = key;
    report_.rows.push_back(std::move(sum));
  }
  return std::move(report_);
}

}  // namespace bridle
