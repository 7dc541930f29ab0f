#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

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
  Expense total;  // it only grows, and takes in processes that have ended
  std::map<pid_t, ProcessExpense> processes;
};

// Counts what users spend outside Bridle's jobs, by their real uid, for as long as this lives.
class UserWatch {
 public:
  virtual ~UserWatch() = default;

  // Slow. Leaves out the processes that run these files, as they are now. A process keeps what was decided
  // for it when it started or was first seen, so replacing a file does not affect those that run it.
  virtual Status exempt(const std::vector<std::string>& programs) = 0;
  // Slow.
  virtual Result<std::map<uid_t, UserExpense>> sweep() = 0;
};

// `pins` is the directory of the BPF sampler, which knows the jobs.
Result<std::unique_ptr<UserWatch>> open_user_watch(const std::string& pins, uid_t first, uid_t last);

}  // namespace bridle
