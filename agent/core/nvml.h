#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/util/handles.h"
#include "common/util/result.h"
#include "enforce/policy/settings.h"

// NVIDIA's management library, which comes with its driver and so is loaded at run time. Every call can
// stall.
namespace bridle::agent {

struct Gpu {
  std::string path;  // of its device node
  std::optional<MigInstance> instance;
};

// What is absent, the device does not tell. A MIG instance tells only its memory.
struct GpuReading {
  std::optional<double> utilization;
  std::optional<Bytes> memory;
  std::optional<int64_t> millijoules;  // since the driver was loaded
};

// It holds the GPUs open, which keeps their driver from being reloaded, so keep one only while it is needed.
class Nvml {
 public:
  // The error's code is ENODEV on a host that has no library, no driver or no GPU.
  static Result<std::shared_ptr<const Nvml>> open();
  Nvml() = default;
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  // Each whole GPU, or else its instances.
  [[nodiscard]] const std::vector<Gpu>& gpus() const { return gpus_; }
  [[nodiscard]] GpuReading read(const std::string& path) const;

 private:
  using Device = void*;

  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const;
  template <typename... Arguments>
  Status require(const char* name, Arguments... arguments) const;
  Status add_gpu(unsigned index);
  Status add_instance(Device instance, unsigned minor);

  void* library_ = nullptr;
  bool is_initialised_ = false;
  std::vector<Gpu> gpus_;
  std::vector<Device> devices_;  // in the same order
};

}  // namespace bridle::agent
