#pragma once

#include "agent/node.h"

namespace bridle {

// Reconciles the store with the kernel: takes up live jobs, finishes those that ended meanwhile, and undoes
// starts that were cut short.
Status recover(Node& node);

}  // namespace bridle
