#pragma once

#include <span>

#include "agent/state/standing.h"
#include "enforce/cgroup/layout.h"

// Changes users' slices through systemd. Each call waits for the bus, so it is work for a worker.
namespace bridle::agent {

constexpr std::string_view kCpuQuota = "CPUQuotaPerSecUSec";
constexpr std::string_view kMemoryMax = "MemoryMax";
constexpr std::string_view kReadRate = "IOReadBandwidthMax";
constexpr std::string_view kWriteRate = "IOWriteBandwidthMax";

// Fills in the site's values, and ours, which are never looser.
Status prepare(SliceChange& change);
// Reads the limit back from the kernel, since systemd only logs a write that fails.
Status impose(const cgroup::Layout& layout, const SliceChange& change);
// Puts the site's values back, unless the site has changed them since.
Status undo(const SliceChange& change);
// systemd notices that a drop-in has gone only when it reloads, which is costly, so call this once after many
// undos. A slice that has stopped is read afresh anyway.
Status forget_drop_ins(const cgroup::Layout& layout, std::span<const SliceChange> undone);

}  // namespace bridle::agent
