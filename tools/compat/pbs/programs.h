#pragma once

#include "tools/compat/programs/program.h"

namespace bridle::compat::pbs {

Program qsub_program();
Program qstat_program();
Program qselect_program();
Program qdel_program();
Program qhold_program();
Program qrls_program();

}  // namespace bridle::compat::pbs
