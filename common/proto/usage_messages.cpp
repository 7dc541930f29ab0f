#include "common/proto/usage_messages.h"

#include <algorithm>

namespace bridle {
namespace {

constexpr size_t kMostIdleJobs = 10;

// A sum stops short of overflow, as with many requests for a hundred years.
template <typename Figure>
void add_figure(std::optional<Figure>& sum, const std::optional<Figure>& more) {
  constexpr Figure kLargest{int64_t{1} << 61};
  if (more) {
    sum = std::min(sum.value_or(Figure()) + std::min(*more, kLargest), kLargest);
  }
}

Duration unused_by(const IdleJob& job) { return job.slot_time - job.cpu; }

}  // namespace

void UsageRow::add(const UsageRow& more) {
  for (const auto count : {&UsageRow::jobs, &UsageRow::ended_by_bridle, &UsageRow::restored,
                           &UsageRow::started, &UsageRow::running}) {
    this->*count += more.*count;
  }
  restored_cpu += more.restored_cpu;
  waited += more.waited;
  peak_memory = std::max(peak_memory, more.peak_memory);
  if (more.memory_byte_seconds) {
    memory_byte_seconds = memory_byte_seconds.value_or(0) + *more.memory_byte_seconds;
  }
  for (const auto time :
       {&UsageRow::cpu, &UsageRow::wall, &UsageRow::requested_cpu, &UsageRow::requested_wall,
        &UsageRow::used_wall, &UsageRow::gpu, &UsageRow::busy_gpu, &UsageRow::outside_cpu}) {
    add_figure(this->*time, more.*time);
  }
  for (const auto size :
       {&UsageRow::read, &UsageRow::written, &UsageRow::requested_memory, &UsageRow::used_memory}) {
    add_figure(this->*size, more.*size);
  }
}

size_t wait_class(Duration wait) {
  return std::ranges::lower_bound(kWaitClasses, wait) - kWaitClasses.begin();
}

void UsageReport::count_outcome(std::string_view outcome, int64_t jobs) {
  const auto known = std::ranges::find(outcomes, outcome, &OutcomeCount::outcome);
  (known != outcomes.end() ? *known : outcomes.emplace_back(OutcomeCount{std::string(outcome)})).jobs += jobs;
}

void UsageReport::count_waits(size_t of_class, int64_t jobs) {
  waits.resize(kWaitClasses.size() + 1);
  waits[std::min(of_class, kWaitClasses.size())] += jobs;
}

bool UsageReport::is_among_idlest(Duration unused) const {
  return unused > (idlest.size() < kMostIdleJobs ? Duration(0) : unused_by(idlest.back()));
}

void UsageReport::rank(IdleJob job) {
  const auto place = std::ranges::upper_bound(idlest, unused_by(job), std::greater(), unused_by);
  idlest.insert(place, std::move(job));
  idlest.resize(std::min(idlest.size(), kMostIdleJobs));
}

}  // namespace bridle
