#include "agent/launch/environment.h"

#include "agent/launch/devices.h"

namespace bridle::agent {

std::vector<std::string> job_environment(const Core& core, const Job& job) {
  std::vector<std::string> own = {"BRIDLE_JOB_ID=" + job.record.public_id().text,
                                  "BRIDLE_SOCKET=" + core.instance.socket,
                                  fmt::format("BRIDLE_RESTARTS={}", job.record.restarts)};
  // Programs that use libyogrt ask how long they have left only where this is set.
  if (const Limits& limits = job.record.limits; limits.cpu_time || limits.wall_time || limits.stop_at) {
    own.emplace_back("LRM_ENVIRONMENT=BATCH");
  }
  if (const auto visible = cuda_visible_devices(devices_managed_for(core.settings, job), job.record.limits)) {
    own.push_back("CUDA_VISIBLE_DEVICES=" + *visible);
  }
  return merge_environment(job.runtime.origin.environment, own);
}

}  // namespace bridle::agent
