#include <fmt/format.h>

#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/checkpoint/saving.h"
#include "agent/core/drain.h"
#include "agent/lifecycle/suspension.h"
#include "common/text/unit_text.h"
#include "enforce/cgroup/reclaim.h"

namespace bridle::agent {
namespace {

constexpr Duration kFreezePatience = std::chrono::seconds(10);

Result<JobPtr> find_running_job(Core& core, const Call& call, const JobId& id) {
  JobPtr job = TRY(find_live_job(core, call, id));
  if (job->phase() != Phase::kRunning || !job->group) {
    return fail("job {} {}, so it cannot be suspended or resumed", job->record.public_id().text,
                job->is_active() ? "is ending" : "has not started");
  }
  return job;
}

void order(Lifecycle& lifecycle, const Call& call, const Job& job, Action action,
           SuspendReason suspend_reason) {
  Verdict verdict = verdict_of(call, job.record.id, action,
                               action == Action::kSuspend  ? "suspended it"
                               : action == Action::kResume ? "resumed it"
                                                           : "lifted its throttle");
  verdict.suspend_reason = suspend_reason;
  verdict.rule = spelt_like<Rule>(suspend_reason);
  if (action == Action::kSuspend) {
    verdict.advice = fmt::format("it goes on after `bridle resume {}`{}", job.record.public_id().text,
                                 suspend_reason == SuspendReason::kOperator ? " by an operator" : "");
  }
  carry_out(lifecycle, verdict);
}

// It gave its slots up, so on a node that is never overfilled it must wait for them as a preempted job does.
void wake_from_idleness(Lifecycle& lifecycle, const Call& call, const Job& job) {
  if (is_suspended_for(job, SuspendReason::kIdle) &&
      lifecycle.core.settings.node.when_full != WhenFull::kStart) {
    carry_out(lifecycle, {.job = job.record.id,
                          .action = Action::kSuspend,
                          .rule = Rule::kPreemption,
                          .message = "it gave up its slots when it was idle",
                          .advice = "it goes on when there is room",
                          .suspend_reason = SuspendReason::kPreemption});
  }
  order(lifecycle, call, job, Action::kResume, SuspendReason::kIdle);
}

void reclaim(Core& core, const Call& call, const JobPtr& job) {
  core.queries.run(
      [group = job->group] { return cgroup::reclaim(*group); },
      [&core, call, job](const Result<cgroup::Reclaimed>& reclaimed) {
        if (!reclaimed) {
          call.reply(Suspended{.shortfall = reclaimed.error().message});
          return;
        }
        Event event = event_by(call, EventKind::kReclaim,
                               fmt::format("had {} of its memory freed", format_size(reclaimed->freed)));
        event.evidence.push_back(fact("freed_bytes", reclaimed->freed));
        note(core, *job, event);
        save_eventually(core, *job);
        call.reply(Suspended{
            .freed = reclaimed->freed, .resident = reclaimed->resident, .shortfall = reclaimed->shortfall});
      });
}

std::string why_still_suspended(const Job& job) {
  std::vector<std::string_view> causes;
  for (const auto& [suspend_reason, text] :
       {std::pair(SuspendReason::kOperator, "an operator suspended it, and only an operator may resume it"),
        std::pair(SuspendReason::kPreemption, "it has given up its slots, and goes on when there is room"),
        std::pair(SuspendReason::kDrain, "the node is drained, and it goes on after `bridle undrain`"),
        std::pair(SuspendReason::kCpuOffender,
                  "it overloaded the host, and goes on when the load has fallen"),
        std::pair(SuspendReason::kMemoryPressure,
                  "the host was short of memory, and it goes on when that has passed"),
        std::pair(SuspendReason::kCluster,
                  "the controller has preempted it, and it goes on when there is room"),
        std::pair(SuspendReason::kHostOwner, "the owner of its node is using it"),
        std::pair(SuspendReason::kParent, "the job that it runs inside is suspended")}) {
    // One that only waits for another part goes on with that.
    if (is_suspended_for(job, suspend_reason) &&
        (suspend_reason != SuspendReason::kCluster || job.runtime.desired->phase != DesiredPhase::kRun)) {
      causes.emplace_back(text);
    }
  }
  return fmt::format("{}", fmt::join(causes, "; "));
}

}  // namespace

Status handle(Api& api, const Call& call, const SuspendRequest& request) {
  const JobPtr job = TRY(find_running_job(api.core, call, request.id));
  // A client that asked again could find the next periodic dump under way each time.
  if (is_being_dumped(*job)) {
    await_save(*job, {call.connection, [&api, call, request](const Status& /*saved*/) {
                        call.refuse_if(handle(api, call, request));
                      }});
    return {};
  }
  if (is_vacating(*job)) {
    call.reply(Refusal{.message = fmt::format("job {} is being vacated", job->record.public_id().text),
                       .retry = true});
    return {};
  }
  order(api.lifecycle, call, *job, Action::kSuspend,
        call.caller->identity.uid == job->record.uid ? SuspendReason::kOwner : SuspendReason::kOperator);
  // The wait holds its own timer, until it is over.
  const auto timer = std::make_shared<Watch>();
  await_frozen(api.core, {job}, kFreezePatience, *timer,
               [&api, call, job, timer, and_reclaim = request.reclaim](bool frozen) {
                 const std::string& id = job->record.public_id().text;
                 if (job->freezer_on != true) {
                   call.refuse({fmt::format("job {} ended or was resumed before it had stopped", id)});
                 } else if (!frozen) {
                   call.refuse(
                       {fmt::format("job {0} has not stopped within {1}: one of its processes is waiting in "
                                    "the kernel, and stops when it "
                                    "comes out; `bridle show {0}` has it in state D",
                                    id, format_duration(kFreezePatience))});
                 } else if (and_reclaim) {
                   reclaim(api.core, call, job);
                 } else {
                   call.reply(Suspended{});
                 }
               });
  return {};
}

Status handle(Api& api, const Call& call, const ResumeRequest& request) {
  const JobPtr job = TRY(find_running_job(api.core, call, request.id));
  order(api.lifecycle, call, *job, Action::kResume, SuspendReason::kOwner);
  if (may(api.core, call, Act::kOverrule)) {
    for (const SuspendReason suspend_reason :
         {SuspendReason::kOperator, SuspendReason::kCpuOffender, SuspendReason::kMemoryPressure}) {
      order(api.lifecycle, call, *job, Action::kResume, suspend_reason);
    }
    order(api.lifecycle, call, *job, Action::kUnthrottle, SuspendReason::kCpuOffender);
  }
  wake_from_idleness(api.lifecycle, call, *job);
  review_room(api.scheduler);
  if (const std::string suspend_reasons = why_still_suspended(*job); !suspend_reasons.empty()) {
    return fail("job {} is still suspended: {}", job->record.public_id().text, suspend_reasons);
  }
  call.reply(Done{});
  return {};
}

Status handle(Api& api, const Call& call, const DrainRequest& request) {
  if (request.dead) {
    return fail("--dead is for another node of the cluster, one that is silent; name it with --node");
  }
  if (request.time && (*request.time < Time() || *request.time >= kLatestTime)) {
    return fail("the drain's time is out of range");
  }
  const std::string& user = call.caller->identity.user;
  const auto drain =
      request.lift ? std::nullopt
                   : std::optional(Drain{.time = request.time, .by = user, .kept_bank = request.keep_bank});
  const auto before = api.core.jobs.all();
  TRY(set_drain(api.scheduler, drain));
  Event event = event_by(call, drain ? EventKind::kDrain : EventKind::kUndrain, "ended the drain");
  event.rule = Rule::kDrain;
  event.message = drain ? drain_text(*drain) : event.message;
  record_event(api.core, {.event = std::move(event)});
  JobList affected;
  for (const auto& job : before) {
    const bool acted_on = is_suspended_for(*job, SuspendReason::kDrain) || is_vacating(*job) ||
                          job->runtime.attempt.end_reason == EndReason::kDrained;
    if (!job->record.parent && (job->record.announced_stop || acted_on)) {
      shorten_command(affected.records.emplace_back(job->record).command);
    }
  }
  call.reply(std::move(affected));
  return {};
}

}  // namespace bridle::agent
