#include "agent/api/lookup.h"

#include "agent/checkpoints/errands.h"
#include "agent/jobs/delivery.h"
#include "agent/jobs/ledger.h"
#include "agent/launch/accept.h"
#include "common/base/record_text.h"

namespace bridle {
namespace {

constexpr size_t kMostIdShown = 40;

Failure no_such_job(const JobId& id) {
  return fail("there is no job '{}' on this node; `bridle ls --all` lists them",
              id.text.substr(0, kMostIdShown));
}

std::optional<Reply> start_outcome(const Node& node, const Job& job) {
  if ((job.phase() == Phase::kClearing || job.start_failure) && job.settled) {
    return job.start_failure.value_or(Refusal{.message = "the start was interrupted", .retry = true});
  }
  if (job.phase() == Phase::kStarting || job.phase() == Phase::kClearing || job.start_failure ||
      job.life.limits_in_flux) {
    return std::nullopt;
  }
  return Accepted{.id = job.record.id,
                  .state = job.record.state,
                  .environment = job_environment(node, job),
                  .rlimits = job.record.limits.rlimits,
                  .notices = job.notices};
}

}  // namespace

Status may(const Node& node, const Call& call, Act act, std::optional<uid_t> owner) {
  return authorise(node.settings.access, call.caller->identity, act, owner);
}

Result<JobPtr> find_job(Node& node, const Call& call, const JobId& id, Act act) {
  JobPtr job = node.jobs.find(id);
  const auto record = job ? std::nullopt : TRY(node.store.record(id));
  if (!job && !record) {
    return no_such_job(id);
  }
  const JobRecord& found = job ? job->record : *record;
  if (const Status allowed = may(node, call, act, found.uid); !allowed) {
    return fail("job {} belongs to {}: {}", id.text, found.user, allowed.error().message);
  }
  return job;
}

Result<JobPtr> find_live_job(Node& node, const Call& call, const JobId& id, Act act) {
  JobPtr job = TRY(find_job(node, call, id, act));
  if (!job || job->phase() == Phase::kFinishing || job->phase() == Phase::kEnded) {
    const bool shelved =
        job ? job->life.vacated.has_value() : TRY(stored_record(node, id)).state == JobState::kCheckpointed;
    const std::string& known = (job ? job->record.public_id() : id).text;
    return shelved ? fail("job {0} is checkpointed; `bridle restore {0}` continues it", known)
                   : fail("job {0} has ended; `bridle why {0}` says how", known);
  }
  return job;
}

JobRecord public_record(Node& node, const Job& job) {
  JobRecord record = whole_record(node, job);
  record.transfer = progress_of_errand(job);
  if (job.phase() == Phase::kEnded && !job.settled) {
    record.state = record.started_at ? JobState::kRunning : JobState::kQueued;
    record.reason.reset();
    record.ended_at.reset();
  }
  return record;
}

Result<JobRecord> stored_record(Node& node, const JobId& id) {
  auto record = TRY(node.store.record_with_events(id));
  if (!record) {
    return no_such_job(id);
  }
  return std::move(*record);
}

void redact_for(const Node& node, const Call& call, JobRecord& record) {
  if (!may(node, call, Act::kInspect, record.uid)) {
    redact(record);
  }
}

Status answer_when_started(Node& node, const Call& call, const JobId& id) {
  const JobPtr job = node.jobs.find(id);
  if (!job) {
    call.reply(Accepted{.id = id, .state = JobState::kEnded});
    return {};
  }
  observe(*job, {call.connection, [&node, call](const Job& changed) {
                   const auto outcome = start_outcome(node, changed);
                   // Its caller will count on it from now on, and nothing else shows that it is there.
                   if (outcome && changed.phase() == Phase::kQueued) {
                     when_durable(node, [call, outcome] { call.reply(*outcome); });
                   } else if (outcome) {
                     call.reply(*outcome);
                   }
                   return outcome.has_value();
                 }});
  return {};
}

Verdict verdict_of(const Call& call, const JobId& job, Action action, std::string_view what) {
  Event event = act_of(call, "", what);
  return {
      .job = job, .action = action, .rule = event.rule, .message = event.message, .evidence = event.evidence};
}

Event act_of(const Call& call, std::string action, std::string_view what) {
  const Caller& caller = *call.caller;
  return {.action = std::move(action),
          .rule = "request",
          .message = fmt::format("{} {}", caller.identity.user, what),
          .evidence = {fact("by_user", caller.identity.user), fact("by_pid", int64_t{caller.pid})}};
}

}  // namespace bridle
