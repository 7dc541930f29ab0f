#include <csignal>

#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/checkpoint/images.h"
#include "agent/core/records.h"
#include "agent/launch/virtual_node.h"
#include "agent/lifecycle/ending.h"
#include "agent/lifecycle/warnings.h"
#include "common/text/unit_text.h"
#include "enforce/cgroup/members.h"

namespace bridle::agent {
namespace {

bool answer_kill(Core& core, const Call& call, const Job& job) {
  if (job.settled) {
    call.reply(JobReply{public_record(core, job)});
    return true;
  }
  const auto stuck = stuck_processes(job);
  if (stuck) {
    call.refuse(
        {fmt::format("job {} has not ended yet: {}; it ends when they go", job.record.id.text, *stuck)});
  }
  return stuck.has_value();
}

}  // namespace

Status handle(Api& api, const Call& call, const KillRequest& request) {
  const JobPtr job = TRY(find_job(api.core, call, request.id));
  if (request.grace < Duration(0) && request.grace) {
    return fail("--grace cannot be negative");
  }
  if (!job) {
    if (const JobPtr checkpointed =
            TRY(job_with_image(api.core, [&](const JobRecord& record) { return record.id == request.id; }))) {
      TRY(cancel_checkpointed(api.core, *checkpointed,
                              event_by(call, EventKind::kEnd, "cancelled it with `bridle kill`")));
    }
    call.reply(JobReply{TRY(stored_record(api.core, request.id))});
    return {};
  }
  Verdict verdict = verdict_of(call, request.id, Action::kEnd, "cancelled it with `bridle kill`");
  verdict.grace = request.grace;
  carry_out(api.lifecycle, verdict);
  observe(*job, {call.connection,
                 [&api, call](const Job& changed) { return answer_kill(api.core, call, changed); }});
  return {};
}

Status handle(Api& api, const Call& call, const SignalRequest& request) {
  const JobPtr job = TRY(find_live_job(api.core, call, request.id));
  if (request.signal < 1 || request.signal > SIGRTMAX) {
    return fail("there is no signal {}", request.signal);
  }
  if (!job->is_active() || !job->group) {
    return fail("job {0} has not started, so it has no process to signal; `bridle kill {0}` cancels it",
                job->record.public_id().text);
  }
  // SIGTERM would end it, and with it that node's part.
  const auto servers = is_virtual_node(*job) ? processes_named(*job, kStepServerName) : std::vector<pid_t>();
  // A node that does not run the job's command has no first process.
  const size_t count =
      request.steps_only                                        ? signal_steps(api.core, *job, request.signal)
      : request.first_only && !job->runtime.origin.runs_command ? 0
      : request.first_only
          ? TRY(signal_process(job->leader.get(), request.signal).map([] { return size_t{1}; }))
          : TRY(cgroup::signal_all(*job->group, cgroup::Reach::kNestedJobsToo, {request.signal}, servers));
  if (request.signal == SIGCONT) {
    for (const auto& member : api.core.jobs.family_of(job)) {
      continue_foreground(*member);
    }
  }
  note(api.core, *job,
       event_by(call, EventKind::kSignal,
                fmt::format("sent {} to its {}", format_signal(request.signal),
                            request.steps_only ? counted(static_cast<int64_t>(count), "step")
                            : count == 1       ? "process"
                                               : fmt::format("{} processes", count))));
  save_eventually(api.core, *job);
  call.reply(Done{});
  return {};
}

}  // namespace bridle::agent
