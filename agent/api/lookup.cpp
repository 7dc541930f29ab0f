#include "agent/api/lookup.h"

#include "agent/core/records.h"
#include "agent/launch/environment.h"
#include "common/text/record_text.h"

namespace bridle::agent {
namespace {

std::optional<Reply> start_outcome(const Core& core, const Job& job) {
  if ((job.phase() == Phase::kClearing || job.start.failure) && job.settled) {
    return job.start.failure.value_or(Refusal{.message = "the start was interrupted", .retry = true});
  }
  if (job.phase() == Phase::kStarting || job.phase() == Phase::kClearing || job.start.failure ||
      job.runtime.limits_in_flux) {
    return std::nullopt;
  }
  return Accepted{.id = job.record.id,
                  .state = job.record.state,
                  .environment = job_environment(core, job),
                  .default_environment = default_environment(core, job),
                  .rlimits = job.record.limits.rlimits,
                  .notices = job.start.notices};
}

}  // namespace

Status may(const Core& core, const Call& call, Act act, std::optional<uid_t> owner) {
  return authorise(core.settings.access, call.caller->identity, act, owner);
}

Result<JobPtr> find_job(Core& core, const Call& call, const JobId& id) {
  JobPtr job = core.jobs.find(id);
  const auto record = job ? std::nullopt : TRY(core.store.record(id));
  if (!job && !record) {
    return no_such_job(id);
  }
  const JobRecord& found = job ? job->record : *record;
  if (const Status allowed = may(core, call, call.act, found.uid); !allowed) {
    return fail("job {} belongs to {}: {}", id.text, found.user, allowed.error().message);
  }
  return job;
}

Result<JobPtr> find_live_job(Core& core, const Call& call, const JobId& id) {
  JobPtr job = TRY(find_job(core, call, id));
  if (!job || job->phase() == Phase::kFinishing || job->phase() == Phase::kEnded) {
    const bool checkpointed = job ? job->runtime.vacated.has_value()
                                  : TRY(stored_record(core, id)).state == JobState::kCheckpointed;
    const std::string& known = (job ? job->record.public_id() : id).text;
    return checkpointed ? fail("job {0} is checkpointed; `bridle restore {0}` continues it", known)
                        : fail("job {0} has ended; `bridle why {0}` says how", known);
  }
  return job;
}

void redact_for(const Core& core, const Call& call, JobRecord& record) {
  if (!may(core, call, Act::kInspect, record.uid)) {
    redact(record);
  }
}

Status answer_when_started(Core& core, const Call& call, const JobId& id) {
  const JobPtr job = core.jobs.find(id);
  if (!job) {
    call.reply(Accepted{.id = id, .state = JobState::kEnded});
    return {};
  }
  observe(*job, {call.connection, [&core, call](const Job& changed) {
                   const auto outcome = start_outcome(core, changed);
                   // Its caller will count on it from now on, and nothing else shows that it is there.
                   if (outcome && changed.phase() == Phase::kQueued) {
                     when_durable(core, [call, outcome] { call.reply(*outcome); });
                   } else if (outcome) {
                     call.reply(*outcome);
                   }
                   return outcome.has_value();
                 }});
  return {};
}

Verdict verdict_of(const Call& call, const JobId& job, Action action, std::string_view what) {
  Event event = event_by(call, {}, what);
  return {
      .job = job, .action = action, .rule = event.rule, .message = event.message, .evidence = event.evidence};
}

Event event_by(const Call& call, Open<EventKind> action, std::string_view what) {
  const Caller& caller = *call.caller;
  return {.action = std::move(action),
          .rule = Rule::kRequest,
          .message = fmt::format("{} {}", caller.identity.user, what),
          .evidence = {fact("by_user", caller.identity.user), fact("by_pid", int64_t{caller.pid})}};
}

}  // namespace bridle::agent
