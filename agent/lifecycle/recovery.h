#pragma once

#include "agent/lifecycle/lifecycle.h"

namespace bridle::agent {

// Reconciles the store with the kernel: takes up live jobs, finishes those that ended meanwhile, and undoes
// starts that were cut short.
Status recover(Lifecycle& lifecycle);

}  // namespace bridle::agent
