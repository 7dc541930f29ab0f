#pragma once

#include "agent/state/plans.h"
#include "common/proto/messages.h"

namespace bridle {

// The agent holds them, so this fails once it has gone.
Result<std::vector<Fd>> open_namespaces(const ActAs& user);

// Enters the namespaces and gives up root for good.
Status act_as(const Credentials& user, const std::vector<Fd>& namespaces);

// Returns only if the command could not be started.
Refusal become_job(const LaunchPlan& plan);

Status deliver(const DeliveryPlan& plan);

}  // namespace bridle
