#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

// Sends the warnings that are due, and sets the job's timer for the next.
void review_warnings(Core& core, const JobPtr& job);

// The longest notice that the job, or one nested in it, has asked for.
Duration notice_wanted(const Core& core, const JobPtr& job);

// Has each of the job's steps pass the signal on to its commands. Returns how many did.
size_t signal_steps(const Core& core, const Job& job, int signal);

}  // namespace bridle::agent
