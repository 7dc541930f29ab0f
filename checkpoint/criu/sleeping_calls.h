#pragma once

#include <string>

namespace bridle::checkpoint {

// A thread in `poll` or a sleep would get EINTR from a dump, though no signal came, since the kernel keeps
// what is left of such a call where CRIU cannot. This makes each into a call that begins again, with the time
// that is left. The job is frozen.
void make_sleeps_restartable(const std::string& cgroup);

}  // namespace bridle::checkpoint
