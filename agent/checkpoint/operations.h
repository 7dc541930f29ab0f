#pragma once

#include "agent/checkpoint/checkpoints.h"
#include "checkpoint/formats/formats.h"

namespace bridle::agent {

// Runs bridle-checkpoint, which goes on if the agent stops, and collects its outcome.

using OperationDone = std::function<void(const checkpoint::Outcome&)>;

checkpoint::Order base_order(const Core& core, checkpoint::Task task, const Credentials& owner,
                             const Namespaces& namespaces);
checkpoint::Order order_for(const Core& core, checkpoint::Task task, const Job& job);
std::string series_of_key(std::string_view key);

// A job's operation is stored with it. Without a job, nothing waits for it after a restart.
void run_operation(Checkpoints& checkpoints, const JobPtr& job, checkpoint::Order order, OperationDone done);
// Takes up an earlier agent's. False if there is none, or it never got its order.
bool rejoin_operation(Core& core, const JobPtr& job, const OperationDone& done);
// Slow.
checkpoint::Outcome run_operation_and_wait(const Checkpoints& checkpoints, const checkpoint::Order& order);

void clear_abandoned_work_directories(Core& core);

}  // namespace bridle::agent
