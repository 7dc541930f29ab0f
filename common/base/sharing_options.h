#pragma once

#include "common/base/job_options.h"

// The readers behind --class, --on-preempt, --gang and --warn, for the table of job options.
namespace bridle {

Status apply_class(JobOptions& options, std::string_view text);
Status apply_on_preempt(JobOptions& options, std::string_view text);
Status apply_on_node_failure(JobOptions& options, std::string_view text);
Status apply_gang(JobOptions& options, std::string_view text);
Status apply_warning(JobOptions& options, std::string_view text);
Status check_warnings(const JobOptions& options);
Status apply_saved_by(JobOptions& options, std::string_view text);
Status apply_on_limit(JobOptions& options, std::string_view text);
Status apply_image_directory(JobOptions& options, std::string_view text);
Status apply_save_interval(JobOptions& options, std::string_view text);
Status check_save_interval(const JobOptions& options);
Status apply_key(JobOptions& options, std::string_view text);

}  // namespace bridle
