#include "agent/launch/scratch.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <filesystem>

#include "agent/launch/mpi_hosts.h"
#include "agent/launch/virtual_node.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"

namespace bridle::agent {

bool is_cluster_id(const JobId& id) { return row_key(id, kClusterPrefix).has_value(); }

std::string directory_of_part(const ClusterSettings& settings, const JobId& cluster_job) {
  return fmt::format("{}/{}", settings.scratch, cluster_job.text);
}

std::string scratch_of(const ClusterSettings& settings, const JobId& cluster_job) {
  return directory_of_part(settings, cluster_job) + "/scratch";
}

Status check_scratch(const ClusterSettings& settings) {
  constexpr Bytes kLeastFree = mebibytes(1);
  constexpr fsfilcnt_t kFewestFreeFiles = 16;
  const std::string& path = settings.scratch;
  std::error_code error;
  std::filesystem::create_directories(path, error);
  struct stat status {};
  struct statvfs disk {};
  if (error || stat(path.c_str(), &status) != 0 || statvfs(path.c_str(), &disk) != 0 ||
      access(path.c_str(), W_OK) != 0) {
    return fail_with_code(error ? error.value() : errno,
                          fmt::format("cannot use the scratch directory {} (scratch in [cluster])", path));
  }
  if (status.st_uid != 0 || (status.st_mode & 022) != 0) {
    return fail("{} must be a directory that only root can write (scratch in [cluster])", path);
  }
  const Bytes free{static_cast<int64_t>(disk.f_bavail * disk.f_frsize)};
  if ((disk.f_blocks > 0 && free < kLeastFree) || (disk.f_files > 0 && disk.f_favail < kFewestFreeFiles)) {
    return fail(
        "the disk of the scratch directory {} is full (no space: {} and {} inodes left); make room there. "
        "A stopped job that has an image keeps its files there, until `bridle checkpoints rm ID`",
        path, format_size(free), disk.f_favail);
  }
  return {};
}

Result<std::vector<std::string>> make_scratch(const ClusterSettings& settings, const DesiredState& desired,
                                              const Credentials& owner, const std::vector<int64_t>& ranks) {
  const std::string directory = directory_of_part(settings, desired.id.job);
  const std::string scratch = scratch_of(settings, desired.id.job);
  // Only a job that goes on from an image has a use for what is there, and a virtual node only for its own.
  const std::string mark = fmt::format("{}/node-{}", directory, index_of_node(settings, desired));
  if (std::error_code ignored;
      desired.image_generation == 0 || (desired.network && access(mark.c_str(), F_OK) != 0)) {
    std::filesystem::remove_all(directory, ignored);
  }
  mkdir(directory.c_str(), 0711);
  if ((mkdir(scratch.c_str(), 0700) != 0 && errno != EEXIST) ||
      chown(scratch.c_str(), owner.uid, owner.gid) != 0) {
    return fail_errno("cannot make {}", scratch);
  }
  TRY(desired.network ? open_file(mark, O_WRONLY | O_CREAT, 0600) : Fd());
  TRY(write_mpi_hosts(directory, nodes_as_seen(desired), ranks));
  return std::vector{"BRIDLE_SCRATCH=" + scratch, "BRIDLE_HOSTFILE=" + directory + "/hosts"};
}

// By a rename first, so that the job's next attempt may have the name at once.
void purge_scratch(Core& core, const std::optional<JobId>& cluster_job) {
  const auto uses_it = [&](const JobPtr& job) {
    return job->runtime.desired && job->record.part_of == cluster_job && !job->settled;
  };
  if (!cluster_job || !is_cluster_id(*cluster_job) || std::ranges::any_of(core.jobs.all(), uses_it)) {
    return;
  }
  const std::string directory = directory_of_part(core.settings.cluster, *cluster_job);
  const std::string doomed = fmt::format("{}.{}", directory, random_name());
  if (rename(directory.c_str(), doomed.c_str()) == 0) {
    core.queries.run(
        [doomed] {
          std::error_code error;
          std::filesystem::remove_all(doomed, error);
          return error ? fail("cannot remove {}: {}", doomed, error.message()) : Status();
        },
        [&core](const Status& removed) { core.log.warn_if(removed); });
  }
}

}  // namespace bridle::agent
