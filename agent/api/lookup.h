#pragma once

#include "agent/api/call.h"
#include "agent/launch/accept.h"
#include "enforce/policy/verdict.h"

// Finds jobs for a caller, and shows only what the caller may see of them.
namespace bridle {

Status may(const Node& node, const Call& call, Act act, std::optional<uid_t> owner = std::nullopt);

// The live job, or null for one that has ended. An id that names no job, or an act that the caller may not do
// to it, is an error.
Result<JobPtr> find_job(Node& node, const Call& call, const JobId& id, Act act);
// A job that has ended is an error too.
Result<JobPtr> find_live_job(Node& node, const Call& call, const JobId& id, Act act);

// With its events. A live job's end shows only once all that follows from it has been done.
JobRecord public_record(Node& node, const Job& job);
Result<JobRecord> stored_record(Node& node, const JobId& id);
void redact_for(const Node& node, const Call& call, JobRecord& record);

// Looks at the caller, and then has the job accepted and the call answered.
void apply_as_caller(Node& node, const Call& call, Application application,
                     std::vector<std::string> environment);
Status apply_for_job(Node& node, const Call& call, Application application);
Status check_paths(std::initializer_list<std::optional<std::string>> paths);

// Answers a request that made a job, once the job has begun, been queued or failed to start.
Status answer_when_started(Node& node, const Call& call, const JobId& id);

// An event that a request caused. `what` follows the caller's name: "cancelled it".
Event act_of(const Call& call, std::string action, std::string_view what);
Verdict verdict_of(const Call& call, const JobId& job, Action action, std::string_view what);

}  // namespace bridle
