// Stands in for NVIDIA's management library: one whole GPU, and one that is divided into two MIG instances.
//
// The file that $NVML_STATE names has the figures of the whole one: percent busy, MiB in use and millijoules.
// Without that file the driver is broken.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSuccess = 0, kNotSupported = 3, kNotFound = 6, kLost = 15 };
enum Figure { kPercent, kMebibytes, kMillijoules, kFigures };

struct Device {
  unsigned minor;
  unsigned instance;  // 0 for a whole GPU
};

static const struct Device kDevices[] = {{0, 0}, {1, 0}, {1, 1}, {1, 2}};

// Negative if it cannot be read.
static int64_t figure(enum Figure which) {
  FILE* file = fopen(secure_getenv("NVML_STATE"), "re");
  if (file == NULL) {
    return -1;
  }
  char line[128];
  char* rest = fgets(line, sizeof(line), file);
  (void)fclose(file);
  int64_t value = -1;
  for (unsigned index = 0; rest != NULL && index <= which; ++index) {
    value = strtoll(rest, &rest, 10);
  }
  return value;
}

// NOLINTBEGIN(readability-identifier-naming): they are NVIDIA's names
int nvmlInit_v2(void) { return figure(kPercent) < 0 ? kLost : kSuccess; }

int nvmlShutdown(void) { return kSuccess; }

const char* nvmlErrorString(int result) { return result == kLost ? "GPU is lost" : "Unknown Error"; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 2;
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const struct Device** device) {
  *device = &kDevices[index];
  return kSuccess;
}

int nvmlDeviceGetMinorNumber(const struct Device* device, unsigned* minor) {
  *minor = device->minor;
  return kSuccess;
}

int nvmlDeviceGetMigMode(const struct Device* device, unsigned* current, unsigned* pending) {
  *current = *pending = 1;
  return device->minor == 1 ? kSuccess : kNotSupported;
}

int nvmlDeviceGetMaxMigDeviceCount(const struct Device* device, unsigned* count) {
  *count = device->minor == 1 ? 7 : 0;
  return kSuccess;
}

int nvmlDeviceGetMigDeviceHandleByIndex(const struct Device* device, unsigned index,
                                        const struct Device** instance) {
  *instance = index == 0 ? device + 1 : device + 2;
  return index == 0 || index == 3 ? kSuccess : kNotFound;
}

int nvmlDeviceGetGpuInstanceId(const struct Device* device, unsigned* id) {
  *id = device->instance;
  return kSuccess;
}

int nvmlDeviceGetComputeInstanceId(const struct Device* device, unsigned* id) {
  *id = 0;
  return device->instance > 0 ? kSuccess : kNotSupported;
}

int nvmlDeviceGetUUID(const struct Device* device, char* uuid, unsigned length) {
  return snprintf(uuid, length, "%s-%u", device->instance > 0 ? "MIG" : "GPU", device->instance) > 0
             ? kSuccess
             : kLost;
}

int nvmlDeviceGetUtilizationRates(const struct Device* device, unsigned* percent) {
  percent[0] = percent[1] = figure(kPercent);
  return device->instance > 0 ? kNotSupported : kSuccess;
}

int nvmlDeviceGetMemoryInfo(const struct Device* device, int64_t* bytes) {
  bytes[0] = INT64_C(80) << 30;
  bytes[2] = (device->instance > 0 ? 1 : figure(kMebibytes)) << 20;
  bytes[1] = bytes[0] - bytes[2];
  return kSuccess;
}

int nvmlDeviceGetTotalEnergyConsumption(const struct Device* device, int64_t* millijoules) {
  *millijoules = figure(kMillijoules);
  return device->instance > 0 ? kNotSupported : kSuccess;
}
// NOLINTEND(readability-identifier-naming)
