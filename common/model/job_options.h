#pragma once

#include "common/model/limits.h"
#include "common/model/sharing.h"

namespace bridle {

// What can be asked for a job on the command line and in the site's [defaults] alike.
struct JobOptions {
  std::optional<std::string> name;
  Limits limits;
  std::vector<std::string> environment;  // NAME=VALUE, from --env
  Sharing sharing;
  BRIDLE_FIELDS(name, limits, environment, sharing);
};

}  // namespace bridle
