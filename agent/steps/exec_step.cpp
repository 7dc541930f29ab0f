#include "agent/steps/exec_step.h"

#include <algorithm>

#include "agent/core/event_log.h"
#include "common/text/option_table.h"
#include "common/text/record_text.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

StepRecord record_of_step(const Job& step) {
  constexpr size_t kLongestCommand = 200;
  constexpr size_t kIdLength = 12;
  const JobRecord& record = step.record;
  const auto& stream = step.runtime.origin.stream;
  // Its job may end just after its command has, and before its helper has heard that all the output arrived.
  const bool has_finished = record.reason == EndReason::kCancelled && record.exit_code;
  return {.id = stream ? stream->token.substr(0, kIdLength) : fmt::format("login-{}", record.id.text),
          .command = printable(shell_words(record.command).substr(0, kLongestCommand)),
          .started_at = record.started_at,
          .ended_at = record.ended_at,
          .exit_status = has_finished ? *record.exit_code : exit_status(record),
          .cpu = record.usage.cpu,
          .peak_memory = record.usage.sampled.peak_memory,
          .reason = record.reason == EndReason::kMemory || record.reason == EndReason::kWallTime
                        ? record.reason
                        : std::nullopt};
}

}  // namespace

Result<Application> step_application(Core& core, const Job& allocation, const ExecRequest& request) {
  const Origin& origin = allocation.runtime.origin;
  const auto job = std::make_shared<Job>();
  job->record = {{.command = request.command,
                  .directory = allocation.record.directory,
                  .part_of = allocation.record.part_of}};
  job->runtime.origin = {.way = WayIn::kSpawn,
                         .owner = origin.owner,
                         .cgroups = allocation.group->leaf(),
                         .namespaces = origin.namespaces,
                         .stream = StreamAddress{request.token, request.peer}};
  job->namespaces = allocation.namespaces;
  job->start.launch =
      std::make_unique<Launch>(TRY(core.store.launch(allocation.record.id).and_then(decode<Launch>)));
  job->start.launch->script.reset();
  const JobOptions options{.limits = {.memory = request.limits.memory,
                                      .rlimits = allocation.record.limits.rlimits,
                                      .wall_time = request.limits.wall_time},
                           .environment = origin.environment};
  TRY(validate(options));
  return Application{origin.identity, origin.identity, request.token, options, std::nullopt, job};
}

void record_steps(Core& core) {
  core.job_changed.subscribe([&core](const Job& job) {
    const JobPtr allocation =
        is_step(job) && job.settled && job.record.ended_at ? core.jobs.parent_of(job) : nullptr;
    if (!allocation) {
      return;
    }
    auto& steps = allocation->record.steps;
    if (StepRecord step = record_of_step(job); std::ranges::count(steps, step.id, &StepRecord::id) == 0) {
      steps.erase(steps.begin(), steps.begin() + (steps.size() >= kMostStepsOfAPart ? 1 : 0));
      steps.push_back(std::move(step));
      save_eventually(core, *allocation);
      core.job_changed.notify(*allocation);
    }
  });
}

}  // namespace bridle::agent
