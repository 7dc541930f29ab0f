#pragma once

#include <set>

#include "agent/core/core.h"

// The site's managed devices. A GPU belongs to one job at a time; any other may be given to many.
namespace bridle::agent {

// Whether a job could ever have the devices that it asks for. A nested job chooses among its parent's, and
// has them all if it asks for none. What the site's defaults add to `asked` needs no grant.
Status check_devices(const Settings& settings, const Identity& caller, const Job* parent, const Limits& asked,
                     Limits& limits);

// None for a guest, which has what Slurm has granted.
const DeviceSettings& devices_managed_for(const Settings& settings, const Job& job);

// By --gpus and by name.
int64_t gpus_wanted(const DeviceSettings& site, const Limits& limits);

// Lists in `devices` the GPUs that `gpus` asks for. False, with nothing changed, if too few are free.
bool claim_gpus(const Core& core, Job& job);

// What the job must not open.
std::vector<std::string> denied_devices(const DeviceSettings& site, const Limits& limits);
// A filter goes by a device's number, which only its node tells.
Status check_devices_exist(const DeviceSettings& site);
Status install_device_filter(const cgroup::Group& group, const std::vector<std::string>& denied);
// Slow. Those of the device nodes that the process has open or mapped.
std::set<std::string> devices_held_by(pid_t pid, const std::vector<std::string>& paths);
// Slow. A filter only keeps a process from opening a device, so one that joins a job must have none open.
Status check_holds_none(pid_t pid, const std::vector<std::string>& denied);

// CUDA numbers the GPUs that a process can open from 0, whichever they are. It knows a MIG instance by its
// UUID.
std::optional<std::string> cuda_visible_devices(const DeviceSettings& site, const Limits& limits);

}  // namespace bridle::agent
