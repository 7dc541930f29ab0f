// The kernel's newer calls for mounts. glibc has them only from 2.36, and before that its headers clash with
// the kernel's.
#pragma once

#include "common/util/handles.h"
#include "common/util/result.h"

namespace bridle::checkpoint {

// A bind mount that is attached nowhere yet. With "" it is of the descriptor itself.
Result<Fd> clone_mount(int directory, const std::string& path);
Status attach_mount(const Fd& mount, const std::string& path);
// Whether symbolic links work on it. `reach` is 0, or AT_RECURSIVE.
Status set_following(const std::string& path, unsigned reach, bool follow);

}  // namespace bridle::checkpoint
