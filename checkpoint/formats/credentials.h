#pragma once

#include <sys/types.h>

#include <vector>

#include "common/util/fields.h"

namespace bridle {

// Whom a job runs as, in the agent's state and in an image alike.
struct Credentials {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  BRIDLE_FIELDS(uid, gid, groups);
};

}  // namespace bridle
