#pragma once

#include <span>

#include "tools/compat/programs/program.h"

namespace bridle::compat::slurm {

Program sbatch_program();
Program salloc_program();
Program srun_program();
Program squeue_program();
Program sacct_program();
Program scancel_program();
Program sinfo_program();
Program scontrol_program();
Program sacctmgr_program();
Program sshare_program();

// Those that each of them has.
std::span<const OptionRow> cluster_options();

}  // namespace bridle::compat::slurm
