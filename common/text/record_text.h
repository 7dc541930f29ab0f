#pragma once

#include <string>
#include <vector>

#include "common/model/job_record.h"
#include "common/util/job_files.h"

// A job's record as its owner gets it, from the command or from the agent.
namespace bridle {

// The public JSON form: one object, with no final newline.
std::string record_json(const JobRecord& record);
// Likewise, on one line.
std::string notice_json(const Notice& notice);

// For a job that Bridle ended, a few printable lines: the limit, what was used, which process, and the option
// to change. Nothing for a job that ended by itself, unless it failed after a fork was refused. The caller
// puts "bridle: " before each.
std::vector<std::string> end_explanation(const JobRecord& record);

// For a job that has ended: how, and what it used.
std::vector<std::string> summary(const JobRecord& record);

// A step on all its nodes: the sum of their CPU times, the highest of their peaks, and a failure if there was
// one.
struct WholeStep {
  StepRecord totals;
  std::vector<std::string> nodes;
};
std::vector<WholeStep> whole_steps(const JobRecord& record);

// Leaves out whatever could show the job's work.
void redact(JobRecord& record);

// "job 12 (nightly)"
std::string job_title(const JobRecord& record);
// "it used 5s of CPU time and a peak of 12M of memory in 5.2s, with 3 processes"; empty if nothing is known.
std::string usage_sentence(const Usage& usage);
// "cc1plus (pid 4711)"
std::string process_title(const ProcessUsage& process);
// "it will be suspended at 2031-05-04 17:00:00 CET, for a drain"
std::string stop_text(const Stop& stop, OnPreempt preempt_mode);
// "`bridle restore 12` continues it"
std::string how_to_continue(const JobRecord& record);
// Why a job is checkpointed, and what comes next.
std::vector<std::string> vacate_explanation(const JobRecord& record);

// The event that says why Bridle ended the job, or null.
const Event* end_event(const JobRecord& record);

constexpr int kExitSignalBase = 128;

// What `run` and `wait` exit with, for a job that has ended.
// `if_unknown` stands in where the job ended by itself but the record lacks its status.
int exit_status(const JobRecord& record, int if_unknown = kExitRefused);

}  // namespace bridle
