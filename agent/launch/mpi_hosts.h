// Lets a plain `mpirun` or `mpiexec` use the whole of a job, with every rank inside it.
#pragma once

#include "agent/core/core.h"
#include "common/text/file_patterns.h"

namespace bridle::agent {

// Slow. Into the part's own directory, which exists.
Status write_mpi_hosts(const std::string& directory, const std::vector<std::string>& nodes,
                       const std::vector<int64_t>& ranks);

// On each node.
std::vector<int64_t> ranks_of(const SubmitRequest& work, size_t nodes);

// What the job's own variables may say of those files and ranks.
void add_host_values(VariableValues& values, const std::string& directory,
                     const std::vector<std::string>& nodes, const std::vector<int64_t>& ranks);

std::vector<std::string> mpi_environment(const Core& core, const DesiredState& desired);
// Keeps MPI to shared memory and TCP, which CRIU can save.
std::vector<std::string> savable_transports(const DesiredState& desired);

}  // namespace bridle::agent
