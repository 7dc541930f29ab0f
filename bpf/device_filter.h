#pragma once

#include <sys/types.h>

#include <span>

#include "common/base/result.h"

namespace bridle {

struct DeviceNumber {
  bool block = false;
  dev_t number = 0;
};

// No process at or beneath the cgroup2 directory may open or make these devices, for as long as the directory
// exists, whether or not the agent runs. Other filters on it and above it still apply.
Status deny_devices(int cgroup_fd, std::span<const DeviceNumber> devices);

// Attaches to `to_fd` the device filters that govern `from_fd` and do not govern `to_fd` yet, so that a job
// keeps the restrictions of the cgroup that it came from. Does nothing on a host that cannot have filters.
Status copy_device_filters(int from_fd, int to_fd);

}  // namespace bridle
