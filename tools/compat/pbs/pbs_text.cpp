#include "tools/compat/pbs/pbs_text.h"

#include <fmt/ranges.h>

#include <array>

#include "common/text/array_text.h"
#include "common/text/file_patterns.h"
#include "tools/compat/dialects/pbs.h"
#include "tools/compat/programs/jobs.h"

namespace bridle::compat::pbs {
namespace {

using Attributes = std::vector<std::pair<std::string, std::string>>;

void add_time(Attributes& attributes, const char* name, std::optional<Time> time) {
  if (time) {
    attributes.emplace_back(name, format_moment(*time, "%a %b %e %T %Y"));
  }
}

void add_usage(Attributes& attributes, const JobBrief& job, const Usage& usage) {
  std::vector<std::string> hosts;
  hosts.reserve(job.nodes.size());
  for (const std::string& node : job.nodes) {
    hosts.push_back(fmt::format(
        "{}/0{}", node, job.slots > Cpus::whole(1) ? fmt::format("*{}", job.slots.milli / 1000) : ""));
  }
  attributes.insert(attributes.end(),
                    {{"exec_host", fmt::format("{}", fmt::join(hosts, "+"))},
                     {"resources_used.cput", clock_text(usage.cpu.value_or(Duration(0)))},
                     {"resources_used.ncpus", std::to_string(cpus_of(job))},
                     {"resources_used.walltime", clock_text(job.wall.value_or(Duration(0)))}});
  if (const auto peak = usage.sampled.peak_memory) {
    attributes.emplace_back("resources_used.mem", fmt::format("{}kb", peak->count >> 10));
  }
}

void add_requests(Attributes& attributes, const JobBrief& job) {
  if (job.memory) {
    attributes.emplace_back("Resource_List.mem",
                            fmt::format("{}mb", (job.memory->count >> 20) * job.node_count));
  }
  attributes.emplace_back("Resource_List.ncpus", std::to_string(cpus_of(job)));
  if (job.gpus > 0) {
    attributes.emplace_back("Resource_List.ngpus", std::to_string(*job.gpus * job.node_count));
  }
  attributes.emplace_back("Resource_List.nodect", std::to_string(job.node_count));
  attributes.emplace_back("Resource_List.select",
                          fmt::format("{}:ncpus={}", job.node_count, cpus_of(job) / job.node_count));
  if (job.wall_time) {
    attributes.emplace_back("Resource_List.walltime", clock_text(*job.wall_time));
  }
}

}  // namespace

std::string id_text(const JobId& id, bool is_array) {
  const auto index = index_of(id);
  return number_of(id) + (index ? fmt::format("[{}]", *index) : is_array ? "[]" : "");
}

char state_of(const JobBrief& job) {
  if (job.state == JobState::kEnded) {
    return index_of(job.id) ? 'X' : 'F';
  }
  if (job.array && job.started_at && job.state != JobState::kHeld) {
    return 'B';
  }
  if (is_placed(job)) {
    return job.state == JobState::kRunning ? 'R' : 'S';
  }
  return job.state != JobState::kQueued || !job.after.empty() ? 'H'
         : job.waits_for == WaitReason::kBegin                ? 'W'
                                                              : 'Q';
}

std::string clock_text(Duration duration) {
  const int64_t seconds = duration / std::chrono::seconds(1);
  return fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

int exit_status_of(const JobBrief& job) {
  constexpr int kSignalBase = 256;
  const auto own = std::to_array<std::pair<EndReason, int>>({{EndReason::kLaunchFailed, -1},
                                                             {EndReason::kNodeFailure, -20},
                                                             {EndReason::kMemory, -27},
                                                             {EndReason::kCpuTime, -28},
                                                             {EndReason::kWallTime, -29}});
  for (const auto& [reason, status] : own) {
    if (job.reason == reason) {
      return status;
    }
  }
  return job.signal || job.reason != EndReason::kExited ? kSignalBase + job.signal.value_or(SIGTERM)
                                                        : job.exit_code.value_or(0);
}

Attributes attributes_of(const JobBrief& job, const JobRecord& record) {
  Attributes attributes{{"Job_Name", name_of(job)},
                        {"Job_Owner", fmt::format("{}@{}", job.user, kServer)},
                        {"job_state", {state_of(job)}},
                        {"queue", queue_of(job)},
                        {"server", std::string(kServer)}};
  if (job.bank) {
    attributes.emplace_back("Account_Name", *job.bank);
  }
  add_time(attributes, "ctime", job.submitted_at);
  add_time(attributes, "qtime", job.submitted_at);
  add_time(attributes, "stime", job.started_at);
  add_time(attributes, "obittime", job.ended_at);
  add_time(attributes, "estimated.start_time", job.estimated_start);
  if (record.output && !job.array) {
    attributes.insert(attributes.end(),
                      {{"Error_Path", fmt::format("{}:{}", kServer, record.error.value_or(*record.output))},
                       {"Output_Path", fmt::format("{}:{}", kServer, *record.output)},
                       {"Join_Path", record.error ? "n" : "oe"}});
  }
  attributes.emplace_back("Hold_Types", job.waits_for == WaitReason::kOwnersHold   ? "u"
                                        : job.waits_for == WaitReason::kOthersHold ? "o"
                                        : job.after.empty()                        ? "n"
                                                                                   : "s");
  add_requests(attributes, job);
  if (is_placed(job)) {
    add_usage(attributes, job, record.usage);
  }
  if (job.array) {
    attributes.insert(
        attributes.end(),
        {{"array", "True"},
         {"array_indices_submitted", format_indexes(job.array->tasks)},
         {"array_indices_remaining", job.array->waiting.empty() ? "-" : format_indexes(job.array->waiting)}});
  }
  if (record.queueing && !record.queueing->conditions.empty()) {
    attributes.emplace_back("comment", "Not Running: " + record.queueing->conditions.front());
  }
  if (job.state == JobState::kEnded) {
    attributes.emplace_back("Exit_status", std::to_string(exit_status_of(job)));
  }
  return attributes;
}

}  // namespace bridle::compat::pbs
