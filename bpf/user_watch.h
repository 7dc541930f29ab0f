#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/util/handles.h"
#include "common/util/result.h"
#include "common/util/units.h"

namespace bridle {

struct Expense {
  Duration cpu{};
  Bytes io;  // from storage, and dirtied for it
};

struct ProcessExpense {
  pid_t parent = 0;
  int64_t start_ticks = 0;
  std::string name;
  Bytes memory;  // anonymous and shared; a page that it shares with others counts in full
  Expense own;
  Expense reaped_children;
};

struct UserExpense {
  Expense total;            // it only grows, and takes in processes that have ended
  Duration outside_jobs{};  // of that CPU time
  std::map<pid_t, ProcessExpense> processes;
};

struct WatchedUsers {
  uid_t first = 0;
  uid_t last = 0;
  bool counts_own_jobs = true;
};

struct SubordinateUids {
  uid_t owner = 0;
  uint32_t first = 0;
  uint32_t count = 0;
};

// Counts what users spend, by their real uid, for as long as this lives. A process under another uid is a
// user's too if it is in a user namespace of theirs.
class UserWatch {
 public:
  virtual ~UserWatch() = default;

  // Slow. Leaves out the processes that run these files, as they are now. A process keeps what was decided
  // for it when it started or was first seen, so replacing a file does not affect those that run it.
  virtual Status exempt(const std::vector<std::string>& programs) = 0;
  // Slow. Processes under these count as their owner's, in a namespace or not.
  virtual Status set_subordinates(std::span<const SubordinateUids> ranges) = 0;
  // Slow.
  virtual Result<std::map<uid_t, UserExpense>> sweep() = 0;
};

// For the jobs that never count, by their cgroups' ids.
Fd make_scheduled_jobs_map();

// `pins` is the directory of the BPF sampler, which knows the jobs.
Result<std::unique_ptr<UserWatch>> open_user_watch(const std::string& pins, int scheduled_jobs,
                                                   const WatchedUsers& users);

}  // namespace bridle
