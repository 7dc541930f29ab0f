#include "agent/guards/accounts.h"

#include <grp.h>
#include <pwd.h>

#include "agent/launch/inspect.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace bridle {
namespace {

constexpr size_t kPasswdBytes = 65536;

}  // namespace

Credentials credentials_of(uid_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(kPasswdBytes);
  getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) {
    return {.uid = uid, .gid = uid};
  }
  int count = 0;
  getgrouplist(entry.pw_name, entry.pw_gid, nullptr, &count);
  std::vector<gid_t> groups(count, entry.pw_gid);
  getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count);
  return {.uid = uid, .gid = entry.pw_gid, .groups = std::move(groups)};
}

Identity account_of(uid_t uid) { return identity_of(credentials_of(uid)); }

Result<uid_t> uid_named(const std::string& name) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(kPasswdBytes);
  getpwnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (const auto uid = found != nullptr ? entry.pw_uid : to_number<uid_t>(name)) {
    return *uid;
  }
  return fail("there is no user {}; give a user's name or uid", quote(name));
}

}  // namespace bridle
