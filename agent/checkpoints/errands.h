#pragma once

#include "agent/node.h"
#include "checkpoint/formats.h"

namespace bridle {

// Runs bridle-checkpoint, which goes on if the agent stops, and collects its outcome.

using ErrandDone = std::function<void(const checkpoint::Outcome&)>;

checkpoint::Order base_order(const Node& node, checkpoint::Task task, const Credentials& owner,
                             const Namespaces& namespaces);
checkpoint::Order order_for(const Node& node, checkpoint::Task task, const Job& job);
std::string series_of_key(std::string_view key);

// A job's errand is stored with it. Without a job, nothing waits for it after a restart.
void run_errand(Node& node, const JobPtr& job, checkpoint::Order order, ErrandDone done);
// Takes up an earlier agent's. False if there is none, or it never got its order.
bool rejoin_errand(Node& node, const JobPtr& job, const ErrandDone& done);
// Slow.
checkpoint::Outcome run_errand_and_wait(const Node& node, const checkpoint::Order& order);

// Beside the job's own, so that stopping the agent's unit does not kill CRIU in mid-dump.
std::string errand_cgroup(const Node& node, const cgroup::Position& job);
std::optional<Transfer> progress_of_errand(const Job& job);
void clear_abandoned_desks(Node& node);

}  // namespace bridle
