#pragma once

#include <sys/types.h>

#include <span>

#include "common/util/result.h"

namespace bridle {

struct DeviceNumber {
  bool block = false;
  dev_t number = 0;
};

// No process at or beneath the cgroup2 directory may open or make these devices, for as long as the directory
// exists, whether or not the agent runs. Other filters on it and above it still apply.
Status deny_devices(int cgroup_fd, std::span<const DeviceNumber> devices);

}  // namespace bridle
