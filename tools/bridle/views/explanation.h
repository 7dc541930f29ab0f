#pragma once

#include <string>
#include <vector>

#include "common/model/job_record.h"

// Jobs in plain words. Every line is printable.
namespace bridle::cli {

// Why a job waits, how near a running one is to each limit, or why it ended.
std::vector<std::string> explain(const JobRecord& record, Time now);
// For a table: "exit 0", "SIGSEGV" or "cpu-time"; "-" until the job has ended.
std::string outcome(const JobRecord& record);
// An event's message, with its advice.
std::string event_text(const Event& event);

// The latest word on a preemption or a drain.
std::string stop_announcement(const JobRecord& record);

// "end", or "end (dry run)"
std::string action_text(const Event& event);

}  // namespace bridle::cli
