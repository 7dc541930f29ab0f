#pragma once

#include "agent/state/plans.h"
#include "common/proto/messages.h"

namespace bridle {

// Enters the user's namespaces and gives up root for good.
Status act_as(const ActAs& user);

// Returns only if the command could not be started.
Refusal become_job(const LaunchPlan& plan);

Status deliver(const DeliveryPlan& plan);

}  // namespace bridle
