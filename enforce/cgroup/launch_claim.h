#pragma once

#include <sys/xattr.h>

#include <cerrno>

#include "common/util/result.h"

namespace bridle::cgroup {

// True for the first caller only, over the whole life of the directory. A spawned process and an agent that
// has restarted settle by it whether the job has begun. It is inline so that the helper need not load
// libcgroup.
inline Result<bool> claim_launch(int directory_fd) {
  if (fsetxattr(directory_fd, "user.bridle.launch", "1", 1, XATTR_CREATE) == 0) {
    return true;
  }
  if (errno == EEXIST) {
    return false;
  }
  return fail_errno("cannot mark the job's cgroup");
}

}  // namespace bridle::cgroup
