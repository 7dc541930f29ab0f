#pragma once

#include "agent/node.h"

namespace bridle {

// The part of a start that looks for the job's image, and goes on from it.

// Whether a start must: the job may have an image, or a place for images to claim.
bool may_have_image(const Job& job);
// Likewise for any job for CRIU, which needs a follower.
bool starts_by_errand(const Job& job);
// CRIU restores a job from inside its cgroups, so those have room to spare until it has gone.
Limits limits_while_starting(const Job& job);
// For a job whose cgroups are ready. `launch` starts its command, if that is what it needs.
void restore_or_launch(Node& node, const JobPtr& job, const std::function<void()>& launch);

// A restore grants the time limits afresh, as far as the site's ceilings on the totals allow.
Status grant_afresh(const Node& node, Job& job);
// Whether the ceilings leave any to a job that has used so much.
Status check_has_time_left(const Node& node, const Job& job, const Uncharged& used);

// The first process of a job that has just been started under an init.
Status find_leader_under_init(Node& node, Job& job);
// Lets the init reap it, once it has exited.
void release_leader(Job& job);

}  // namespace bridle
