#pragma once

#include <span>

#include "common/model/job_brief.h"
#include "tools/client/client.h"
#include "tools/compat/dialects/draft.h"

// Finds the jobs that other systems' commands list and act on.
namespace bridle::compat {

// An empty list lets all through.
struct JobFilter {
  std::vector<JobId> ids;          // of jobs, arrays, tasks or ranges of tasks
  std::vector<std::string> users;  // names or uids
  std::vector<std::string> names;
  std::vector<std::string> queues;
  std::vector<std::string> banks;
  std::vector<std::string> nodes;

  // It also cuts an array's tasks down to those that are named.
  [[nodiscard]] bool admits(JobBrief& job) const;
};

Result<std::vector<JobId>> parse_job_ids(std::span<const std::string> lists);

// With the live jobs come the ended ones that the filter names. An array comes beside its live tasks.
Result<std::vector<JobBrief>> find_jobs(const JobFilter& filter);

// Whole records, of live jobs too: those that the filter names, or else those that had not ended by `since`.
// An array comes beside those of its tasks that are jobs.
Result<std::vector<JobRecord>> find_records(const JobFilter& filter, std::optional<Time> since);

// In order of their numbers, and then their indexes.
std::pair<uint64_t, int64_t> order_of(const JobId& id);

// One of an array's tasks that is not a job of its own.
JobBrief task_of(const JobBrief& array, int64_t index);

std::string name_of(const JobBrief& job);
std::string queue_of(const JobBrief& job);
std::optional<std::string> label_of(const JobBrief& job, std::string_view name);
int64_t cpus_of(const JobBrief& job);  // on all its nodes
bool is_placed(const JobBrief& job);   // or has been, if it has ended

// It says why any was refused, and returns 1 if so.
Result<int> act_on(std::span<const JobId> ids, const JobAction& action);

// The cluster's queues, each with its nodes, or the one that stands for a cluster with none.
Result<std::vector<QueueRecord>> fetch_queues(const std::vector<NodeRecord>& nodes);
// Those that run jobs, in their natural order.
Result<std::vector<NodeRecord>> fetch_nodes();

}  // namespace bridle::compat
