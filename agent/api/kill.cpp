#include <csignal>

#include "agent/api/lookup.h"
#include "agent/checkpoints/images.h"
#include "agent/jobs/ending.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "common/base/pidfd.h"
#include "common/base/unit_text.h"
#include "enforce/cgroup/members.h"

namespace bridle {
namespace {

bool answer_kill(Node& node, const Call& call, const Job& job) {
  if (job.settled) {
    call.reply(JobReply{public_record(node, job)});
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

Status handle(Node& node, const Call& call, const KillRequest& request) {
  const JobPtr job = TRY(find_job(node, call, request.id, Act::kKill));
  if (request.grace < Duration(0) && request.grace) {
    return fail("--grace cannot be negative");
  }
  if (!job) {
    if (const JobPtr shelved =
            TRY(shelved_job(node, [&](const JobRecord& record) { return record.id == request.id; }))) {
      TRY(cancel_shelved(node, *shelved, act_of(call, "end", "cancelled it with `bridle kill`")));
    }
    call.reply(JobReply{TRY(stored_record(node, request.id))});
    return {};
  }
  Verdict verdict = verdict_of(call, request.id, Action::kEnd, "cancelled it with `bridle kill`");
  verdict.grace = request.grace;
  carry_out(node, verdict);
  observe(*job,
          {call.connection, [&node, call](const Job& changed) { return answer_kill(node, call, changed); }});
  return {};
}

Status handle(Node& node, const Call& call, const SignalRequest& request) {
  const JobPtr job = TRY(find_live_job(node, call, request.id, Act::kSignal));
  if (request.signal < 1 || request.signal > SIGRTMAX) {
    return fail("there is no signal {}", request.signal);
  }
  if (!job->is_active() || !job->group) {
    return fail("job {0} has not started, so it has no process to signal; `bridle kill {0}` cancels it",
                job->record.public_id().text);
  }
  const size_t count =
      request.first_only
          ? TRY(signal_process(job->leader.get(), request.signal).map([] { return size_t{1}; }))
          : TRY(cgroup::signal_all(*job->group, cgroup::Reach::kNestedJobsToo, {request.signal}));
  if (request.signal == SIGCONT) {
    for (const auto& member : node.jobs.family_of(job)) {
      continue_foreground(*member);
    }
  }
  note(node, *job,
       act_of(call, "signal",
              fmt::format("sent {} to its {}", format_signal(request.signal),
                          count == 1 ? "process" : fmt::format("{} processes", count))));
  save_eventually(node, *job);
  call.reply(Done{});
  return {};
}

}  // namespace bridle
