#pragma once

#include "enforce/policy/settings.h"

namespace bridle {

struct PlacementSettings {
  GangSettings gang;
};

}  // namespace bridle
