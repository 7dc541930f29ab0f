#pragma once

#include "agent/state/plans.h"
#include "common/proto/messages.h"

namespace bridle {

// The agent holds them, so this fails once it has gone.
Result<std::vector<Fd>> open_namespaces(const ActAs& user);

Status enter_namespaces(const std::vector<Fd>& namespaces);
// Gives up root for good.
Status become(const Credentials& user);

// Returns only if the command could not be started.
Refusal become_job(const LaunchPlan& plan);

// As the job's owner. Returns only if the plan's script could not be started.
Error exec_script(const LaunchPlan& plan);

Status deliver(const DeliveryPlan& plan);

}  // namespace bridle
