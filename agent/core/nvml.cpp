#include "agent/core/nvml.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "common/util/files.h"

namespace bridle::agent {
namespace {

// Values of nvmlReturn_t.
constexpr int kNvmlSuccess = 0;
constexpr int kNvmlNotFound = 6;
constexpr int kNvmlDriverNotLoaded = 9;
constexpr int kNvmlFunctionNotFound = 13;

// The driver lists each capability with the minor number of its node: "gpu0/gi1/ci0/access 13".
Result<std::string> capability_node(const std::string& capability) {
  constexpr const char* kTable = "/proc/driver/nvidia-caps/mig-minors";
  const auto minor = keyed_number(TRY(read_file(kTable)), capability + "/access");
  if (!minor) {
    return fail("{} does not list the MIG instance {}", kTable, capability);
  }
  return fmt::format("/dev/nvidia-caps/nvidia-cap{}", *minor);
}

}  // namespace

template <typename... Arguments>
int Nvml::call(const char* name, Arguments... arguments) const {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
  return function != nullptr ? function(arguments...) : kNvmlFunctionNotFound;
}

template <typename... Arguments>
Status Nvml::require(const char* name, Arguments... arguments) const {
  const int result = call(name, arguments...);
  if (result == kNvmlSuccess) {
    return {};
  }
  auto* describe = reinterpret_cast<const char* (*)(int)>(dlsym(library_, "nvmlErrorString"));
  return Failure(Error{fmt::format("{} failed: {}; see whether `nvidia-smi` works", name,
                                   describe != nullptr ? describe(result) : std::to_string(result)),
                       result == kNvmlDriverNotLoaded ? ENODEV : 0});
}

// The library stays loaded, since it may have threads of its own.
Result<std::shared_ptr<const Nvml>> Nvml::open() {
  const auto nvml = std::make_shared<Nvml>();
  nvml->library_ = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE);
  if (nvml->library_ == nullptr) {
    return Failure(Error{fmt::format("{}; install NVIDIA's driver", dlerror()), ENODEV});
  }
  TRY(nvml->require("nvmlInit_v2"));
  nvml->is_initialised_ = true;
  unsigned count = 0;
  TRY(nvml->require("nvmlDeviceGetCount_v2", &count));
  for (unsigned index = 0; index < count; ++index) {
    TRY(nvml->add_gpu(index));
  }
  return nvml;
}

Nvml::~Nvml() {
  if (is_initialised_) {
    call("nvmlShutdown");
  }
  if (library_ != nullptr) {
    dlclose(library_);
  }
}

Status Nvml::add_gpu(unsigned index) {
  Device gpu = nullptr;
  unsigned minor = 0;
  TRY(require("nvmlDeviceGetHandleByIndex_v2", index, &gpu));
  TRY(require("nvmlDeviceGetMinorNumber", gpu, &minor));
  unsigned is_divided = 0;
  unsigned will_be_divided = 0;
  if (call("nvmlDeviceGetMigMode", gpu, &is_divided, &will_be_divided) != kNvmlSuccess || is_divided == 0) {
    gpus_.push_back({fmt::format("/dev/nvidia{}", minor)});
    devices_.push_back(gpu);
    return {};
  }
  unsigned places = 0;
  TRY(require("nvmlDeviceGetMaxMigDeviceCount", gpu, &places));
  for (unsigned place = 0; place < places; ++place) {
    Device instance = nullptr;
    if (call("nvmlDeviceGetMigDeviceHandleByIndex", gpu, place, &instance) != kNvmlNotFound) {
      TRY(require("nvmlDeviceGetMigDeviceHandleByIndex", gpu, place, &instance));
      TRY(add_instance(instance, minor));
    }
  }
  return {};
}

Status Nvml::add_instance(Device instance, unsigned minor) {
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
  std::array<char, 96> uuid{};
  TRY(require("nvmlDeviceGetGpuInstanceId", instance, &gpu_instance));
  TRY(require("nvmlDeviceGetComputeInstanceId", instance, &compute_instance));
  TRY(require("nvmlDeviceGetUUID", instance, uuid.data(), static_cast<unsigned>(uuid.size())));
  const std::string capability = fmt::format("gpu{}/gi{}", minor, gpu_instance);
  std::string path = TRY(capability_node(fmt::format("{}/ci{}", capability, compute_instance)));
  std::string outer = TRY(capability_node(capability));
  gpus_.push_back(
      {std::move(path), MigInstance{uuid.data(), {fmt::format("/dev/nvidia{}", minor), std::move(outer)}}});
  devices_.push_back(instance);
  return {};
}

GpuReading Nvml::read(const std::string& path) const {
  const auto gpu = std::ranges::find(gpus_, path, &Gpu::path);
  GpuReading reading;
  if (gpu == gpus_.end()) {
    return reading;
  }
  Device device = devices_[gpu - gpus_.begin()];
  if (std::array<unsigned, 2> percent{};  // of the GPU, and of its memory's bus
      call("nvmlDeviceGetUtilizationRates", device, percent.data()) == kNvmlSuccess) {
    reading.utilization = percent[0] / 100.0;
  }
  if (std::array<int64_t, 3> bytes{};  // in all, free and used
      call("nvmlDeviceGetMemoryInfo", device, bytes.data()) == kNvmlSuccess) {
    reading.memory = Bytes{bytes[2]};
  }
  if (int64_t energy = 0; call("nvmlDeviceGetTotalEnergyConsumption", device, &energy) == kNvmlSuccess) {
    reading.millijoules = energy;
  }
  return reading;
}

}  // namespace bridle::agent
