// Where the operation of a virtual node waits for those of the others. Its agent and the controller pass the
// word.
#pragma once

#include "checkpoint/formats/formats.h"

namespace bridle::checkpoint {

// Says that this node has reached the stage, and returns once all have. It fails if another node has failed.
// It also fails if the controller or the agent is silent for long, since the job is frozen meanwhile.
Status await_other_nodes(const Order& order, JointStage stage);

}  // namespace bridle::checkpoint
