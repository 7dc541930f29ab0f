#pragma once

#include <string>
#include <vector>

#include "common/base/job_record.h"

// A job's record as its owner gets it, from the command or from the agent.
namespace bridle {

// The public JSON form: one object, with no final newline.
std::string record_json(const JobRecord& record);

// For a job that Bridle ended, a few printable lines: the limit, what was used, which process, and the option
// to change. Nothing for a job that ended by itself. The caller puts "bridle: " before each.
std::vector<std::string> end_explanation(const JobRecord& record);

// What `run` and `wait` exit with, for a job that has ended.
int exit_status(const JobRecord& record);

}  // namespace bridle
