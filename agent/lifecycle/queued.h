// A job that waits to start.
#pragma once

#include "agent/launch/launcher.h"

namespace bridle::agent {

// Whether a new job is queued if it cannot start now, and not refused.
bool may_wait(const Launcher& launcher, const Job& job);

}  // namespace bridle::agent
