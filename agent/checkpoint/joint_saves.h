// A virtual node's share in the saves of its job. It never saves by itself: it tells the controller of its
// wish, and follows the order that all nodes then get. See docs/architecture.md.
#pragma once

#include "agent/checkpoint/checkpoints.h"
#include "checkpoint/formats/formats.h"

namespace bridle::agent {

void wish_for_save(Checkpoints& checkpoints, const JobPtr& job, const Verdict& verdict);
std::optional<SaveWish> wish_of(const Job& job);

// Does whatever the desired state asks for now. It may be called at any time.
void follow_joint_order(Checkpoints& checkpoints, const JobPtr& job);

// When this node's operation has ended, or could not begin.
void end_joint_dump(Checkpoints& checkpoints, const JobPtr& job, const checkpoint::Outcome& outcome);

}  // namespace bridle::agent
