#include "agent/launch/mpi_hosts.h"

#include <unistd.h>

#include "agent/launch/helper_process.h"
#include "agent/launch/scratch.h"
#include "common/util/files.h"

namespace bridle::agent {

Status write_mpi_hosts(const std::string& directory, const std::vector<std::string>& nodes, int64_t slots) {
  // On one node a launcher only forks, whatever the node is called, and so the job can still be saved.
  const std::vector<std::string> hosts = nodes.size() == 1 ? std::vector<std::string>{"localhost"} : nodes;
  const auto write = [&](const char* name, const std::vector<std::string>& names,
                         std::string_view separator) -> Status {
    std::string text;
    for (const std::string& host : names) {
      text += fmt::format("{}{}{}\n", host, separator, slots);
    }
    return write_all(TRY(open_file(directory + name, O_WRONLY | O_CREAT | O_TRUNC, 0644)).get(), text);
  };
  TRY(write("/hosts", nodes, " slots="));
  TRY(write("/hosts.openmpi", hosts, " slots="));
  TRY(write("/hosts.mpich", hosts, ":"));
  // MPICH's launcher must be one word. By this name `bridle` is `bridle rsh`.
  if (nodes.size() > 1 &&
      symlink(TRY(installed_program("bridle")).c_str(), (directory + "/rsh").c_str()) != 0 &&
      errno != EEXIST) {
    return fail_errno("cannot make {}/rsh", directory);
  }
  return {};
}

std::vector<std::string> mpi_environment(const Core& core, const DesiredState& desired) {
  const ClusterSettings& settings = core.settings.cluster;
  const std::string directory = directory_of_part(settings, desired.id.job);
  // Those that begin with PRTE are for Open MPI 5.
  std::vector variables{fmt::format("OMPI_MCA_orte_default_hostfile={}/hosts.openmpi", directory),
                        fmt::format("PRTE_MCA_prte_default_hostfile={}/hosts.openmpi", directory),
                        fmt::format("HYDRA_HOST_FILE={}/hosts.mpich", directory)};
  if (desired.nodes.size() == 1) {
    return variables;
  }
  const std::string rsh = installed_program("bridle").value_or("bridle") + " rsh";
  variables.insert(variables.end(),
                   {"OMPI_MCA_plm_rsh_agent=" + rsh, "PRTE_MCA_plm_ssh_agent=" + rsh, "HYDRA_LAUNCHER=rsh",
                    fmt::format("HYDRA_LAUNCHER_EXEC={}/rsh", directory)});
  return variables;
}

}  // namespace bridle::agent
