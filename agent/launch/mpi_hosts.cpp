#include "agent/launch/mpi_hosts.h"

#include <unistd.h>

#include "agent/launch/scratch.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/programs.h"

namespace bridle::agent {
namespace {

std::string nodes_with_counts(const std::vector<std::string>& nodes, const std::vector<int64_t>& ranks,
                              std::string_view between, std::string_view separator) {
  std::string text;
  for (size_t index = 0; index < nodes.size(); ++index) {
    text += fmt::format("{}{}{}{}", index > 0 ? separator : "", nodes[index], between, ranks[index]);
  }
  return text;
}

std::string node_of_each_rank(const std::vector<std::string>& nodes, const std::vector<int64_t>& ranks,
                              std::string_view separator) {
  std::string text;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (int64_t rank = 0; rank < ranks[index]; ++rank) {
      text.append(text.empty() ? "" : separator).append(nodes[index]);
    }
  }
  return text;
}

}  // namespace

std::vector<int64_t> ranks_of(const SubmitRequest& work, size_t nodes) {
  const Limits& limits = work.options.limits;
  std::vector<int64_t> ranks = work.ranks;
  ranks.resize(nodes, slots_of(limits).milli / 1000);
  for (int64_t& count : ranks) {
    count = std::clamp<int64_t>(count, 1, kMostCores);
  }
  return ranks;
}

Status write_mpi_hosts(const std::string& directory, const std::vector<std::string>& nodes,
                       const std::vector<int64_t>& ranks) {
  // On one node a launcher only forks, whatever the node is called, and so the job can still be saved.
  const std::vector<std::string> hosts = nodes.size() == 1 ? std::vector<std::string>{"localhost"} : nodes;
  const auto write = [&](const char* name, const std::string& text) -> Status {
    return write_all(TRY(open_file(directory + name, O_WRONLY | O_CREAT | O_TRUNC, 0644)).get(), text);
  };
  TRY(write("/hosts", nodes_with_counts(nodes, ranks, " slots=", "\n") + "\n"));
  TRY(write("/hosts.openmpi", nodes_with_counts(hosts, ranks, " slots=", "\n") + "\n"));
  TRY(write("/hosts.mpich", nodes_with_counts(hosts, ranks, ":", "\n") + "\n"));
  TRY(write("/hosts.ranks", node_of_each_rank(nodes, ranks, "\n") + "\n"));
  // MPICH's launcher must be one word. By this name `bridle` is `bridle rsh`.
  if (nodes.size() > 1 &&
      symlink(TRY(installed_program("bridle")).c_str(), (directory + "/rsh").c_str()) != 0 &&
      errno != EEXIST) {
    return fail_errno("cannot make {}/rsh", directory);
  }
  return {};
}

void add_host_values(VariableValues& values, const std::string& directory,
                     const std::vector<std::string>& nodes, const std::vector<int64_t>& ranks) {
  values["rank-file"] = directory + "/hosts.ranks";
  values["rank-nodes"] = node_of_each_rank(nodes, ranks, " ");
  values["node-ranks"] = nodes_with_counts(nodes, ranks, " ", " ");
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

// For Open MPI, for UCX and libfabric beneath other libraries, and for Intel's. Keep-alives would take a long
// save for a dead peer.
std::vector<std::string> savable_transports(const DesiredState& desired) {
  std::vector<std::string> variables{"OMPI_MCA_pml=ob1",       "OMPI_MCA_btl=self,vader,tcp",
                                     "OMPI_MCA_osc=^ucx",      "OMPI_MCA_oob_tcp_keepalive_time=0",
                                     "UCX_TLS=self,posix,tcp", "UCX_TCP_KEEPIDLE=inf",
                                     "FI_PROVIDER=tcp",        "I_MPI_OFI_PROVIDER=tcp"};
  if (desired.network) {
    variables.emplace_back("UCX_NET_DEVICES=eth0");
  } else {
    // On one node, loopback's is the only address that goes with the job.
    variables.insert(variables.end(),
                     {"UCX_NET_DEVICES=lo", "OMPI_MCA_btl_tcp_if_include=lo",
                      "OMPI_MCA_oob_tcp_if_include=lo", "HYDRA_IFACE=lo", "FI_TCP_IFACE=lo"});
  }
  return variables;
}

}  // namespace bridle::agent
