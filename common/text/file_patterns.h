// The patterns in the names of a job's files, such as %j.
#pragma once

#include <string>
#include <string_view>

#include "common/model/job_record.h"
#include "common/util/result.h"

namespace bridle {

// A percent sign that begins no pattern stands for itself. `node` is for %N.
std::string expand_patterns(std::string_view path, const JobSpec& job, std::string_view node);
// A path that expands to this one.
std::string escape_patterns(std::string_view path);
// Whether it has a pattern with one of those letters.
bool has_pattern(std::string_view path, std::string_view letters = "jAaxuN");
// A percent sign before any other letter is more likely a mistake than a name.
Status check_patterns(std::string_view path);

// "DIRECTORY/bridle-%j.out"
std::string default_output_in(std::string_view directory);

}  // namespace bridle
