#pragma once

#include "agent/node.h"

// Preemptions and drains: each is announced to a job, and when its time comes the job meets its --on-preempt.
namespace bridle {

// Whether a drain concerns a job that has these terms from the controller, or none.
bool is_drained(const Node& node, const std::optional<Terms>& terms);

// The next preemption or drain of the top-level job that this one is, or is in.
std::optional<Stop> coming_stop(const Node& node, JobPtr job);
// That, or a sooner one that the controller is going to order.
std::optional<Stop> stop_to_announce(const Node& node, const JobPtr& job);

// Tells the job of that stop if it will still be there by then, and that one is called off.
void announce_stop(Node& node, const JobPtr& job, std::optional<Stop> stop);

void make_way(Node& node, const JobPtr& job, StopCause cause);

// How long a preemption of the job would wait for its warning to be heeded.
Duration notice_before_preemption(const Node& node, const JobPtr& job);
void preempt(Node& node, const JobPtr& job, Preemption preemption);

// Stores the drain, or that there is none, and applies it.
Status set_drain(Node& node, const std::optional<Drain>& drain);
Status recover_drain(Node& node);
// Why no job starts: "the node is being drained by root".
constexpr std::string_view kBeingDrained = "the node is being drained";
// Begins with that.
std::string drain_text(const Drain& drain);

}  // namespace bridle
