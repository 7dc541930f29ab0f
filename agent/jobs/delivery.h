#pragma once

#include "agent/node.h"

namespace bridle {

// Writes why a job was ended to its error file, and its record to its --report, as its owner; unless its
// foreground command is still there to do so. `done` is called in any case, and within a few seconds.
void deliver_ending(Node& node, const JobPtr& job, std::function<void()> done);

// Records it, and tells the owner of a running job: by a notice, and in its error file or else through its
// `bridle run`.
void tell_owner(Node& node, const JobPtr& job, std::string rule, const std::string& message);

// The job's record with all its events, stored or not.
JobRecord whole_record(Node& node, const Job& job);

}  // namespace bridle
