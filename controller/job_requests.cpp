// What people do to the cluster's jobs and nodes.

#include <fmt/format.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/proto/batch.h"
#include "controller/cluster.h"
#include "controller/schedule/windows.h"
#include "enforce/policy/admission.h"
#include "enforce/policy/scalars.h"

namespace bridle::controller {
namespace {

Result<std::vector<std::string>> running_on(const ClusterJob& job) {
  std::vector<std::string> nodes;
  for (const Part& part : job.course.parts) {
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

// The first refusal, or else the first reply, with the cluster's record in place of a node's.
Reply one_reply(Cluster& cluster, const ClusterJob& job, std::vector<Reply> replies) {
  const auto refusal = std::ranges::find_if(
      replies, [](const Reply& reply) { return std::holds_alternative<Refusal>(reply); });
  Reply reply = std::move(refusal == replies.end() ? replies.front() : *refusal);
  if (auto* own = std::get_if<JobReply>(&reply)) {
    JobRecord record = whole_record(cluster, job);
    record.image = own->record.image;
    record.state = own->record.state;
    own->record = std::move(record);
  } else if (auto* status = std::get_if<JobStatus>(&reply)) {
    status->id = job.record.id;
  }
  return reply;
}

void take_change(const Call& call, ClusterJob& job, const JobOptions& change) {
  if (call.caller.uid != job.record.uid) {
    impose(job.course.imposed, change.limits);
  }
  Limits& limits = job.record.limits;
  Limits::fields(limits, [&](std::string_view name, auto& held) {
    Limits::fields(change.limits, [&](std::string_view other, const auto& given) {
      if constexpr (std::is_same_v<std::decay_t<decltype(held)>, std::decay_t<decltype(given)>>) {
        held = name == other && given != std::decay_t<decltype(given)>() ? given : held;
      }
    });
  });
  job.record.name = change.name ? change.name : job.record.name;
}

// Others have been promised its room, by its limits.
Status check_keeps_its_room(const Cluster& cluster, const Call& call, const ClusterJob& job,
                            ClusterJob changed) {
  const Time now = time_now();
  const Claim before = claim_of(job, now);
  changed.course.parts.front().record.reset();
  const Claim after = claim_of(changed, now);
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
    return other.is_waiting() && other.course.after.empty() && other.course.begin <= now;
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
  if (std::ranges::any_of(caps_for(cluster.books, job.bank(), job.record.user), is_node_time)) {
    return fail("job {} was started under the limit 'node-time'; only an operator may lengthen it",
                job.record.id.text);
  }
  return {};
}

// Nothing for a request that the nodes of a job have no part in.
std::optional<Act> act_on_nodes(const Request& request) {
  if (std::holds_alternative<SuspendRequest>(request) || std::holds_alternative<ResumeRequest>(request) ||
      std::holds_alternative<CheckpointRequest>(request)) {
    return Act::kSuspend;
  }
  if (std::holds_alternative<SignalRequest>(request)) {
    return Act::kSignal;
  }
  return std::holds_alternative<StatusRequest>(request) ? std::optional(Act::kInspect) : std::nullopt;
}

// Other requests may change the job while its nodes are asked, so only this one's changes are taken
// afterwards.
void set_on_nodes(Cluster& cluster, const Call& call, const ClusterJobPtr& job, const SetRequest& request,
                  const std::vector<std::string>& nodes) {
  relay(cluster, call, nodes, SetRequest{request.id, request.options},
        [&cluster, call, job, request](std::vector<Reply> replies) {
          if (const Reply reply = one_reply(cluster, *job, std::move(replies));
              std::holds_alternative<Refusal>(reply)) {
            call.reply(reply);
            return;
          }
          if (job->record.state != JobState::kEnded) {
            take_change(call, *job, request.options);
            for (const std::string& deed :
                 grant_wishes(cluster, call, request.wishes, *job).value_or(std::vector<std::string>())) {
              note(cluster, job, deed_of(call, "set", deed, "permit"));
            }
            cluster.changed.insert(job);
            cluster.needs_plan = true;
          }
          call.reply(JobReply{record_for(cluster, call, *job)});
        });
}

Status declare_dead(Cluster& cluster, const Call& call, const std::string& node) {
  Member& member = cluster.members[node];
  if (member.is_up ||
      (member.protocol != kProtocol && instant_now() - member.greeted < cluster.settings.nodes.silence)) {
    return fail("{} has spoken within the last {}, so it is not dead; leave out --dead to drain it", node,
                format_duration(cluster.settings.nodes.silence));
  }
  member.is_dead = true;
  save(cluster, node, member);
  note_of_site(cluster, deed_of(call, "drain", fmt::format("declared {} dead", node), "node"));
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

Status change_limits(const Call& call, ClusterJob& job, const Limits& change) {
  const Bounds bounds{.imposed = job.course.imposed,
                      .may_exceed = may(call, Act::kExceedCeiling).has_value()};
  TRY(amend(job.record.limits, change, bounds, false, time_now()));
  take_change(call, job, {.limits = change});
  // A part that is frozen for a move has the old ones.
  job.course.terms.stays_frozen &= job.is_placed();
  return {};
}

Status serve_on_nodes(Cluster& cluster, const Call& call, Request request) {
  const JobId* id = job_named_in(request);
  const auto act = act_on_nodes(request);
  if (id == nullptr || !act) {
    return fail("the controller has no part in that request");
  }
  const ClusterJobPtr job = TRY(find_live_job(cluster, call, *id, *act));
  relay(cluster, call, TRY(running_on(*job)), request, [&cluster, call, job](std::vector<Reply> replies) {
    const Reply reply = one_reply(cluster, *job, std::move(replies));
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

Status serve(Cluster& cluster, const Call& call, const KillRequest& request) {
  const ClusterJobPtr job = TRY(find_job(cluster, call, request.id, Act::kKill));
  if (!job) {
    call.reply(JobReply{TRY(stored_record(cluster, request.id))});
    return {};
  }
  if (request.grace && request.grace < Duration(0)) {
    return fail("--grace cannot be negative");
  }
  if (job->record.state != JobState::kEnded) {
    end_job(cluster, job, EndReason::kCancelled, deed_of(call, "end", "cancelled it with `bridle kill`"),
            request.grace);
  }
  for (const Part& part : job->course.parts) {
    if (!part.is_over() && !cluster.members[part.node].is_up) {
      return fail(
          "job {0} has not ended yet: {1} is silent, and ends it when it is back; if it is gone, an operator "
          "can run `bridle drain --dead --node {1}`",
          request.id.text, part.node);
    }
  }
  reply_at_rest(cluster, call, job);
  return {};
}

Status serve(Cluster& cluster, const Call& call, const HoldRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(cluster, call, request.id, Act::kHold));
  JobRecord& record = job->record;
  if (record.state != JobState::kHeld && (job->is_placed() || record.state != JobState::kQueued)) {
    return fail("job {} has started, so it is not in the queue; `bridle suspend` stops it for a while",
                request.id.text);
  }
  const Authority level = authority_over(cluster, call, record).value_or(Authority::kOwner);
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
    job->course.aging_since.reset();
    job->course.failed_on.clear();
    note(cluster, job,
         deed_of(call, request.release ? "release" : "hold",
                 !request.release  ? "held it"
                 : holders.empty() ? "released it"
                                   : "lifted a hold"));
    cluster.needs_plan = true;
  }
  if (request.release && !holders.empty()) {
    return fail("job {} is still held: {}", request.id.text,
                why_not_eligible(cluster, *job).at(holders.size() - 1));
  }
  call.reply(Done{});
  return {};
}

Status serve(Cluster& cluster, const Call& call, const SetRequest& request) {
  const bool changes_limits = request.options.limits != Limits() || request.options.name;
  const ClusterJobPtr job =
      TRY(find_live_job(cluster, call, request.id, changes_limits ? Act::kChange : Act::kHold));
  TRY(validate(request.options));
  if (!request.options.environment.empty() || request.options.sharing != Sharing()) {
    return fail(
        "only a job's limits, its name and its place in the queue can be changed; submit a new job with it");
  }
  ClusterJob changed{.record = job->record, .course = job->course, .queued_in = job->queued_in};
  TRY(change_limits(call, changed, request.options.limits));
  changed.record.name = request.options.name ? request.options.name : changed.record.name;
  const std::vector<std::string> deeds = TRY(grant_wishes(cluster, call, request.wishes, changed));
  if (request.options.limits != Limits() || request.wishes.bank) {
    TRY(call.is_operator && job->is_placed() ? Status() : fit_to_bank(cluster, changed));
  }
  TRY(job->is_placed()
          ? check_keeps_its_room(cluster, call, *job, changed)
          : check_could_ever_run(cluster.settings.placement, hosts_of(cluster), claim_of(changed)));
  if (job->is_placed() && changes_limits) {
    set_on_nodes(cluster, call, job, request, TRY(running_on(*job)));
    return {};
  }
  job->record = std::move(changed.record);
  job->course = std::move(changed.course);
  if (changes_limits) {
    note(cluster, job, deed_of(call, "set", "changed its options"));
  }
  for (const std::string& deed : deeds) {
    note(cluster, job, deed_of(call, "set", deed, "permit"));
  }
  cluster.changed.insert(job);
  cluster.needs_plan = true;
  call.reply(JobReply{record_for(cluster, call, *job)});
  return {};
}

Status serve(Cluster& cluster, const Call& call, const ExecRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(cluster, call, request.id, Act::kExec));
  if (const auto nodes = TRY(running_on(*job)); std::ranges::count(nodes, request.node) == 0) {
    return fail("job {} does not run on {}; its nodes are {}", request.id.text, quote(request.node),
                fmt::join(nodes, ", "));
  }
  relay(cluster, call, {request.node}, request,
        [call](std::vector<Reply> replies) { call.reply(std::move(replies.front())); });
  return {};
}

Status serve(Cluster& cluster, const Call& call, const DrainRequest& request) {
  TRY(may(call, Act::kDrain));
  const std::string node = request.node.value_or("");
  if (!cluster.members.contains(node)) {
    return fail("there is no node {}; `bridle nodes` lists them", quote(node));
  }
  if (request.dead) {
    return declare_dead(cluster, call, node);
  }
  relay(cluster, call, {node},
        DrainRequest{.time = request.time, .lift = request.lift, .keep_bank = request.keep_bank},
        [call](std::vector<Reply> replies) { call.reply(std::move(replies.front())); });
  return {};
}

// A plan is made only after the round's requests, so none of the jobs can start meanwhile.
Status serve(Cluster& cluster, const Call& call, const BatchRequest& request) {
  const auto batch = TRY(Batch::open(request, call.reply));
  for (size_t index = 0; index < batch->ids().size(); ++index) {
    Call one = call;
    one.reply = [batch, index](const Reply& reply) { batch->take_reply(index, reply); };
    serve_any(cluster, one, batch->request_for(index));
  }
  return {};
}

Status serve(Cluster& cluster, const Call& call, const PurgeRequest& request) {
  TRY(may(call, Act::kPurge));
  settle_dependencies(cluster);
  if (request.after == 0) {
    note_of_site(cluster, deed_of(call, "purge", purge_text(request), "records"));
  }
  call.reply(TRY(cluster.store.purge(request)));
  return {};
}

}  // namespace bridle::controller
