// What people do to the cluster's jobs and nodes.

#include <fmt/format.h>

#include <algorithm>

#include "common/proto/batch.h"
#include "common/text/unit_text.h"
#include "common/util/environment.h"
#include "common/util/overlay.h"
#include "common/util/text.h"
#include "controller/accounting/entitlement.h"
#include "controller/accounting/queues.h"
#include "controller/api/api.h"
#include "controller/api/array_requests.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/dependencies.h"
#include "controller/rounds/eligibility.h"
#include "controller/rounds/hosts.h"
#include "controller/rounds/reports.h"
#include "controller/rounds/rounds.h"
#include "controller/schedule/job_request.h"
#include "controller/schedule/windows.h"
#include "enforce/policy/admission.h"

namespace bridle::controller {
namespace {

// The first refusal, or else the first reply, with the cluster's record in place of a node's.
Reply one_reply(Cluster& cluster, const ClusterJob& job, std::vector<Reply> replies) {
  const auto refusal = std::ranges::find_if(
      replies, [](const Reply& reply) { return std::holds_alternative<Refusal>(reply); });
  Reply reply = std::move(refusal == replies.end() ? replies.front() : *refusal);
  if (auto* own = std::get_if<JobReply>(&reply)) {
    JobRecord record = cluster.store.with_events(job.record);
    record.image = own->record.image;
    record.state = own->record.state;
    own->record = std::move(record);
  } else if (auto* status = std::get_if<StatusReply>(&reply)) {
    status->id = job.record.id;
    for (const Reply& each : std::span(replies).subspan(1)) {
      if (const auto* other = std::get_if<StatusReply>(&each);
          other != nullptr && other->cpu_left < status->cpu_left) {
        status->cpu_left = other->cpu_left;
        status->time_left = std::min(status->time_left, other->time_left);
      }
    }
  }
  return reply;
}

void take_change(const Call& call, ClusterJob& job, const JobOptions& change) {
  if (call.caller.uid != job.record.uid) {
    impose(job.runtime.imposed, change.limits);
  }
  job.record.limits = overlay(job.record.limits, change.limits);
  job.record.name = change.name ? change.name : job.record.name;
}

// Others have been promised its room, by its limits.
Status check_keeps_its_room(const Cluster& cluster, const Call& call, const ClusterJob& job,
                            ClusterJob changed) {
  const Time now = time_now();
  const JobRequest before = request_of(job, now);
  changed.runtime.parts.front().record.reset();
  const JobRequest after = request_of(changed, now);
  const Limits& held = job.record.limits;
  const Limits& asked = changed.record.limits;
  const bool is_longer = std::tie(held.wall_time, held.stop_at, held.grace) !=
                             std::tie(asked.wall_time, asked.stop_at, asked.grace) &&
                         gone_by(after, now) > gone_by(before, now);
  if (!call.is_operator &&
      (after.demand.slots > before.demand.slots || after.demand.memory > before.demand.memory)) {
    return fail("job {} has been given its room; only an operator may raise its slots or memory now",
                job.record.id.text);
  }
  const auto is_ready = [now](const auto& entry) {
    const ClusterJob& other = *entry.second;
    return other.is_waiting() && other.runtime.after.empty() && other.runtime.begin <= now;
  };
  const auto is_node_time = [&](const AppliedCap& cap) {
    return cap.rule->cap == Cap::kNodeTime && std::ranges::count(before.exempt, Cap::kNodeTime) == 0;
  };
  if (call.is_operator || !is_longer) {
    return {};
  }
  if (std::ranges::any_of(cluster.jobs, is_ready)) {
    return fail(
        "other jobs are waiting, and count on the time limit of job {}; only an operator may raise it now",
        job.record.id.text);
  }
  if (std::ranges::any_of(caps_for(cluster.accounting.accounts, job.bank(), job.record.user), is_node_time)) {
    return fail("job {} was started under the limit 'node-time'; only an operator may lengthen it",
                job.record.id.text);
  }
  return {};
}

// Other requests may change the job while its nodes are asked, so only this one's changes are taken
// afterwards.
void set_on_nodes(Api& api, const Call& call, const ClusterJobPtr& job, const SetRequest& request,
                  const std::vector<std::string>& nodes) {
  relay(api, call, nodes, SetRequest{request.id, request.options},
        [&api, call, job, request](std::vector<Reply> replies) {
          if (const Reply reply = one_reply(api.cluster, *job, std::move(replies));
              std::holds_alternative<Refusal>(reply)) {
            call.reply(reply);
            return;
          }
          if (job->record.state != JobState::kEnded) {
            take_change(call, *job, request.options);
            for (const std::string& action : grant_wishes(api.cluster.accounting, call, request.wishes, *job)
                                                 .value_or(std::vector<std::string>())) {
              note(api.cluster, job, event_by(call, EventKind::kSet, action, Rule::kPermit));
            }
            api.cluster.round.changed.insert(job);
            api.cluster.needs_plan = true;
          }
          call.reply(JobReply{record_for(api.cluster, call, *job)});
        });
}

// What a job waits for, and its labels.
Status change_conditions(Cluster& cluster, const Call& call, const QueueWishes& wishes, ClusterJob& job) {
  constexpr size_t kMostOthers = 1000;
  if (job.is_placed() && (wishes.begin || wishes.replaces_after)) {
    return fail("job {} has started, so it waits for nothing", job.record.id.text);
  }
  for (const Dependency& dependency : wishes.after) {
    if (dependency.kind == After::kEach || dependency.job == job.record.id ||
        wishes.after.size() > kMostOthers) {
      return fail("a job that exists can be made to wait for {} others, but not for itself or task by task",
                  kMostOthers);
    }
    TRY(check_exists(cluster, call, dependency.job));
  }
  if (wishes.replaces_after) {
    job.runtime.after = wishes.after;
    job.runtime.array.each_of.clear();
  }
  job.runtime.begin = wishes.begin ? wishes.begin : job.runtime.begin;
  TRY(check_labels(wishes.labels));
  job.record.labels = merge_environment(std::move(job.record.labels), wishes.labels);
  return check_labels(job.record.labels);
}

Status declare_dead(Cluster& cluster, const Call& call, const std::string& node) {
  Member& member = cluster.members[node];
  if (member.is_up ||
      (member.protocol != kProtocol && instant_now() - member.greeted < cluster.settings.nodes.silence)) {
    return fail("{} has spoken within the last {}, so it is not dead; leave out --dead to drain it", node,
                format_duration(cluster.settings.nodes.silence));
  }
  member.is_dead = true;
  save_member(cluster, node, member);
  note_of_site(cluster.accounting,
               event_by(call, EventKind::kDrain, fmt::format("declared {} dead", node), Rule::kNode));
  JobList affected;
  for (const JobId& id : std::set(member.jobs)) {
    const ClusterJobPtr job = cluster.jobs.at(id);
    lose_part(cluster, job, node, fmt::format("{} declared its node, {}, dead", call.caller.user, node));
    abridge(affected.records.emplace_back(job->record));
  }
  call.reply(std::move(affected));
  return {};
}

}  // namespace

Result<std::vector<std::string>> running_on(const ClusterJob& job) {
  std::vector<std::string> nodes;
  for (const Part& part : job.runtime.parts) {
    if (!part.is_over()) {
      nodes.push_back(part.node);
    }
  }
  if (nodes.empty()) {
    return fail("job {0} is {1}, so it has no processes; `bridle why {0}` says more", job.record.id.text,
                word_for(job.record.state));
  }
  return nodes;
}

Status change_limits(const Call& call, ClusterJob& job, const Limits& change) {
  const Bounds bounds{.imposed = job.runtime.imposed,
                      .may_exceed = may(call, Act::kExceedCeiling).has_value()};
  TRY(amend(job.record.limits, change, bounds, false, time_now()));
  take_change(call, job, {.limits = change});
  // A part that is frozen for a move has the old ones.
  job.runtime.desired.stays_frozen &= job.is_placed();
  return {};
}

Status serve_on_nodes(Api& api, const Call& call, Request request) {
  const ClusterJobPtr job = TRY(find_live_job(api.cluster, call, *job_named_in(request)));
  relay(api, call, TRY(running_on(*job)), request, [&api, call, job](std::vector<Reply> replies) {
    const Reply reply = one_reply(api.cluster, *job, std::move(replies));
    const auto* record = std::get_if<JobReply>(&reply);
    // So that a restore that follows at once finds it checkpointed here too.
    observe(
        job, call,
        [call, reply, vacated = record != nullptr && record->record.is_at_rest()](const ClusterJob& changed) {
          const bool is_due = !vacated || !changed.is_placed();
          if (is_due) {
            call.reply(reply);
          }
          return is_due;
        });
  });
  return {};
}

Status serve(Api& api, const Call& call, const KillRequest& request) {
  const ClusterJobPtr job = TRY(find_job(api.cluster, call, request.id));
  if (!job) {
    call.reply(JobReply{TRY(stored_record(api.cluster, request.id))});
    return {};
  }
  if (request.grace && request.grace < Duration(0)) {
    return fail("--grace cannot be negative");
  }
  if (job->record.state != JobState::kEnded) {
    end_job(api.cluster, job, EndReason::kCancelled,
            event_by(call, EventKind::kEnd, "cancelled it with `bridle kill`"), request.grace);
  }
  for (const Part& part : job->runtime.parts) {
    if (!part.is_over() && !api.cluster.members[part.node].is_up) {
      return fail(
          "job {0} has not ended yet: {1} is silent, and ends it when it is back; if it is gone, an operator "
          "can run `bridle drain --dead --node {1}`",
          request.id.text, part.node);
    }
  }
  reply_at_rest(api.cluster, call, job);
  return {};
}

Status serve(Api& api, const Call& call, const HoldRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(api.cluster, call, request.id));
  JobRecord& record = job->record;
  if (record.state != JobState::kHeld && (job->is_placed() || record.state != JobState::kQueued)) {
    return fail("job {} has started, so it is not in the queue; `bridle suspend` stops it for a while",
                request.id.text);
  }
  const Authority level = authority_over(api.cluster.accounting, call, record).value_or(Authority::kOwner);
  std::set<Authority> holders(record.queueing->held_by.begin(), record.queueing->held_by.end());
  const size_t before = holders.size();
  if (request.release) {
    holders.erase(holders.begin(), holders.upper_bound(level));
  } else {
    holders.insert(call.caller.uid == record.uid ? Authority::kOwner : level);
  }
  if (holders.size() != before) {
    record.queueing->held_by.assign(holders.begin(), holders.end());
    record.state = holders.empty() ? JobState::kQueued : JobState::kHeld;
    job->runtime.aging_since.reset();
    job->runtime.failed_on.clear();
    note(api.cluster, job,
         event_by(call, request.release ? EventKind::kRelease : EventKind::kHold,
                  !request.release  ? "held it"
                  : holders.empty() ? "released it"
                                    : "lifted a hold"));
    api.cluster.needs_plan = true;
  }
  if (request.release && !holders.empty()) {
    return fail("job {} is still held: {}", request.id.text,
                why_not_eligible(api.cluster, *job).at(holders.size() - 1));
  }
  call.reply(Done{});
  return {};
}

