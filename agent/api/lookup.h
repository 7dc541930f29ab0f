#pragma once

#include "agent/core/call.h"
#include "agent/scheduling/scheduler.h"

// Finds jobs for a caller, and shows only what the caller may see of them.
namespace bridle::agent {

Status may(const Core& core, const Call& call, Act act, std::optional<uid_t> owner = std::nullopt);

// The live job, or null for one that has ended. An id that names no job, or an act that the caller may not do
// to it, is an error.
Result<JobPtr> find_job(Core& core, const Call& call, const JobId& id);
// A job that has ended is an error too.
Result<JobPtr> find_live_job(Core& core, const Call& call, const JobId& id);

void redact_for(const Core& core, const Call& call, JobRecord& record);

// Looks at the caller, and then has the job accepted and the call answered.
void apply_as_caller(Scheduler& scheduler, const Call& call, Application application,
                     std::vector<std::string> environment);
Status apply_for_job(Scheduler& scheduler, const Call& call, Application application);

// Answers a request that made a job, once the job has begun, been queued or failed to start.
Status answer_when_started(Core& core, const Call& call, const JobId& id);

// An event that a request caused. `what` follows the caller's name: "cancelled it".
Event event_by(const Call& call, Open<EventKind> action, std::string_view what);
Verdict verdict_of(const Call& call, const JobId& job, Action action, std::string_view what);

}  // namespace bridle::agent
