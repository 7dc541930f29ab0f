#include "tools/compat/slurm/slurm_text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/text/array_text.h"
#include "common/text/file_patterns.h"
#include "common/text/node_ranges.h"
#include "common/util/text.h"
#include "tools/compat/programs/jobs.h"

namespace bridle::compat::slurm {
namespace {

constexpr auto kStates = std::to_array<StateName>(
    {{"PD", "PENDING"},      {"R", "RUNNING"},       {"S", "SUSPENDED"},      {"CD", "COMPLETED"},
     {"F", "FAILED"},        {"CA", "CANCELLED"},    {"TO", "TIMEOUT"},       {"OOM", "OUT_OF_MEMORY"},
     {"PR", "PREEMPTED"},    {"NF", "NODE_FAIL"},    {"BF", "BOOT_FAIL"},     {"CF", "CONFIGURING"},
     {"CG", "COMPLETING"},   {"DL", "DEADLINE"},     {"RD", "RESV_DEL_HOLD"}, {"RF", "REQUEUE_FED"},
     {"RH", "REQUEUE_HOLD"}, {"RQ", "REQUEUED"},     {"RS", "RESIZING"},      {"RV", "REVOKED"},
     {"SI", "SIGNALING"},    {"SE", "SPECIAL_EXIT"}, {"SO", "STAGE_OUT"},     {"ST", "STOPPED"}});

std::string_view code_of_end(const JobBrief& job) {
  switch (job.reason.value_or(EndReason::kCancelled)) {
    case EndReason::kExited:
      return job.exit_code == 0 ? "CD" : "F";
    case EndReason::kSignaled:
    case EndReason::kLaunchFailed:
      return "F";
    case EndReason::kCpuTime:
    case EndReason::kWallTime:
      return "TO";
    case EndReason::kMemory:
      return "OOM";
    case EndReason::kMemoryPressure:
    case EndReason::kPreempted:
    case EndReason::kDrained:
      return "PR";
    case EndReason::kNodeFailure:
      return "NF";
    case EndReason::kCancelled:
    case EndReason::kCpuOffender:
    case EndReason::kIdle:
      return "CA";
  }
  return "F";
}

}  // namespace

StateName state_of(const JobBrief& job) {
  const std::string_view code = job.state == JobState::kEnded       ? code_of_end(job)
                                : job.array                         ? "PD"
                                : job.state == JobState::kRunning   ? "R"
                                : job.state == JobState::kSuspended ? "S"
                                                                    : "PD";
  return *std::ranges::find(kStates, code, &StateName::code);
}

Result<std::vector<std::string_view>> parse_states(const std::vector<std::string>& words) {
  std::vector<std::string_view> names;
  for (const std::string& word : words) {
    const size_t before = names.size();
    for (const StateName& state : kStates) {
      names.insert(
          names.end(),
          same_word(word, state.code) || same_word(word, state.name) || same_word(word, "all") ? 1 : 0,
          state.name);
    }
    if (names.size() == before) {
      return fail(
          "{} is no state of a job; the usual ones are PENDING, RUNNING, COMPLETED, FAILED, CANCELLED and "
          "TIMEOUT",
          quote(word));
    }
  }
  return names;
}

std::string_view reason_of(const JobBrief& job) {
  const auto waits = std::to_array<std::pair<WaitReason, std::string_view>>(
      {{WaitReason::kOwnersHold, "JobHeldUser"},
       {WaitReason::kOthersHold, "JobHeldAdmin"},
       {WaitReason::kDependency, "Dependency"},
       {WaitReason::kQueue, "PartitionDown"},
       {WaitReason::kBegin, "BeginTime"},
       {WaitReason::kArrayLimit, "JobArrayTaskLimit"},
       {WaitReason::kLimit, "AssociationResourceLimit"},
       {WaitReason::kResources, "Resources"},
       {WaitReason::kPriority, "Priority"}});
  for (const auto& [reason, word] : waits) {
    if (job.waits_for == reason) {
      return word;
    }
  }
  const std::string_view code = state_of(job).code;
  return job.state == JobState::kCheckpointed     ? "Checkpointed"
         : job.reason == EndReason::kLaunchFailed ? "JobLaunchFailure"
         : code == "F"                            ? "NonZeroExitCode"
         : code == "TO"                           ? "TimeLimit"
         : code == "OOM"                          ? "OutOfMemory"
         : code == "NF"                           ? "NodeDown"
                                                  : "None";
}

std::string indexes_text(const JobBrief& job) {
  if (!job.array) {
    const auto index = index_of(job.id);
    return index ? std::to_string(*index) : "N/A";
  }
  // Tools that read these lists know no step within a range.
  constexpr int64_t kMostSpeltOut = 1000;
  IndexSet tasks;
  for (const IndexRange& range : job.array->waiting.ranges) {
    const bool is_spelt_out = range.step > 1 && range.size() <= kMostSpeltOut;
    for (int64_t index = range.first; index <= (is_spelt_out ? range.last : range.first);
         index += range.step) {
      tasks.ranges.push_back(is_spelt_out ? IndexRange{index, index} : range);
    }
  }
  return format_indexes(tasks) + (job.array->limit ? fmt::format("%{}", *job.array->limit) : "");
}

std::string id_text(const JobBrief& job) {
  return job.array ? fmt::format("{}_[{}]", number_of(job.id), indexes_text(job))
                   : job.id.text.substr(kClusterPrefix.size());
}

// Slurm puts the signal by which it ended a job on the job's steps.
std::string exit_text(const JobBrief& job) {
  return job.reason == EndReason::kExited || job.reason == EndReason::kSignaled
             ? fmt::format("{}:{}", job.signal ? 0 : job.exit_code.value_or(0), job.signal.value_or(0))
         : job.reason == EndReason::kMemory       ? "0:125"
         : job.reason == EndReason::kLaunchFailed ? "1:0"
                                                  : "0:0";
}

std::string dependency_text(const JobBrief& job) {
  constexpr std::array kKinds{"afterok", "afternotok", "afterany", "after", "aftercorr"};
  std::vector<std::string> items;
  items.reserve(job.after.size());
  for (const Dependency& each : job.after) {
    items.push_back(fmt::format("{}:{}(unfulfilled)", kKinds.at(static_cast<size_t>(each.kind)),
                                each.job.text.substr(kClusterPrefix.size())));
  }
  return items.empty() ? "(null)" : fmt::format("{}", fmt::join(items, ","));
}

std::string nodes_text(const JobBrief& job) { return is_placed(job) ? format_node_ranges(job.nodes) : ""; }

std::string tres_text(const JobBrief& job) {
  return fmt::format("cpu={}{}{},node={}", cpus_of(job),
                     job.gpus > 0 ? fmt::format(",gres/gpu={}", *job.gpus * job.node_count) : "",
                     job.memory ? ",mem=" + size_text({job.memory->count * job.node_count}) : "",
                     job.node_count);
}

int64_t tasks_of(const JobBrief& job) {
  return parse_whole(label_of(job, "tasks").value_or("")).value_or(job.node_count);
}

Duration elapsed_of(const JobBrief& job) {
  return is_placed(job) ? job.wall.value_or(Duration(0)) : Duration(0);
}

std::optional<Time> start_of(const JobBrief& job) {
  return is_placed(job) ? job.started_at : job.estimated_start;
}

std::optional<Time> end_of(const JobBrief& job) {
  if (job.state == JobState::kEnded || !job.wall_time || !start_of(job)) {
    return job.ended_at;
  }
  return (is_placed(job) ? time_now() - elapsed_of(job) : *start_of(job)) + *job.wall_time;
}

std::string full_clock(Duration duration) {
  const int64_t seconds = std::max<int64_t>(duration / std::chrono::seconds(1), 0);
  return fmt::format("{}{:02}:{:02}:{:02}", seconds >= 86400 ? fmt::format("{}-", seconds / 86400) : "",
                     seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
}

std::string short_clock(Duration duration) {
  const std::string text = full_clock(duration);
  return text.substr(std::min<size_t>(text.find_first_not_of("0:"), 4));
}

std::string date_text(std::optional<Time> time, std::string_view if_unknown) {
  const char* format = std::getenv("SLURM_TIME_FORMAT");
  return time ? format_moment(
                    *time, format != nullptr && std::string_view(format).find('%') != std::string_view::npos
                               ? format
                               : "%FT%T")
              : std::string(if_unknown);
}

std::string size_text(Bytes size) {
  // It keeps the smaller unit unless the larger one gives a whole number or a half.
  double amount = as_real(Bytes{(size.count + 1023) >> 10});
  size_t unit = 0;
  for (; unit < 4 && amount >= 1024 && std::fmod(amount, 512) == 0; ++unit) {
    amount /= 1024;
  }
  return size.count == 0 ? "0"
                         : fmt::format("{:.{}f}{}", amount, amount == std::floor(amount) ? 0 : 2,
                                       std::string_view("KMGTP").at(unit));
}

StateName state_of(const NodeRecord& node) {
  const bool is_busy = node.free_cpus < node.cpus;
  if (node.state == NodeState::kUp) {
    return !is_busy                          ? StateName{"idle", "idle"}
           : node.free_cpus < Cpus::whole(1) ? StateName{"alloc", "allocated"}
                                             : StateName{"mix", "mixed"};
  }
  return node.state == NodeState::kDown ? StateName{"down*", "down*"}
         : is_busy                      ? StateName{"drng", "draining"}
                                        : StateName{"drain", "drained"};
}

std::string_view availability_of(const QueueRecord& queue) {
  return queue.stopped && queue.closed ? "inactive" : queue.stopped ? "down" : queue.closed ? "drain" : "up";
}

std::string gres_text(int64_t gpus, std::string_view if_none) {
  return gpus > 0 ? fmt::format("gpu:{}", gpus) : std::string(if_none);
}

}  // namespace bridle::compat::slurm
