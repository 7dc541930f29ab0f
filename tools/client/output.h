#pragma once

#include <unistd.h>

#include <string_view>

#include "common/proto/messages.h"

namespace bridle::cli {

// Bridle's own words: one printable line, after "bridle: ".
void say(std::string_view message, int fd = STDERR_FILENO);
// Says what is wrong with the command line, and returns the exit status for that.
int misuse(std::string_view message);

// These write to standard output, and return the exit status of success.
Result<int> print(std::string_view text);
Result<int> print_json(const JobRecord& record);
// The id alone; its notices go to standard error.
Result<int> print_accepted(const Accepted& accepted);

// The columns of the terminal on standard output, if it is one.
std::optional<size_t> terminal_width();

}  // namespace bridle::cli
