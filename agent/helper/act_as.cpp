#include <grp.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <sys/syscall.h>

#include "agent/helper/steps.h"
#include "common/util/files.h"

namespace bridle {
namespace {

// Whoever holds a session keyring may read its keys, and the agent's may be that of root's login. The new one
// is made as root, since a user's quota has room for only 200.
Status leave_session_keyring() {
  const bool joined = syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) >= 0;
  // The kernel has no keyrings, or a container's filter keeps them from the job as well.
  return joined || errno == ENOSYS || errno == EPERM ? Status() : fail_errno("cannot make a session keyring");
}

}  // namespace

Result<std::vector<Fd>> open_namespaces(const ActAs& user) {
  std::vector<Fd> namespaces;
  for (const auto& path : user.namespace_files) {
    namespaces.push_back(TRY(open_file(path, O_RDONLY)));
    // Once the agent has gone, its pid may be anyone's. In a PID namespace, getppid would not say.
    const auto parent = keyed_number(TRY(read_file("/proc/self/status")), "PPid:");
    if (!path.starts_with(fmt::format("/proc/{}/", parent.value_or(0)))) {
      return fail("the agent has gone");
    }
  }
  return namespaces;
}

Status enter_namespaces(const std::vector<Fd>& namespaces) {
  for (const auto& space : namespaces) {
    if (setns(space.get(), 0) != 0) {
      return fail_errno("cannot enter the caller's namespaces");
    }
  }
  return {};
}

Status become(const Credentials& user) {
  TRY(leave_session_keyring());
  const auto& [uid, gid, groups] = user;
  if (setgroups(groups.size(), groups.data()) != 0 || setresgid(gid, gid, gid) != 0 ||
      setresuid(uid, uid, uid) != 0) {
    return fail_errno("cannot become user {}", uid);
  }
  // As at a login, so that the user's own keys are found.
  syscall(SYS_keyctl, KEYCTL_LINK, KEY_SPEC_USER_KEYRING, KEY_SPEC_SESSION_KEYRING);
  return {};
}

}  // namespace bridle
