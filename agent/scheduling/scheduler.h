#pragma once

#include "agent/lifecycle/lifecycle.h"
#include "enforce/policy/cores.h"
#include "enforce/policy/gangs.h"
#include "enforce/policy/room.h"

// Applies the plan for the node's room to its top-level jobs. A nested job uses its parent's room.
namespace bridle::agent {

// The gangs that run here, and whose turn it is. The cluster's have their turns from the controller.
struct GangState {
  std::vector<JobPtr> all;
  std::vector<JobPtr> local;   // the node's own
  std::vector<Party> parties;  // of those
  Party current;
  std::optional<Instant> turn_began;  // absent during a switch
  std::set<JobPtr> unsaved;           // frozen or thawed in this switch
  Watch timer;
  Watch cluster_timer;
};

struct Scheduler {
  Core& core;
  Lifecycle& lifecycle;
  Resources capacity;
  CoreList cores;     // that its jobs may use
  Topology topology;  // empty on a node that stands alone
  GangState gangs;
  std::set<Open<Rule>> said_once;
  Watch review_timer;
  std::vector<JobPtr> newly_queued;  // since the last review
  std::string closed_for;            // what kept all its own jobs waiting at the last review
};

// From then on it reviews the queue after each change that could matter.
void start_scheduling(Scheduler& scheduler);

// What is to become of a job that is not in the table yet.
struct Arrival {
  std::optional<Wait> wait;
  // Makes room for it. Call this once the job has its id.
  std::function<void()> make_room;
};
// An error refuses the job.
Result<Arrival> plan_arrival(Scheduler& scheduler, const JobPtr& job);

// Whether a change of limits leaves the node within what it offers, where that must hold.
Status check_growth(const Scheduler& scheduler, const Job& job, const Limits& limits);

// Starts, resumes and preempts whatever the plan says, and repacks the gangs.
void review_room(Scheduler& scheduler);
void review_room_soon(Scheduler& scheduler);

// Stores the drain, or that there is none, and applies it.
Status set_drain(Scheduler& scheduler, const std::optional<Drain>& drain);

// Finds what the node offers, by its settings and its own cgroups.
void measure_capacity(Scheduler& scheduler);

}  // namespace bridle::agent
