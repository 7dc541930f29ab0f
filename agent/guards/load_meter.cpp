#include "agent/guards/load_meter.h"

#include <algorithm>
#include <cmath>

namespace bridle::agent {
namespace {

using namespace std::chrono_literals;

constexpr std::array<Duration, 3> kKernelWindows = {1min, 5min, 15min};

double averaged(double average, double value, Duration elapsed, Duration window) {
  return value + (average - value) * std::exp(-to_seconds(elapsed) / to_seconds(window));
}

double busy_share(const HostActivity& before, const HostActivity& after) {
  const int64_t all = std::max<int64_t>(after.all_ticks - before.all_ticks, 1);
  return std::clamp(static_cast<double>(after.busy_ticks - before.busy_ticks) / static_cast<double>(all), 0.0,
                    1.0);
}

}  // namespace

Duration LoadMeter::sampling_interval() const {
  const Duration shortest =
      std::min({settings_.interval, settings_.load_window, settings_.utilization_window});
  return std::clamp<Duration>(shortest / 6, 50ms, 5s);
}

Status LoadMeter::sample() {
  const HostActivity activity = TRY(read_host_activity());
  const Reading now{instant_now(), activity};
  const auto before = std::exchange(latest_, now);
  if (!before) {
    period_start_ = now;
    return {};
  }
  const Duration elapsed = now.at - before->at;
  const auto load = static_cast<double>(activity.load);
  // Where the kernel keeps an average for the window, that is the load, so it agrees with `uptime`.
  const size_t kernels = std::ranges::find(kKernelWindows, settings_.load_window) - kKernelWindows.begin();
  load_ = kernels < kKernelWindows.size() ? activity.load_averages.at(kernels)
                                          : averaged(load_.value_or(0), load, elapsed, settings_.load_window);
  utilization_ = averaged(utilization_.value_or(0), busy_share(before->activity, activity), elapsed,
                          settings_.utilization_window);
  load_sum_ += load;
  ++samples_;
  return {};
}

HostLoad LoadMeter::close_period() {
  const HostActivity& now = latest_.value().activity;
  const double mean_load = std::exchange(load_sum_, 0) / static_cast<double>(std::exchange(samples_, 0));
  // To a whole percentage, as LSF shows it. An average would otherwise never reach a threshold of 1.
  const HostLoad host{.cpus = now.cpus,
                      .load = load_.value_or(0),
                      .utilization = std::round(utilization_.value_or(0) * 100) / 100,
                      .period = period_so_far(),
                      .present_load = std::min(mean_load, static_cast<double>(now.load)),
                      .present_utilization = busy_share(period_start_.activity, now)};
  period_start_ = *latest_;
  return host;
}

}  // namespace bridle::agent
