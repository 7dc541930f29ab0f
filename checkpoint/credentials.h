#pragma once

#include <sys/types.h>

#include <vector>

namespace bridle {

// Whom a job runs as, in the agent's state and in an image alike.
struct Credentials {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;

  static void fields(auto& self, auto&& field) {
    field("uid", self.uid);
    field("gid", self.gid);
    field("groups", self.groups);
  }
};

}  // namespace bridle
