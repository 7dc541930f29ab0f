#pragma once

#include "agent/lifecycle/lifecycle.h"

// Preemptions and drains: each is announced to a job, and when its time comes the job meets its --on-preempt.
namespace bridle::agent {

// The next preemption or drain of the top-level job that this one is, or is in.
std::optional<Stop> coming_stop(const Core& core, JobPtr job);
// That, or a sooner one that the controller is going to order.
std::optional<Stop> stop_to_announce(const Core& core, const JobPtr& job);

// Tells the job of that stop if it will still be there by then, and that one is called off.
void announce_stop(Core& core, const JobPtr& job, std::optional<Stop> stop);

void preempt_now(Lifecycle& lifecycle, const JobPtr& job, StopCause cause);

// How long a preemption of the job would wait for its warning to be heeded.
Duration notice_before_preemption(const Core& core, const JobPtr& job);
void preempt(Lifecycle& lifecycle, const JobPtr& job, Preemption preemption);

}  // namespace bridle::agent
