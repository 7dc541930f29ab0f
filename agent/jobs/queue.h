#pragma once

#include "agent/node.h"

// Shares out the node's slots, memory and GPUs among top-level jobs. A nested job uses its parent's.
namespace bridle {

// For a job that is not in the table yet: nothing if it may start now, or else why it must wait. An error
// refuses it.
Result<std::optional<std::string>> reason_to_wait(Node& node, Job& job);

// Whether a change of limits leaves the node within what it offers, where the site asks for that.
Status check_growth(const Node& node, const Job& job, const Limits& limits);

// Starts the queued jobs that there is room for, in their order.
void review_room_soon(Node& node);

struct Capacity {
  Cpus slots;
  Bytes memory;
};
Capacity capacity_of(const Node& node);

}  // namespace bridle
