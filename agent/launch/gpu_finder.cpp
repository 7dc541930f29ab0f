#include "agent/launch/gpu_finder.h"

#include <future>
#include <thread>

namespace bridle::agent {
namespace {

constexpr Duration kPatienceAtTheStart = std::chrono::seconds(20);
constexpr Duration kLookAgain = std::chrono::seconds(10);

Result<std::vector<Gpu>> list_gpus() { return TRY(Nvml::open())->gpus(); }

// No job may start without a filter for them, but a driver that hangs must not keep the agent from its jobs.
Result<std::vector<Gpu>> list_gpus_in_time() {
  std::packaged_task task(list_gpus);
  auto gpus = task.get_future();
  std::thread(std::move(task)).detach();
  return gpus.wait_for(kPatienceAtTheStart) == std::future_status::ready
             ? gpus.get()
             : fail("NVIDIA's driver does not answer; see whether `nvidia-smi` works");
}

}  // namespace

void GpuFinder::configure() {
  const DeviceSettings& devices = core_.settings.devices;
  const bool lacks_nvidias_nodes = std::ranges::any_of(devices.gpus, [](const std::string& path) {
    return path.starts_with("/dev/nvidia") && access(path.c_str(), F_OK) != 0;
  });
  if (!devices.finds_gpus) {
    take(std::vector<Gpu>());
    // The driver makes its nodes when they are first used.
    if (lacks_nvidias_nodes) {
      look();
    }
  } else if (core_.recovering) {
    take(list_gpus_in_time());
  } else {
    fill_in_settings();
    look();
  }
}

void GpuFinder::look() {
  if (!std::exchange(is_looking_, true)) {
    core_.queries.run(list_gpus, [this](const Result<std::vector<Gpu>>& gpus) {
      is_looking_ = false;
      if (core_.settings.devices.finds_gpus) {
        take(gpus);
      }
    });
  }
}

// One file may serve nodes with and without GPUs, so only a driver that fails makes the node unhealthy.
void GpuFinder::take(const Result<std::vector<Gpu>>& gpus) {
  outcome_ = gpus.map([](const auto& /*gpus*/) {});
  const bool has_none = !gpus && gpus.error().code == ENODEV && found_.empty();
  retry_ = gpus ? Watch() : core_.loop.after(has_none ? kLookAgain * 6 : kLookAgain, [this] { look(); });
  health_.set(HealthCheck::kGpus, has_none ? Status() : outcome_);
  if (gpus) {
    found_ = *gpus;
    fill_in_settings();
    core_.node_changed.notify();
  }
}

void GpuFinder::fill_in_settings() {
  DeviceSettings& devices = core_.settings.devices;
  if (!devices.finds_gpus) {
    return;
  }
  devices.gpus.clear();
  devices.instances.clear();
  for (const auto& [path, instance] : found_) {
    devices.gpus.push_back(path);
    if (instance) {
      devices.instances[path] = *instance;
    }
  }
}

}  // namespace bridle::agent
