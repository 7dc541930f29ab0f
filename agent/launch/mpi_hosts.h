// Lets a plain `mpirun` or `mpiexec` use the whole of a job, with every rank inside it.
#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

// Slow. Into the part's own directory, which exists.
Status write_mpi_hosts(const std::string& directory, const std::vector<std::string>& nodes, int64_t slots);

std::vector<std::string> mpi_environment(const Core& core, const DesiredState& desired);

}  // namespace bridle::agent
