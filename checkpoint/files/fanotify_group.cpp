#include "checkpoint/files/fanotify_group.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sys/fanotify.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>
#include <tuple>

namespace bridle::checkpoint {

// The kernel allows each user 128 groups, root too, and a node may have more jobs than that. So each process
// has them counted under an id of its own, beyond those that systems give out.
Fd make_fanotify_group(unsigned kind) {
  constexpr uid_t kFirstUnusedId = 0xf0000000;
  const uid_t user = geteuid();
  const int bits = prctl(PR_GET_SECUREBITS);
  prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP);
  std::ignore = seteuid(kFirstUnusedId + getpid());
  Fd group(fanotify_init(kind | FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE | FAN_UNLIMITED_MARKS,
                         O_RDONLY | O_LARGEFILE | O_CLOEXEC | O_NONBLOCK));
  if (seteuid(user) != 0) {
    std::abort();
  }
  prctl(PR_SET_SECUREBITS, bits);
  return group;
}

}  // namespace bridle::checkpoint
