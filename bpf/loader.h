#pragma once

#include <string>

#include "bpf/kernel_map.h"
#include "bpf/programs/layout.h"
#include "bpf/sampler.h"

namespace bridle {

// The pinned objects that the agent uses. bpf/programs says what each holds.
struct Pins {
  std::string directory;
  KernelMap<GroupId, JobTotals, BPF_F_LOCK> jobs;
  KernelMap<GroupId, ExitStatus> exits;
  KernelMap<pid_t, GroupId> leaders;
  KernelMap<uint64_t, GroupId> nested_memory;
  KernelMap<int, ProcessTag> tags;  // by pidfd
  KernelMap<uint32_t, SharedSettings> settings;
  Fd stray_alarm;
  Fd list_tasks;
  Fd list_strays;
};

// Opens the pins in an instance's directory, after loading the programs if no pins of this layout are there.
Result<Pins> open_pins(const std::string& instance_directory);

Status set_memory_sampling(const Pins& pins, bool on);

}  // namespace bridle
