#include "enforce/policy/access.h"

#include <algorithm>

namespace bridle {
namespace {

Status allow_if(bool allowed, std::string_view who, std::string_view what) {
  return allowed ? Status() : Failure(Error{fmt::format("only {} may {}", who, what), EPERM});
}

}  // namespace

bool Identity::is_user(std::string_view name) const { return name == user || name == std::to_string(uid); }

bool Identity::is_in_group(std::string_view name) const {
  return std::ranges::find(groups, name) != groups.end();
}

bool is_listed(const Principals& principals, const Identity& caller) {
  return caller.uid == 0 || std::ranges::any_of(principals, [&](std::string_view principal) {
           return principal.starts_with('@') ? caller.is_in_group(principal.substr(1))
                                             : caller.is_user(principal);
         });
}

Status authorise(const AccessSettings& access, const Identity& caller, Act act, std::optional<uid_t> owner) {
  const bool is_root = caller.uid == 0;
  const bool is_owner = owner == caller.uid;
  const bool is_operator = caller.is_cluster_operator.value_or(is_listed(access.operators, caller));
  const auto owner_or_operator = [&](std::string_view what) {
    return allow_if(is_owner || is_operator, "the job's owner or an operator", what);
  };
  switch (act) {
    case Act::kRun:
      return allow_if(!access.run || is_operator || is_listed(*access.run, caller),
                      "operators and those named by `run` in the site's [access] settings",
                      "start a job on this node itself; in a cluster, use `bridle submit` or `bridle shell`");
    case Act::kLetIn:
      return allow_if(is_root, "root", "let a login into a job");
    case Act::kList:
    case Act::kDiagnose:
      return {};
    case Act::kInspect:
      return owner_or_operator("see its details");
    case Act::kWait:
      return owner_or_operator("wait for it");
    case Act::kSignal:
      return owner_or_operator("signal it");
    case Act::kKill:
      return owner_or_operator("end it");
    case Act::kChange:
      return owner_or_operator("change it");
    case Act::kHold:
      return owner_or_operator("hold it, release it or change its place in the queue");
    case Act::kRunAgain:
      return owner_or_operator("restore or requeue it");
    case Act::kExec:
      return allow_if(is_owner, "the job's owner", "run a command in it");
    case Act::kPurge:
      return allow_if(is_operator, "an operator", "purge records");
    case Act::kSuspend:
      return owner_or_operator("suspend, resume or save it");
    case Act::kOverrule:
      return allow_if(is_operator, "an operator", "lift an operator's suspension");
    case Act::kInspectUser:
      return allow_if(is_owner || is_operator, "the user or an operator", "see that");
    case Act::kPardon:
      return allow_if(is_operator, "an operator", "pardon a user");
    case Act::kDrain:
      return allow_if(is_operator, "an operator", "drain the node, or end a drain");
    case Act::kControlQueue:
      return allow_if(is_operator, "an operator", "stop, start, close or open a queue");
    case Act::kExpedite:
      return allow_if(is_operator || is_listed(access.expedite, caller),
                      "operators and those named by `expedite` in the site's [access] settings",
                      "use --class expedite");
    // Not operators: they could take the host's own daemons into a job and end it, or hand a process the
    // devices and the allowance of someone else's job.
    case Act::kAdopt:
      return allow_if(is_owner || is_root, "root, or the user who is every uid of a process,", "adopt it");
    case Act::kAdoptInto:
      return allow_if(is_owner || is_root, "the job's owner or root", "add processes to it");
    case Act::kUseDevices:
      return allow_if(is_operator || is_listed(access.devices, caller),
                      "operators and those named by `devices` in the site's [access] settings",
                      "use --gpus or --device");
    case Act::kExceedCeiling:
      return allow_if(is_operator, "an operator",
                      "pass the site's ceilings or a limit that an operator has set");
  }
  return fail("no one may do what has no rule");
}

}  // namespace bridle
