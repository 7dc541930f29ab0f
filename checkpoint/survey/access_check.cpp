#include "checkpoint/survey/access_check.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <set>

#include "checkpoint/isolation/owner.h"
#include "checkpoint/survey/kernel_files.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::checkpoint {
namespace {

int access_needed(const Holding& holding) {
  if (holding.kind == Holding::Kind::kPlace) {
    return X_OK;
  }
  return (holding.reads ? R_OK : 0) | (holding.writes ? W_OK : 0);
}

// A deleted file goes into the image, which its owner may read, however the job holds it.
int access_checked(const Holding& holding) {
  return access_needed(holding) |
         (holding.status.st_nlink == 0 && S_ISREG(holding.status.st_mode) ? R_OK : 0);
}

// The files of the job's own processes are root's until CRIU hands them over, which it does last.
bool is_about_own_process(int file, const Holding& holding) {
  struct statfs system {};
  const auto parts = split(holding.target, "/");
  return fstatfs(file, &system) == 0 && system.f_type == PROC_SUPER_MAGIC && parts.size() > 1 &&
         to_number(parts[1]).has_value() && !holding.writes;
}

bool is_open_to(const Credentials& owner, const Holding& holding) {
  const auto held = open_file(holding.link, O_PATH);
  if (!held || is_about_own_process(held->get(), holding)) {
    return held.has_value();
  }
  const AsOwner acting(owner);
  struct stat status {};
  struct statfs system {};
  if (fstat(held->get(), &status) != 0 || fstatfs(held->get(), &system) != 0) {
    return false;
  }
  // A restored job's terminals are in a file system of its own.
  if (system.f_type == DEVPTS_SUPER_MAGIC && status.st_uid == owner.uid) {
    return true;
  }
  // The directories above it have a say too. The job's /proc is hidden by ours at this moment. A deleted file
  // that CRIU has made anew still has a name of CRIU's.
  struct stat by_name {};
  if (status.st_nlink > 0 && !holding.target.ends_with(" (deleted)") && system.f_type != PROC_SUPER_MAGIC &&
      (stat(holding.target.c_str(), &by_name) != 0 || by_name.st_dev != status.st_dev ||
       by_name.st_ino != status.st_ino)) {
    return false;
  }
  // Whoever owns a file can give themselves any access to it.
  return status.st_uid == owner.uid ||
         faccessat(held->get(), "", access_checked(holding), AT_EMPTY_PATH | AT_EACCESS) == 0;
}

}  // namespace

Status check_access(const std::vector<Member>& members, const Credentials& owner,
                    std::span<const std::string> excused) {
  std::set<std::tuple<dev_t, ino_t, int>> passed;
  for (const Member& member : members) {
    for (const Holding& holding : member.holdings) {
      const std::tuple key(holding.status.st_dev, holding.status.st_ino, access_checked(holding));
      if (!holding.target.starts_with('/') || passed.contains(key) ||
          std::ranges::count(excused, holding.target) > 0) {
        continue;
      }
      if (owner.uid != 0 && may_lend_openers_rights(holding)) {
        return fail("{} would hold {}, a file of the kernel's that could give it root's rights",
                    printable(member.name), printable(holding.target));
      }
      if (!is_open_to(owner, holding)) {
        return fail("{} holds {}, which its owner may not {} now; give them that right again",
                    printable(member.name), printable(holding.target), holding.writes ? "write" : "open");
      }
      if (holding.status.st_ino != 0) {
        passed.insert(key);
      }
    }
  }
  return {};
}

}  // namespace bridle::checkpoint
