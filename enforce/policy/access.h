#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/util/result.h"
#include "enforce/policy/settings.h"

namespace bridle {

// Who the kernel says that a caller is, with the names of those ids.
struct Identity {
  uid_t uid = 0;
  std::string user;                 // the uid in digits, if it has no name
  std::vector<std::string> groups;  // the primary one too
  // For a caller who came through the controller. Their name is only another node's word, so no list is
  // asked.
  std::optional<bool> is_cluster_operator;

  // By name, or by uid in digits.
  [[nodiscard]] bool is_user(std::string_view name) const;
  [[nodiscard]] bool is_in_group(std::string_view name) const;
  BRIDLE_FIELDS(uid, user, groups);
};

enum class Act {
  kRun,
  kList,     // see that a job exists, and its figures
  kInspect,  // see its name, command, files, processes and events
  kWait,
  kSignal,
  kKill,
  kChange,
  kHold,      // and release it, or change its place in the queue
  kRunAgain,  // restore or requeue it
  kExec,
  kPurge,
  kSuspend,      // and lift the owner's suspension
  kOverrule,     // lift an operator's suspension, or what a rule has imposed to protect the host
  kInspectUser,  // see a user's events and login penalty
  kPardon,
  kDrain,
  kExpedite,
  kAdopt,  // the owner is that of every uid of the process; absent if they differ
  kAdoptInto,
  kUseDevices,
  kControlQueue,
  kExceedCeiling,  // with `set`, pass the site's ceilings and what an operator has imposed
  kDiagnose,
  kLetIn,  // a user's login to their job
};

bool is_listed(const Principals& principals, const Identity& caller);

// The one authorisation function. `owner` is that of the job or process acted on. Its error says who may.
Status authorise(const AccessSettings& access, const Identity& caller, Act act,
                 std::optional<uid_t> owner = std::nullopt);

}  // namespace bridle
