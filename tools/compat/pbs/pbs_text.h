#pragma once

#include "common/model/job_brief.h"

// Our values in PBS's words.
namespace bridle::compat::pbs {

// The exit statuses of its commands.
constexpr int kHasFinished = 35;
constexpr int kUnknownJob = 153;

// "12", "12[]" for an array, or "12[3]".
std::string id_text(const JobId& id, bool is_array);
char state_of(const JobBrief& job);
// "01:30:00", with as many hours as it takes.
std::string clock_text(Duration duration);
// A signal adds 256, and what PBS itself did is negative.
int exit_status_of(const JobBrief& job);

// For `qstat -f`, in order. A name with a dot is a resource.
std::vector<std::pair<std::string, std::string>> attributes_of(const JobBrief& job, const JobRecord& record);

}  // namespace bridle::compat::pbs
