#include "checkpoint/files/stale_names.h"

#include <algorithm>
#include <filesystem>

#include "checkpoint/images/file_state.h"
#include "checkpoint/isolation/owner.h"
#include "checkpoint/survey/kernel_files.h"
#include "common/util/text.h"

namespace bridle::checkpoint {
namespace {

constexpr std::string_view kStaleSuffix = " (deleted)";

bool is_stale(const Holding& holding) {
  return holding.has_path() && holding.target.ends_with(kStaleSuffix) && S_ISREG(holding.status.st_mode) &&
         !is_made_up_by_kernel(holding);
}

// A file may really be called so.
Result<std::string> true_name(const Member& member, const Holding& holding, const Credentials& owner) {
  const AsOwner acting(owner);
  const auto is_it = [&](const std::string& path) {
    return state_of(path).value_or(FileState()).inode == static_cast<int64_t>(holding.status.st_ino);
  };
  std::error_code error;
  for (std::filesystem::directory_iterator entry(parent_of(holding.target), error), end;
       !error && entry != end; entry.increment(error)) {
    if (!entry->path().native().ends_with(kStaleSuffix) && is_it(entry->path())) {
      return entry->path().native();
    }
  }
  if (is_it(holding.target)) {
    return holding.target;
  }
  return Failure(
      Error{fmt::format(
                "{} holds {}, which lives on under a name in another directory; have the job close it first",
                member.title(), printable(holding.target)),
            EAGAIN});
}

}  // namespace

Status StaleNames::make(const std::vector<Member>& members) {
  for (const Member& member : members) {
    for (const Holding& holding : member.holdings) {
      if (!is_stale(holding) || std::ranges::count(made_, holding.target, &Alias::stale) > 0) {
        continue;
      }
      const std::string name = TRY(true_name(member, holding, owner_));
      const AsOwner acting(owner_);
      // One that is there was left by a save that was killed.
      if (name != holding.target && link(name.c_str(), holding.target.c_str()) != 0 && errno != EEXIST) {
        return fail_errno("{} holds {} by a name that has gone, and that cannot be made again",
                          member.title(), printable(name));
      }
      made_.insert(made_.end(), name != holding.target ? 1 : 0, {holding.target, name});
    }
  }
  return {};
}

std::vector<Alias> StaleNames::remove() {
  const AsOwner acting(owner_);
  for (const Alias& alias : made_) {
    unlink(alias.stale.c_str());
  }
  return std::exchange(made_, {});
}

Status resolve_stale_names(std::vector<Member>& members, const Credentials& owner) {
  for (Member& member : members) {
    for (Holding& holding : member.holdings) {
      if (is_stale(holding)) {
        holding.target = TRY(true_name(member, holding, owner));
      }
    }
  }
  return {};
}

}  // namespace bridle::checkpoint
