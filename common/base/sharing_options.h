#pragma once

#include "common/base/job_options.h"

// The readers behind --class, --on-preempt, --gang and --warn, for the table of job options.
namespace bridle {

Status apply_class(JobOptions& options, std::string_view text);
Status apply_on_preempt(JobOptions& options, std::string_view text);
Status apply_gang(JobOptions& options, std::string_view text);
Status apply_warning(JobOptions& options, std::string_view text);
Status check_warnings(const JobOptions& options);

}  // namespace bridle
