#pragma once

#include "agent/node.h"

namespace bridle {

// A request for a job, with what has been found out about its processes.
struct Application {
  Identity caller;
  Identity owner;  // differs where root adopts another's process
  std::string token;
  JobOptions options;
  std::optional<std::string> default_output_directory;
  // With its command, origin and, unless it is a spawn, its leader.
  JobPtr job;
  std::vector<Event> events;  // for its record, if it is accepted
};

// Finds the job a place and its limits, stores it, and starts or queues it. If the token has made a job
// before, the answer is that job's id.
void accept(Node& node, Application application, std::function<void(Result<JobId>)> done);

// What the job's first process must be given.
std::vector<std::string> job_environment(const Node& node, const Job& job);

// How many descriptors the agent may open.
int64_t descriptor_limit();

}  // namespace bridle
