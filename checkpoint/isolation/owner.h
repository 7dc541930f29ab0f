#pragma once

#include "checkpoint/formats/credentials.h"

namespace bridle::checkpoint {

// While this lives, the process has the owner's rights to files and no capability. The owner can neither
// signal nor trace it, since its real user is still root. It aborts rather than go on as the wrong user.
class AsOwner {
 public:
  explicit AsOwner(const Credentials& owner);
  AsOwner(const AsOwner&) = delete;
  AsOwner& operator=(const AsOwner&) = delete;
  ~AsOwner();
};

}  // namespace bridle::checkpoint
