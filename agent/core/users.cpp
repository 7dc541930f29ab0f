#include "agent/core/users.h"

#include <grp.h>
#include <pwd.h>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

constexpr size_t kPasswdBytes = 65536;
constexpr size_t kLargestNameEntry = size_t{16} << 20;

// Sources differ in how they say that there is no such entry.
Status lookup_status(int code) {
  return code == 0 || code == ENOENT || code == ESRCH
             ? Status()
             : fail_with_code(code, "the user database does not answer");
}

// The first failure goes into `status`.
template <typename Entry, typename Id>
std::string name_of(Id id, int (*look_up)(Id, Entry*, char*, size_t, Entry**), char* Entry::*name,
                    Status& status) {
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> buffer(4096);
  int code = 0;
  while ((code = look_up(id, &entry, buffer.data(), buffer.size(), &found)) == ERANGE &&
         buffer.size() < kLargestNameEntry) {
    buffer.resize(buffer.size() * 4);
  }
  status = status ? lookup_status(code) : status;
  return code == 0 && found != nullptr ? entry.*name : std::to_string(id);
}

Identity names_of(const Credentials& credentials, Status& status) {
  Identity identity{credentials.uid, name_of(credentials.uid, getpwuid_r, &passwd::pw_name, status)};
  std::vector<gid_t> gids = credentials.groups;
  gids.push_back(credentials.gid);
  for (const gid_t gid : gids) {
    identity.groups.push_back(name_of(gid, getgrgid_r, &group::gr_name, status));
  }
  return identity;
}

}  // namespace

Result<std::optional<Credentials>> find_account(uid_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(kPasswdBytes);
  TRY(lookup_status(getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found)));
  if (found == nullptr) {
    return std::nullopt;
  }
  int count = 0;
  getgrouplist(entry.pw_name, entry.pw_gid, nullptr, &count);
  std::vector<gid_t> groups(count, entry.pw_gid);
  getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count);
  return Credentials{.uid = uid, .gid = entry.pw_gid, .groups = std::move(groups)};
}

Result<Identity> find_identity(const Credentials& credentials) {
  Status status;
  Identity identity = names_of(credentials, status);
  return status.map([&] { return identity; });
}

Identity identity_of(const Credentials& credentials) {
  Status ignored;
  return names_of(credentials, ignored);
}

Identity account_of(uid_t uid) {
  return identity_of(find_account(uid).value_or(std::nullopt).value_or(Credentials{.uid = uid, .gid = uid}));
}

std::vector<SubordinateRange> parse_subordinate_uids(std::string_view text) {
  std::vector<SubordinateRange> ranges;
  for (const std::string_view line : split(text, "\n")) {
    // One from 0 would take in the host's own users.
    if (const auto fields = split(trim(line), ":"); fields.size() == 3 && to_number<uid_t>(fields[1]) > 0U) {
      ranges.push_back(
          {std::string(fields[0]), *to_number<uid_t>(fields[1]), to_number<uid_t>(fields[2]).value_or(0)});
    }
  }
  return ranges;
}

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

}  // namespace bridle::agent
