#pragma once

#include "agent/node.h"

// A job is frozen for as long as it has any hold.
namespace bridle {

bool has_hold(const Job& job, Hold hold);
// A rule vacated it, and holds it until the host has recovered.
bool awaits_relief(const Job& job);
// Whether it has a hold other than its gang's turns and its parent's, which come and go too often to
// announce.
bool is_set_aside(const Job& job);

// Changes the freezer and the job's clock at once, with those of its nested jobs. The caller stores the job,
// with `holds_changed`.
void set_hold(Node& node, const JobPtr& job, Hold hold, bool held);
void holds_changed(Node& node, const JobPtr& job);

// Makes the freezer and the clock agree with the job's holds and phase. A job that is ending loses its holds.
void apply_holds(Node& node, const JobPtr& job);

Duration suspended_time(const Job& job, Instant now);

// Calls `done(true)` when the kernel has frozen all the jobs, or they need not be frozen any more, and
// `done(false)` if that takes longer than `patience`. `timer` must live as long as the wait is wanted.
void await_frozen(Node& node, std::vector<JobPtr> jobs, Duration patience, Watch& timer,
                  std::function<void(bool)> done);

}  // namespace bridle
