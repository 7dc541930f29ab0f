#pragma once

#include "agent/node.h"

// From a job's last process to its final record, and the removal of all else.
namespace bridle {

// Makes the record final, with whatever usage and exit status it has by now.
void conclude(Node& node, const JobPtr& job);
// The same, without the change of phase.
void finalise_record(Node& node, Job& job);

// Slow. Removes a job's cgroups and what the sampler holds of it.
Status dismantle(const Node& node, const cgroup::Position& position,
                 const std::shared_ptr<const cgroup::Group>& group);

// Takes a job out of the table, once the store and the kernel are done with it.
void release(Node& node, const JobPtr& job);

// For a step that has failed: runs the phase's entry action again in a while.
void retry_phase(Node& node, const JobPtr& job);

}  // namespace bridle
