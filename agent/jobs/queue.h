#pragma once

#include "agent/node.h"

// Applies the plan for the node's room to its top-level jobs. A nested job uses its parent's room.
namespace bridle {

// What is to become of a job that is not in the table yet.
struct Arrival {
  std::optional<std::string> reason_to_wait;
  // Makes room for it. Call this once the job has its id.
  std::function<void()> make_room;
};
// Whether a new job is queued if it cannot start now, and not refused.
bool may_wait(const Node& node, const Job& job);
// An error refuses the job.
Result<Arrival> plan_arrival(Node& node, const JobPtr& job);

// Whether a change of limits leaves the node within what it offers, where that must hold.
Status check_growth(const Node& node, const Job& job, const Limits& limits);

// Starts, resumes and preempts whatever the plan says, and repacks the gangs.
void review_room(Node& node);
void review_room_soon(Node& node);

// Finds what the node offers, by its settings and its own cgroups.
void measure_capacity(Node& node);

}  // namespace bridle
