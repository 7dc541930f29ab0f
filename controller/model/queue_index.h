// The live jobs, filed by what a plan needs of them, so that it never has to walk the whole queue.
#pragma once

#include <map>

#include "common/model/job_brief.h"
#include "controller/model/cluster_job.h"

namespace bridle::controller {

// A job's number, and then a task's index. An array stands for its waiting tasks, and so follows the others.
using Arrival = std::pair<int64_t, int64_t>;
using JobsByArrival = std::map<Arrival, ClusterJobPtr>;

// Jobs that may start, have one owner and priority, and ask for much the same. While the first few have to
// wait, so do the rest.
struct QueueLine {
  std::string kind;
  JobsByArrival jobs;
  int64_t depth = 0;  // how many the next plan is to see, if more than usual
  // Of the last one that a plan has seen.
  std::vector<std::string> waiting_for;
  std::optional<WaitReason> reason;
};

struct QueueIndex {
  JobsByArrival unfiled;  // they have changed, or what they wait for has
  JobsByArrival placed;
  std::map<std::string, QueueLine> lines;  // by kind
  int64_t in_lines = 0;
  // They let their own tasks go, by a limit or by another array's progress.
  JobsByArrival paced_arrays;
  JobsByArrival singled_out;  // from the back of their lines, since a survey has found room for them
  // Either may name a job that no longer waits for that.
  std::map<JobId, std::set<JobId>> dependents;
  std::set<std::pair<Time, JobId>> sleepers;
};

}  // namespace bridle::controller