Status serve(Api& api, const Call& call, const SetRequest& request) {
  const bool changes_limits = request.options.limits != Limits() || request.options.name;
  const ClusterJobPtr job = TRY(find_live_job(api.cluster, call, request.id));
  TRY(validate(request.options));
  if (!request.options.environment.empty() || request.options.sharing != Sharing()) {
    return fail(
        "only a job's limits, its name and its place in the queue can be changed; submit a new job with it");
  }
  if (request.wishes.array_limit || (request.wishes.queue && job->is_placed())) {
    return request.wishes.array_limit
               ? fail("job {} is no array, so it has no --array-limit", request.id.text)
               : fail("job {} has started, so its queue is settled", request.id.text);
  }
  ClusterJob changed{.record = job->record, .runtime = job->runtime, .queued_in = job->queued_in};
  TRY(change_limits(call, changed, request.options.limits));
  changed.record.name = request.options.name ? request.options.name : changed.record.name;
  std::vector<std::string> actions = TRY(grant_wishes(api.cluster.accounting, call, request.wishes, changed));
  TRY(change_conditions(api.cluster, call, request.wishes, changed));
  if (request.wishes.queue) {
    TRY(enter_queue(api.cluster.accounting, api.cluster.queue_states, empty_cluster(api.cluster),
                    request.wishes.queue, changed));
    actions.push_back("moved it to queue " + changed.record.queueing->queue.value_or(""));
  } else if (request.options.limits != Limits() && !call.is_operator) {
    TRY(check_suits_its_queue(api.cluster.settings.placement, changed));
  }
  if (request.options.limits != Limits() || request.wishes.bank) {
    TRY(call.is_operator && job->is_placed() ? Status() : fit_to_bank(api.cluster.accounting, changed));
  }
  TRY(job->is_placed() ? check_keeps_its_room(api.cluster, call, *job, changed)
                       : empty_cluster(api.cluster).check_could_run(request_of(changed)));
  if (job->is_placed() && changes_limits) {
    job->record.labels = changed.record.labels;
    set_on_nodes(api, call, job, request, TRY(running_on(*job)));
    return {};
  }
  job->record = std::move(changed.record);
  job->runtime = std::move(changed.runtime);
  if (changes_limits || request.wishes.begin || request.wishes.replaces_after) {
    note(api.cluster, job, event_by(call, EventKind::kSet, "changed its options"));
  }
  for (const std::string& action : actions) {
    note(api.cluster, job, event_by(call, EventKind::kSet, action, Rule::kPermit));
  }
  api.cluster.round.changed.insert(job);
  api.cluster.needs_plan = true;
  call.reply(JobReply{record_for(api.cluster, call, *job)});
  return {};
}

