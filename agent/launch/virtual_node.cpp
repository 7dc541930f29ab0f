#include "agent/launch/virtual_node.h"

#include <algorithm>

#include "agent/launch/scratch.h"
#include "common/util/files.h"
#include "common/util/programs.h"
#include "enforce/cgroup/members.h"

namespace bridle::agent {

std::vector<std::string> nodes_as_seen(const DesiredState& desired) {
  return desired.network ? virtual_names(desired.id.job, desired.nodes.size()) : desired.nodes;
}

size_t index_of_node(const ClusterSettings& settings, const DesiredState& desired) {
  return std::ranges::find(desired.nodes, settings.name) - desired.nodes.begin();
}

// The steps of `exec` have the part's stored environment too, and run on the real node.
Status adapt_to_virtual_node(const Core& core, const Job& job, LaunchPlan& plan) {
  const std::string real = directory_of_part(core.settings.cluster, job.runtime.desired->id.job) + "/";
  for (std::string& variable : plan.environment) {
    if (const size_t at = variable.find(real); at != std::string::npos) {
      variable.replace(at, real.size() - 1, kVirtualDirectory);
    }
  }
  plan.environment = merge_environment(
      std::move(plan.environment), std::vector{fmt::format("BRIDLE_SOCKET={}/socket", kVirtualDirectory)});
  // In /tmp, Open MPI's files would be left behind at each move.
  plan.environment =
      with_defaults(std::move(plan.environment),
                    std::vector{fmt::format("OMPI_MCA_orte_tmpdir_base={}/scratch", kVirtualDirectory),
                                fmt::format("PRTE_MCA_prte_tmpdir_base={}/scratch", kVirtualDirectory)});
  plan.step_server = TRY(installed_program("bridle-step"));
  if (!job.runtime.origin.runs_command) {
    plan.command.clear();
    plan.script.reset();
    plan.paths = {};
  }
  return {};
}

std::vector<pid_t> processes_named(const Job& job, std::string_view name) {
  auto pids = job.group ? cgroup::processes(*job.group, cgroup::Reach::kOwnProcesses) : std::vector<pid_t>();
  std::erase_if(pids, [&](pid_t pid) {
    return trim(read_file(fmt::format("/proc/{}/comm", pid)).value_or("")) != name;
  });
  return pids;
}

}  // namespace bridle::agent
