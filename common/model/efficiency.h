// What a job used, as a share of what it asked for.
#pragma once

#include "common/model/job_record.h"

namespace bridle {

// Each is from 0 to 1, and absent if the job set no such limit or its use is unknown.
struct Efficiency {
  std::optional<double> cpu;
  std::optional<double> memory;
  std::optional<double> time;
  std::optional<double> gpu;
  BRIDLE_FIELDS(cpu, memory, time, gpu);
};

NodeUsage node_usage(std::string node, const Usage& usage);
// On an average node. For an array it is the average task's.
NodeUsage mean_usage(const JobRecord& record);
// One for each node of its latest attempt.
std::vector<NodeUsage> usage_by_node(const JobRecord& record);
// The step is taken to have had the whole of the job's slots on each of its nodes.
NodeUsage usage_of_step(const StepRecord& totals, size_t nodes);

Efficiency efficiency_of(const JobRecord& record);
Efficiency efficiency_of(const NodeUsage& used, const Limits& limits);

// The CPUs that it kept busy on average, and that it would have if none of its threads had had to wait.
double cpus_used(const NodeUsage& used);
double cpus_wanted(const NodeUsage& used);

enum class CpuVerdict {
  kEfficient,
  kWasteful,   // it left most of its slots idle
  kCrowded,    // it had more work than its own slots could do
  kThrottled,  // by its --cpus or --cores, or by a rule
  kStarved,    // other work had the CPUs that it was ready to use
};
BRIDLE_WORDS(CpuVerdict, "efficient", "wasteful", "crowded", "throttled", "starved");

std::optional<CpuVerdict> cpu_verdict(const JobRecord& record);
// Whether it has fewer --cores than slots, and keeps them busy.
bool is_held_back_by_cores(const JobRecord& record);
// The latest throttle that a rule put on it, or null.
const Event* throttle_event(const JobRecord& record);

// Its peak, with its swap and with the files that its processes had mapped, which need room under --mem too.
std::optional<Bytes> working_set(const JobRecord& record);

// Whether it was ended by its own --wall-time, and not by a stop time.
bool ran_out_of_time(const JobRecord& record);
void count_task(TaskUsage& used, const JobRecord& task);

}  // namespace bridle
