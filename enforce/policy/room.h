#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/model/job_record.h"
#include "common/model/totals.h"
#include "enforce/policy/settings.h"

// Shares out a node among its top-level jobs: who starts, who waits, and who yields for a higher class.
namespace bridle {

enum class Standing {
  kQueued,
  kRunning,
  kPreempted,  // suspended to yield: it has given up its slots, but still holds its memory and GPUs
  kLeaving,    // has been told to yield, and has not yet
};

struct LocalRequest {
  JobId id;
  Standing standing = Standing::kQueued;
  JobClass rank = JobClass::kNormal;
  Resources demand;
  bool gang = false;
  // Otherwise it starts even where its slots or memory do not fit.
  bool must_fit = false;
  // What a preemption would do to it, if it can be preempted, and whether that would take effect at once.
  std::optional<OnPreempt> preempt_mode;
  bool yields_at_once = false;
  bool is_from_cluster = false;  // among such jobs, only the controller preempts
  uid_t uid = 0;
  int64_t turn = 0;  // its owner's place in the line of users
  Totals totals;     // its owner's
};

struct Move {
  enum class Kind { kStart, kResume, kPreempt, kAwaitPreemption, kWait, kWaitInLine };

  Kind kind = Kind::kWait;
  size_t request = 0;
  size_t for_request = 0;          // with kPreempt
  std::vector<size_t> considered;  // with kPreempt: all that could have been chosen, in order
  std::string shortfall;  // with kPreempt and the waits: "it needs 2 of the node's slots, and finds 1 free"
  bool is_over_a_total = false;
  bool can_never_start = false;  // and so it holds up no other job
};

// `requests` are in order of arrival. Higher classes go first, then the user who holds the fewest slots, and
// then the one whose turn it is. Victims are of the lowest class, the latest to arrive first; none is
// preempted in vain. The moves are in the order in which to make them.
std::vector<Move> plan_room(const Resources& capacity, const GangSettings& gangs,
                            std::span<const LocalRequest> requests);

}  // namespace bridle
