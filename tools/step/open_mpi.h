// What Open MPI must be told. These are defaults, which the user's own variables overrule.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace bridle::step {

// For ranks that we start. `token` is the step's.
std::vector<std::string> open_mpi_rank_defaults(const std::string& token);

// For ranks and for mpirun's daemons. mpirun itself must not have them, since it would pass them to every
// node.
std::vector<std::string> open_mpi_node_defaults(std::span<const std::string> own_environment);

}  // namespace bridle::step
