#pragma once

#include "agent/lifecycle/lifecycle.h"

namespace bridle::agent {

// Writes why a job was ended to its error file, and its record to its --report, as its owner; unless its
// foreground command is still there to do so. `done` is called in any case, and within a few seconds.
void deliver_ending(Lifecycle& lifecycle, const JobPtr& job, std::function<void()> done);

// Records it, and tells the owner of a running job: by a notice, and in its error file or else through its
// `bridle run`.
void tell_owner(Lifecycle& lifecycle, const JobPtr& job, Open<Rule> rule, const std::string& message,
                std::vector<Fact> evidence = {});

}  // namespace bridle::agent
