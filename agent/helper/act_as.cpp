#include <grp.h>
#include <sched.h>

#include "agent/helper/steps.h"
#include "common/base/files.h"

namespace bridle {

Status act_as(const ActAs& user) {
  // All are opened first, since the paths mean something else in another mount namespace.
  std::vector<Fd> namespaces;
  for (const auto& path : user.namespace_files) {
    namespaces.push_back(TRY(open_file(path, O_RDONLY)));
  }
  for (const auto& space : namespaces) {
    if (setns(space.get(), 0) != 0) {
      return fail_errno("cannot enter the caller's namespaces");
    }
  }
  const auto& [uid, gid, groups] = user.credentials;
  if (setgroups(groups.size(), groups.data()) != 0 || setresgid(gid, gid, gid) != 0 ||
      setresuid(uid, uid, uid) != 0) {
    return fail_errno("cannot become user {}", uid);
  }
  return {};
}

}  // namespace bridle
