#pragma once

#include "checkpoint/survey/survey.h"

// Files that the kernel makes up, under /proc, /sys and the like. Many go by who opened them, and not by who
// uses them: /proc/kallsyms shows addresses, and cgroup.procs moves any process. CRIU opens them as root.
namespace bridle::checkpoint {

bool is_made_up_by_kernel(const Holding& holding);

// True of every such file, but for directories and a short list of those that are harmless to read.
bool may_lend_openers_rights(const Holding& holding);

}  // namespace bridle::checkpoint
