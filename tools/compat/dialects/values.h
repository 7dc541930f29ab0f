#pragma once

#include <optional>
#include <string>

#include "common/model/job_id.h"
#include "common/text/unit_text.h"

// Values as other systems write them. An error quotes the text, and leaves the option to its caller.
namespace bridle::compat {

// From `least` up to a million.
Result<int64_t> parse_whole(std::string_view text, int64_t least = 1);

// "500", "4G" or "4gb". Each unit is 1024 of the one before.
Result<Bytes> parse_memory(std::string_view text, Bytes bare_unit);

// "1:30:00" has its last number in `last_unit`, and each one before that in sixty times the next.
Result<Duration> parse_clock(std::string_view text, Duration last_unit, size_t most_parts,
                             std::string_view example);

// The first of those strptime formats that fits all of the text, in local time. What a format lacks is taken
// from the next such moment, or the last one.
std::optional<Time> parse_moment(const std::string& text, std::initializer_list<const char*> formats,
                                 Tense tense);

// "12", "12_3", "12_[1-5]", "12[3]", "12[]" or "12.server".
Result<JobId> parse_job_id(std::string_view text);

// As strftime does, in local time.
std::string format_moment(Time time, const char* format);

std::string host_name();

}  // namespace bridle::compat