Status serve(Api& api, const Call& call, const DrainRequest& request) {
  const std::string node = request.node.value_or("");
  if (!api.cluster.members.contains(node)) {
    return fail("there is no node {}; `bridle nodes` lists them", quote(node));
  }
  if (request.dead) {
    return declare_dead(api.cluster, call, node);
  }
  relay(api, call, {node},
        DrainRequest{.time = request.time, .lift = request.lift, .keep_bank = request.keep_bank},
        [call](std::vector<Reply> replies) { call.reply(std::move(replies.front())); });
  return {};
}

// A plan is made only after the round's requests, so none of the jobs can start meanwhile.
Status serve(Api& api, const Call& call, const BatchRequest& request) {
  const auto batch = TRY(Batch::open(request, call.reply));
  for (size_t index = 0; index < batch->ids().size(); ++index) {
    Call one = call;
    one.reply = [batch, index](const Reply& reply) { batch->take_reply(index, reply); };
    serve_any(api, one, batch->request_for(index));
  }
  return {};
}

Status serve(Api& api, const Call& call, const PurgeRequest& request) {
  settle_dependencies(api.cluster);
  if (request.after == 0) {
    note_of_site(api.cluster.accounting,
                 event_by(call, EventKind::kPurge, purge_text(request), Rule::kRecords));
  }
  call.reply(TRY(api.cluster.store.purge(request)));
  return {};
}

}  // namespace bridle::controller
