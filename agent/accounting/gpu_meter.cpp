#include "agent/accounting/gpu_meter.h"

#include "agent/core/event_log.h"
#include "agent/core/nvml.h"

namespace bridle::agent {
namespace {

constexpr Duration kGpuInterval = std::chrono::seconds(1);
constexpr int kSamplesBetweenSaves = 60;

// A worker has `nvml` for as long as a sample takes.
struct Meter {
  std::optional<std::shared_ptr<const Nvml>> nvml;  // null if it could not be opened
  Instant sampled_at = instant_now();
  int samples = 0;
};

using Readings = std::vector<GpuReading>;

std::vector<std::string> gpus_of(const Core& core, const Job& job) {
  std::vector<std::string> gpus =
      job.is_active() && !job.record.parent ? job.record.limits.devices : std::vector<std::string>();
  std::erase_if(gpus, [&](const std::string& path) {
    return std::ranges::count(core.settings.devices.gpus, path) == 0;
  });
  return gpus;
}

// Unknown if any part of it is.
template <typename T>
std::optional<T> sum_of(const Readings& readings, std::optional<T> GpuReading::*figure) {
  std::optional<T> sum = T{};
  for (const GpuReading& reading : readings) {
    sum = sum && reading.*figure ? std::optional(*sum + *(reading.*figure)) : std::nullopt;
  }
  return sum;
}

void add_sample(Attempt& attempt, const Readings& readings, Duration interval) {
  GpuUsage& usage = attempt.gpu ? *attempt.gpu : attempt.gpu.emplace();
  const auto busy = sum_of(readings, &GpuReading::utilization);
  usage.utilization = busy ? std::optional(*busy / static_cast<double>(readings.size())) : std::nullopt;
  if (busy) {
    usage.sampled += interval * std::ssize(readings);
    usage.busy += std::chrono::round<Duration>(interval * *busy);
  }
  usage.memory = sum_of(readings, &GpuReading::memory);
  usage.peak_memory = std::max(usage.peak_memory, usage.memory);
  if (const auto counter = sum_of(readings, &GpuReading::millijoules)) {
    const int64_t spent = *counter - std::exchange(attempt.gpu_millijoules, counter).value_or(*counter);
    usage.energy_joules =
        usage.energy_joules.value_or(0) + static_cast<double>(std::max<int64_t>(spent, 0)) / 1000;
  }
}

void sample(Accounting& accounting, const std::shared_ptr<Meter>& meter) {
  Core& core = accounting.core;
  std::map<JobPtr, std::vector<std::string>> held;
  for (const JobPtr& job : core.jobs.unqueued()) {
    if (auto gpus = gpus_of(core, *job); !gpus.empty()) {
      held[job] = std::move(gpus);
    }
  }
  accounting.is_metering_gpus = !held.empty();
  if (held.empty()) {
    core.queries.run([meter] { meter->nvml.reset(); });
    return;
  }
  core.queries.run(
      [meter, held] {
        meter->nvml = meter->nvml ? meter->nvml : Nvml::open().value_or(nullptr);
        std::map<JobPtr, Readings> readings;
        for (const auto& [job, gpus] : held) {
          for (const std::string& path : gpus) {
            readings[job].push_back(*meter->nvml ? (*meter->nvml)->read(path) : GpuReading());
          }
        }
        return readings;
      },
      [&accounting, meter](const std::map<JobPtr, Readings>& readings) {
        const Instant now = instant_now();
        const Instant last = std::exchange(meter->sampled_at, now);
        const bool saves = ++meter->samples % kSamplesBetweenSaves == 0;
        for (const auto& [job, own] : readings) {
          Attempt& attempt = job->runtime.attempt;
          if (job->is_active()) {
            add_sample(attempt, own, now - std::max(last, attempt.started.value_or(last)));
          }
          if (job->is_active() && saves) {
            save_eventually(accounting.core, *job);
          }
        }
        accounting.gpu_timer =
            accounting.core.loop.after(kGpuInterval, [&accounting, meter] { sample(accounting, meter); });
      });
}

}  // namespace

void keep_metering_gpus(Accounting& accounting, const Job& job) {
  if (!accounting.is_metering_gpus && !gpus_of(accounting.core, job).empty()) {
    sample(accounting, std::make_shared<Meter>());
  }
}

}  // namespace bridle::agent
