#include "agent/runtime/accounts.h"

#include <grp.h>
#include <pwd.h>

#include "common/base/files.h"
#include "common/base/text.h"

namespace bridle {
namespace {

constexpr size_t kPasswdBytes = 65536;
constexpr size_t kLargestNameEntry = size_t{16} << 20;

template <typename Entry, typename Id>
std::optional<std::string> name_of(Id id, int (*look_up)(Id, Entry*, char*, size_t, Entry**),
                                   char* Entry::*name) {
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> buffer(4096);
  while (look_up(id, &entry, buffer.data(), buffer.size(), &found) == ERANGE &&
         buffer.size() < kLargestNameEntry) {
    buffer.resize(buffer.size() * 4);
  }
  return found != nullptr ? std::optional<std::string>(entry.*name) : std::nullopt;
}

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

Identity identity_of(const Credentials& credentials) {
  Identity identity{.uid = credentials.uid};
  identity.user =
      name_of(credentials.uid, getpwuid_r, &passwd::pw_name).value_or(std::to_string(credentials.uid));
  std::vector<gid_t> gids = credentials.groups;
  gids.push_back(credentials.gid);
  for (const gid_t gid : gids) {
    identity.groups.push_back(name_of(gid, getgrgid_r, &group::gr_name).value_or(std::to_string(gid)));
  }
  return identity;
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
