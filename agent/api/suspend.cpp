#include <fmt/format.h>

#include "agent/api/lookup.h"
#include "agent/checkpoints/saving.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/making_way.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/suspension.h"
#include "common/base/unit_text.h"
#include "enforce/cgroup/reclaim.h"

namespace bridle {
namespace {

constexpr Duration kFreezePatience = std::chrono::seconds(10);

Result<JobPtr> find_running_job(Node& node, const Call& call, const JobId& id) {
  JobPtr job = TRY(find_live_job(node, call, id, Act::kSuspend));
  if (job->phase() != Phase::kRunning || !job->group) {
    return fail("job {} {}, so it cannot be suspended or resumed", job->record.public_id().text,
                job->is_active() ? "is ending" : "has not started");
  }
  return job;
}

void order(Node& node, const Call& call, const Job& job, Action action, Hold hold) {
  Verdict verdict = verdict_of(call, job.record.id, action,
                               action == Action::kSuspend  ? "suspended it"
                               : action == Action::kResume ? "resumed it"
                                                           : "lifted its throttle");
  verdict.hold = hold;
  verdict.rule = word_for(hold);
  if (action == Action::kSuspend) {
    verdict.advice = fmt::format("it goes on after `bridle resume {}`{}", job.record.public_id().text,
                                 hold == Hold::kOperator ? " by an operator" : "");
  }
  carry_out(node, verdict);
}

// It gave its slots up, so on a node that is never overfilled it must wait for them as a preempted job does.
void wake_from_idleness(Node& node, const Call& call, const Job& job) {
  if (has_hold(job, Hold::kIdle) && node.settings.node.when_full != WhenFull::kStart) {
    carry_out(node, {.job = job.record.id,
                     .action = Action::kSuspend,
                     .rule = std::string(word_for(Hold::kPreemption)),
                     .message = "it gave up its slots when it was idle",
                     .advice = "it goes on when there is room",
                     .hold = Hold::kPreemption});
  }
  order(node, call, job, Action::kResume, Hold::kIdle);
}

void reclaim(Node& node, const Call& call, const JobPtr& job) {
  node.errands.run(
      [group = job->group] { return cgroup::reclaim(*group); },
      [&node, call, job](const Result<cgroup::Reclaimed>& reclaimed) {
        if (!reclaimed) {
          call.reply(Suspended{.shortfall = reclaimed.error().message});
          return;
        }
        Event event =
            act_of(call, "reclaim", fmt::format("had {} of its memory freed", format_size(reclaimed->freed)));
        event.evidence.push_back(fact("freed_bytes", reclaimed->freed));
        note(node, *job, event);
        save_eventually(node, *job);
        call.reply(Suspended{
            .freed = reclaimed->freed, .resident = reclaimed->resident, .shortfall = reclaimed->shortfall});
      });
}

std::string what_holds(const Job& job) {
  std::vector<std::string_view> causes;
  for (const auto& [hold, text] :
       {std::pair(Hold::kOperator, "an operator suspended it, and only an operator may resume it"),
        std::pair(Hold::kPreemption, "it has given up its slots, and goes on when there is room"),
        std::pair(Hold::kDrain, "the node is drained, and it goes on after `bridle undrain`"),
        std::pair(Hold::kCpuOffender, "it overloaded the host, and goes on when the load has fallen"),
        std::pair(Hold::kMemoryPressure, "the host was short of memory, and it goes on when that has passed"),
        std::pair(Hold::kCluster, "the controller has preempted it, and it goes on when there is room"),
        std::pair(Hold::kParent, "the job that it runs inside is suspended")}) {
    // One that only waits for another part goes on with that.
    if (has_hold(job, hold) && (hold != Hold::kCluster || job.life.terms->want != Want::kRun)) {
      causes.emplace_back(text);
    }
  }
  return fmt::format("{}", fmt::join(causes, "; "));
}

}  // namespace

Status handle(Node& node, const Call& call, const SuspendRequest& request) {
  const JobPtr job = TRY(find_running_job(node, call, request.id));
  // A client that asked again could find the next periodic dump under way each time.
  if (is_being_dumped(*job)) {
    await_save(*job, {call.connection, [&node, call, request](const Status& /*saved*/) {
                        call.refuse_if(handle(node, call, request));
                      }});
    return {};
  }
  if (is_vacating(*job)) {
    call.reply(Refusal{.message = fmt::format("job {} is being vacated", job->record.public_id().text),
                       .retry = true});
    return {};
  }
  order(node, call, *job, Action::kSuspend,
        call.caller->identity.uid == job->record.uid ? Hold::kOwner : Hold::kOperator);
  // The wait holds its own timer, until it is over.
  const auto timer = std::make_shared<Watch>();
  await_frozen(node, {job}, kFreezePatience, *timer,
               [&node, call, job, timer, and_reclaim = request.reclaim](bool frozen) {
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
                   reclaim(node, call, job);
                 } else {
                   call.reply(Suspended{});
                 }
               });
  return {};
}

Status handle(Node& node, const Call& call, const ResumeRequest& request) {
  const JobPtr job = TRY(find_running_job(node, call, request.id));
  order(node, call, *job, Action::kResume, Hold::kOwner);
  if (may(node, call, Act::kOverrule)) {
    for (const Hold hold : {Hold::kOperator, Hold::kCpuOffender, Hold::kMemoryPressure}) {
      order(node, call, *job, Action::kResume, hold);
    }
    order(node, call, *job, Action::kUnthrottle, Hold::kCpuOffender);
  }
  wake_from_idleness(node, call, *job);
  review_room(node);
  if (const std::string holds = what_holds(*job); !holds.empty()) {
    return fail("job {} is still suspended: {}", job->record.public_id().text, holds);
  }
  call.reply(Done{});
  return {};
}

Status handle(Node& node, const Call& call, const DrainRequest& request) {
  TRY(may(node, call, Act::kDrain));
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
  const auto before = node.jobs.all();
  TRY(set_drain(node, drain));
  Event event = act_of(call, drain ? "drain" : "undrain", "ended the drain");
  event.rule = word_for(Hold::kDrain);
  event.message = drain ? drain_text(*drain) : event.message;
  record_event(node, {.event = std::move(event)});
  JobList affected;
  for (const auto& job : before) {
    const bool acted_on = has_hold(*job, Hold::kDrain) || is_vacating(*job) ||
                          job->life.attempt.end_reason == EndReason::kDrained;
    if (!job->record.parent && (job->record.announced_stop || acted_on)) {
      shorten_command(affected.records.emplace_back(job->record).command);
    }
  }
  call.reply(std::move(affected));
  return {};
}

}  // namespace bridle
