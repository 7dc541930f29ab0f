#include "agent/launch/environment.h"

#include <algorithm>

#include "agent/launch/devices.h"
#include "agent/launch/mpi_hosts.h"
#include "common/text/unit_text.h"

namespace bridle::agent {
namespace {

// A step sees the job that it is a step of.
const Job& seen_by(const Core& core, const Job& job) {
  const JobPtr allocation = is_step(job) ? core.jobs.parent_of(job) : nullptr;
  return allocation ? *allocation : job;
}

// A job that was submitted from another must not keep that one's values. A nested job is within them.
void add_allotment(const JobRecord& record, std::vector<std::string>& own) {
  const auto add = [&](std::string_view name, const auto& value) {
    if (value || !record.parent) {
      own.push_back(value ? fmt::format("{}={}", name, *value) : std::string(name));
    }
  };
  const auto index = index_of(record.public_id());
  add("BRIDLE_JOB_NAME", record.name);
  add("BRIDLE_SLOTS", std::optional(format_cpus(slots_of(record.limits))));
  add("BRIDLE_MEMORY_BYTES",
      record.limits.memory ? std::optional(record.limits.memory->count) : std::nullopt);
  add("BRIDLE_ARRAY_ID", index ? std::optional(array_of(record.public_id()).text) : std::nullopt);
  add("BRIDLE_ARRAY_INDEX", index);
}

}  // namespace

std::vector<std::string> job_environment(const Core& core, const Job& job) {
  const Job& seen = seen_by(core, job);
  const JobRecord& record = seen.record;
  std::vector<std::string> own = {"BRIDLE_JOB_ID=" + record.public_id().text,
                                  "BRIDLE_SOCKET=" + core.instance.socket,
                                  fmt::format("BRIDLE_RESTARTS={}", record.restarts)};
  add_allotment(record, own);
  // Programs that use libyogrt ask how long they have left only where this is set. A drain can give any job
  // an end.
  own.emplace_back("LRM_ENVIRONMENT=BATCH");
  if (const auto visible = cuda_visible_devices(devices_managed_for(core.settings, seen), record.limits)) {
    own.push_back("CUDA_VISIBLE_DEVICES=" + *visible);
  }
  if (const auto& stream = job.runtime.origin.stream) {
    own.push_back(fmt::format("BRIDLE_STREAM={} {}", stream->token, stream->peer));
  }
  own.insert(own.begin(), job.runtime.origin.environment.begin(), job.runtime.origin.environment.end());
  return own;
}

std::vector<std::string> default_environment(const Core& core, const Job& job) {
  const Job& seen = seen_by(core, job);
  const Limits& limits = seen.record.limits;
  std::vector<std::string> defaults;
  if (seen.runtime.origin.has_share) {
    const int64_t threads =
        std::max<int64_t>(std::max(slots_of(limits), limits.cpus.value_or(Cpus())).milli / 1000, 1);
    // OpenBLAS, MKL and BLIS follow this too. Their own variables would overrule a script that sets only this
    // one.
    defaults.push_back(fmt::format("OMP_NUM_THREADS={}", threads));
    // A JVM reads its cpuset and its quota, and prints a line if it is told.
    if (limits.cores.empty() && seen.record.cores.empty() && !limits.cpus) {
      defaults.push_back(fmt::format("JAVA_TOOL_OPTIONS=-XX:ActiveProcessorCount={}", threads));
    }
  }
  if (seen.runtime.desired) {
    std::ranges::move(mpi_environment(core, *seen.runtime.desired), std::back_inserter(defaults));
  }
  if (job.runtime.desired && job.record.sharing.saving.by == SavedBy::kCriu) {
    std::ranges::move(savable_transports(*job.runtime.desired), std::back_inserter(defaults));
  }
  return defaults;
}

}  // namespace bridle::agent
