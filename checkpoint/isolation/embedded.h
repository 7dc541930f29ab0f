// Two small programs that are built into ours, so that an upgrade cannot change them under a job. Each is
// given as a file in memory that stays open across an exec.
#pragma once

#include "common/util/handles.h"
#include "common/util/result.h"

namespace bridle::checkpoint {

Result<Fd> init_program();  // init.c
Result<Fd> owner_plugin();  // owner_plugin.c

}  // namespace bridle::checkpoint
