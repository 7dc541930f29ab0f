#pragma once

#include <span>
#include <string>
#include <string_view>

#include "common/model/limits.h"
#include "common/util/result.h"

// The kernel's limits on each process, as --rlimit gives them.
namespace bridle {

// "nofile" for RLIMIT_NOFILE.
std::string_view rlimit_name(int resource);
// "NAME=SOFT[:HARD]". Without a hard value, hard = soft, as with `ulimit`.
Result<Rlimit> parse_rlimit(std::string_view text);
Status check_rlimit(const Rlimit& rlimit);
std::string format_rlimit(const Rlimit& rlimit);
// Sets the calling process's limits.
Status apply_rlimits(std::span<const Rlimit> rlimits);

}  // namespace bridle
