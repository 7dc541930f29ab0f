// What to ask for next time, from what a job used.
#pragma once

#include <string>
#include <vector>

#include "common/model/job_record.h"

namespace bridle {

struct Advice {
  std::string option;  // "--mem"
  std::string value;   // as that option takes it
  std::string reason;  // a clause about the job
  BRIDLE_FIELDS(option, value, reason);
};

// Nothing until it has ended. Less is advised only after a success, since a job that failed may have stopped
// early. For an array, the advice suits its most demanding task.
std::vector<Advice> advice_for(const JobRecord& record);

}  // namespace bridle
