#include "agent/cluster/scratch.h"

#include <sys/stat.h>

#include <filesystem>

#include "agent/cluster/link.h"
#include "common/base/files.h"

namespace bridle {

bool is_cluster_id(const JobId& id) { return job_number(id, kClusterPrefix).has_value(); }

std::string directory_of_part(const ClusterSettings& settings, const JobId& cluster_job) {
  return fmt::format("{}/{}", settings.scratch, cluster_job.text);
}

Result<std::vector<std::string>> make_scratch(const ClusterSettings& settings, const Terms& terms,
                                              const Credentials& owner, const Limits& limits) {
  std::error_code ignored;
  std::filesystem::create_directories(settings.scratch, ignored);
  if (struct stat status{};
      stat(settings.scratch.c_str(), &status) != 0 || status.st_uid != 0 || (status.st_mode & 022) != 0) {
    return fail("{} must be a directory that only root can write (scratch in [cluster])", settings.scratch);
  }
  const std::string directory = directory_of_part(settings, terms.id.job);
  const std::string scratch = directory + "/scratch";
  // Only a job that goes on from an image has a use for what is there.
  if (terms.generation == 0) {
    std::filesystem::remove_all(directory, ignored);
  }
  mkdir(directory.c_str(), 0711);
  if ((mkdir(scratch.c_str(), 0700) != 0 && errno != EEXIST) ||
      chown(scratch.c_str(), owner.uid, owner.gid) != 0) {
    return fail_errno("cannot make {}", scratch);
  }
  const Cpus slots =
      limits.slots.value_or(limits.cpus == Cpus::max() ? Cpus() : limits.cpus.value_or(Cpus()));
  std::string hosts;
  for (const std::string& node : terms.nodes) {
    hosts += fmt::format("{} slots={}\n", node, std::max<int64_t>(slots.milli / 1000, 1));
  }
  TRY(write_all(TRY(open_file(directory + "/hosts", O_WRONLY | O_CREAT | O_TRUNC, 0644)).get(), hosts));
  return std::vector{"BRIDLE_SCRATCH=" + scratch, "BRIDLE_HOSTFILE=" + directory + "/hosts"};
}

// By a rename first, so that the job's next attempt may have the name at once.
void purge_scratch(Node& node, const std::optional<JobId>& cluster_job) {
  if (!cluster_job || !is_cluster_id(*cluster_job) ||
      (node.link && node.link->parts.live_part_of(*cluster_job))) {
    return;
  }
  const std::string directory = directory_of_part(node.settings.cluster, *cluster_job);
  const std::string doomed = fmt::format("{}.{}", directory, random_name());
  if (rename(directory.c_str(), doomed.c_str()) == 0) {
    node.errands.run(
        [doomed] {
          std::error_code error;
          std::filesystem::remove_all(doomed, error);
          return error ? fail("cannot remove {}: {}", doomed, error.message()) : Status();
        },
        [&node](const Status& removed) { node.log.warn_if(removed); });
  }
}

}  // namespace bridle
