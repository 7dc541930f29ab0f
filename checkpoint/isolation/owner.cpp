#include "checkpoint/isolation/owner.h"

#include <grp.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace bridle::checkpoint {

AsOwner::AsOwner(const Credentials& owner) {
  if (setgroups(owner.groups.size(), owner.groups.data()) != 0 || setegid(owner.gid) != 0 ||
      seteuid(owner.uid) != 0) {
    std::abort();
  }
}

AsOwner::~AsOwner() {
  const int code = errno;
  if (seteuid(0) != 0 || setegid(0) != 0 || setgroups(0, nullptr) != 0) {
    std::abort();
  }
  errno = code;
}

}  // namespace bridle::checkpoint
