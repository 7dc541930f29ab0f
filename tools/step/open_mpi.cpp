#include "tools/step/open_mpi.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include "common/util/environment.h"

namespace bridle::step {

// Version 4 takes itself for the only rank unless it is told otherwise, and also where it finds a batch
// script's SLURM_ variables. Its transport for Omni-Path wants a key that all ranks share.
std::vector<std::string> open_mpi_rank_defaults(const std::string& token) {
  const std::hash<std::string> hash;
  return {
      "OMPI_MCA_ess=pmi", "OMPI_MCA_schizo=^orte,slurm",
      fmt::format("OMPI_MCA_orte_precondition_transports={:016x}-{:016x}", hash(token), hash(token + "+"))};
}

// It names the files that a node's ranks share after the host. A node with another name may share its host.
std::vector<std::string> open_mpi_node_defaults(std::span<const std::string> own_environment) {
  utsname system{};
  uname(&system);
  const std::string_view host = &system.nodename[0];
  std::vector<std::string> defaults;
  if (host.substr(0, host.find('.')) != value_in(own_environment, "BRIDLE_NODE")) {
    for (const char* setting :
         {"btl_vader_backing_directory", "btl_sm_backing_directory", "osc_sm_backing_directory",
          "osc_rdma_backing_directory", "orte_tmpdir_base"}) {
      defaults.push_back(
          fmt::format("OMPI_MCA_{}={}", setting, value_in(own_environment, "BRIDLE_SCRATCH").value_or("")));
    }
  }
  return defaults;
}

}  // namespace bridle::step
