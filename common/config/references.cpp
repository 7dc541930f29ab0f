#include "common/config/references.h"

#include <fmt/format.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {
namespace {

constexpr size_t kLargestAccountEntry = size_t{16} << 20;

template <typename Entry, typename Id>
struct AccountDatabase {
  std::string_view noun;
  int (*by_name)(const char*, Entry*, char*, size_t, Entry**);
  int (*by_id)(Id, Entry*, char*, size_t, Entry**);
  char* Entry::*name;
  Id Entry::*id;

  struct Account {
    std::string name;
    Id id;
  };

  template <typename Key>
  Result<std::optional<Account>> find(int (*look_up)(Key, Entry*, char*, size_t, Entry**), Key key) const {
    Entry entry{};
    Entry* found = nullptr;
    std::vector<char> buffer(4096);
    int code = 0;
    while ((code = look_up(key, &entry, buffer.data(), buffer.size(), &found)) == ERANGE &&
           buffer.size() < kLargestAccountEntry) {
      buffer.resize(buffer.size() * 4);
    }
    if (code != 0 && code != ENOENT && code != ESRCH) {
      return fail_with_code(code,
                            fmt::format("cannot look up the {} {}", noun, printable(fmt::to_string(key))));
    }
    return found != nullptr ? std::optional(Account{entry.*name, entry.*id}) : std::nullopt;
  }

  // A caller is known by the names that their ids have, so another spelling would match no one. An id with
  // no name is known by its number.
  [[nodiscard]] Status check(const std::string& written) const {
    std::optional<Id> number = to_number<Id>(written);
    if (const auto account = TRY(find(by_name, written.c_str()))) {
      number = account->id;
    }
    if (!number) {
      return fail("there is no {} {}; correct the name, or check the user database", noun, quote(written));
    }
    if (const auto account = TRY(find(by_id, *number)); account && account->name != written) {
      return fail("{} matches no one, since that {} goes by the name {}; write that name", quote(written),
                  noun, quote(account->name));
    }
    return {};
  }
};

Status check_user_exists(const std::string& name) {
  const AccountDatabase<passwd, uid_t> users{"user", getpwnam_r, getpwuid_r, &passwd::pw_name,
                                             &passwd::pw_uid};
  return to_number<uid_t>(name) ? Status() : users.check(name);
}

Status check_group_exists(const std::string& name) {
  const AccountDatabase<group, gid_t> groups{"group", getgrnam_r, getgrgid_r, &group::gr_name,
                                             &group::gr_gid};
  return groups.check(name.substr(name.starts_with('@') ? 1 : 0));
}

Status check_reference(const Reference& reference) {
  const std::string& name = reference.name;
  struct stat status {};
  switch (reference.kind) {
    case Referent::kUsers:
      return name.starts_with('@') ? check_group_exists(name) : check_user_exists(name);
    case Referent::kGroups:
      return check_group_exists(name);
    case Referent::kDevices:
      // Such a word as "auto" names none.
      return !name.starts_with('/') || (stat(name.c_str(), &status) == 0 &&
                                        (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)))
                 ? Status()
                 : fail("there is no device {}; correct the path, or load its driver", quote(name));
    case Referent::kProgram:
      if (stat(name.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
        return fail("there is no program {}; correct the path, or install it", quote(name));
      }
      if (status.st_uid != 0 || (status.st_mode & S_IWOTH) != 0 ||
          ((status.st_mode & S_IWGRP) != 0 && status.st_gid != 0)) {
        return fail("{} would run as root, and others can change it; give it to root, with mode 755",
                    quote(name));
      }
      return (status.st_mode & 0111) != 0 ? Status()
                                          : fail("{} is not executable; give it mode 755", quote(name));
    case Referent::kNothing:
      break;
  }
  return {};
}

}  // namespace

Status check_references(std::span<const Reference> references) {
  std::vector<std::string> lines;
  for (const Reference& reference : references) {
    if (const Status found = check_reference(reference); !found) {
      lines.push_back(fmt::format("{}: {}", reference.place, found.error().message));
    }
  }
  return lines.empty() ? Status() : fail("{}", fmt::join(lines, "\n"));
}

}  // namespace bridle
