// Whether an operator has stopped new jobs from starting here.
#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

// Whether a drain concerns a job that has these desired state from the controller, or none.
bool is_drained(const Core& core, const std::optional<DesiredState>& desired);

// Stores the drain, or that there is none.
Status store_drain(Core& core, const std::optional<Drain>& drain);
Status recover_drain(Core& core);

// "the node is being drained by root"
std::string drain_text(const Drain& drain);

}  // namespace bridle::agent
