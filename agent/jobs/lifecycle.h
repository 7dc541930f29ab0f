#pragma once

#include "agent/node.h"
#include "enforce/policy/verdict.h"

namespace bridle {

// The one place where a job changes phase: it stores the change, runs the new phase's entry action and tells
// those who wait. A trigger that means nothing in the job's phase is ignored.
void transition(Node& node, const JobPtr& job, Trigger trigger);

// Runs the entry action of the job's present phase, for a job that is new or has been taken up.
void enter_phase(Node& node, const JobPtr& job);

// The one place where verdicts are carried out and recorded.
void carry_out(Node& node, const Verdict& verdict);
// Settles why a job ends, ahead of carrying that verdict out.
void decide_end(Node& node, Job& job, const Verdict& verdict);

// The entry actions, for lifecycle.cpp alone.
void enter_queued(Node& node, const JobPtr& job);
void enter_starting(Node& node, const JobPtr& job);
void enter_clearing(Node& node, const JobPtr& job);
void enter_running(Node& node, const JobPtr& job);
void enter_ending(Node& node, const JobPtr& job);
void enter_killing(Node& node, const JobPtr& job);
void enter_finishing(Node& node, const JobPtr& job);
void enter_ended(Node& node, const JobPtr& job);

}  // namespace bridle
