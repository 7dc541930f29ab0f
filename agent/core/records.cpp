#include "agent/core/records.h"

#include "checkpoint/formats/formats.h"
#include "common/util/files.h"

namespace bridle::agent {

JobRecord public_record(Core& core, const Job& job) {
  JobRecord record = core.store.with_events(job.record);
  record.transfer = progress_of_operation(job);
  if (job.phase() == Phase::kEnded && !job.settled) {
    record.state = record.started_at ? JobState::kRunning : JobState::kQueued;
    record.reason.reset();
    record.ended_at.reset();
  }
  return record;
}

Result<JobRecord> stored_record(Core& core, const JobId& id) {
  auto record = TRY(core.store.record_with_events(id));
  if (!record) {
    return no_such_job(id);
  }
  return std::move(*record);
}

std::optional<Transfer> progress_of_operation(const Job& job) {
  const auto& operation = job.runtime.attempt.operation;
  const std::string line =
      operation ? read_file(operation->work_directory + std::string(checkpoint::kProgressFile)).value_or("")
                : "";
  const auto words = split(line);
  if (words.size() != 3) {
    return std::nullopt;
  }
  return Transfer{Open<TransferStage>(words[2]),
                  {to_number<int64_t>(words[0]).value_or(0)},
                  {to_number<int64_t>(words[1]).value_or(0)}};
}

Failure no_such_job(const JobId& id) {
  constexpr size_t kMostIdShown = 40;
  return fail("there is no job '{}' on this node; `bridle ls --all` lists them",
              id.text.substr(0, kMostIdShown));
}

}  // namespace bridle::agent
