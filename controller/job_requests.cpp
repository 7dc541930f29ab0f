// What people do to the cluster's jobs and nodes.

#include <fmt/format.h>

#include <algorithm>

#include "common/base/text.h"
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

void take_change(ClusterJob& job, const JobOptions& change) {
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

}  // namespace

Status serve_on_nodes(Cluster& cluster, const Call& call, Request request) {
  const JobId* id = job_named_in(request);
  if (id == nullptr) {
    return fail("the controller has no part in that request");
  }
  const ClusterJobPtr job = TRY(find_live_job(cluster, call, *id));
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
  const ClusterJobPtr job = TRY(find_job_in_charge(cluster, call, request.id));
  if (!job) {
    call.reply(JobReply{TRY(stored_record(cluster, request.id))});
    return {};
  }
  if (job->record.state != JobState::kEnded) {
    end_job(cluster, job, EndReason::kCancelled, deed_of(call, "end", "cancelled it with `bridle kill`"),
            request.grace);
  }
  for (const Part& part : job->course.parts) {
    if (!part.is_over() && !cluster.members[part.node].is_up) {
      return fail("job {} has not ended yet: {} is silent, and ends it when it is back", request.id.text,
                  part.node);
    }
  }
  reply_at_rest(cluster, call, job);
  return {};
}

Status serve(Cluster& cluster, const Call& call, const HoldRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(cluster, call, request.id, true));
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
  const ClusterJobPtr job = TRY(find_live_job(cluster, call, request.id, !changes_limits));
  TRY(validate(request.options));
  TRY(check_stop_time(request.options.limits, time_now()));
  ClusterJob changed{.record = job->record, .course = job->course, .queued_in = job->queued_in};
  take_change(changed, request.options);
  const std::vector<std::string> deeds = TRY(grant_wishes(cluster, call, request.wishes, changed));
  if (request.options.limits != Limits() || request.wishes.bank) {
    TRY(call.is_operator && job->is_placed() ? Status() : fit_to_bank(cluster, changed));
  }
  TRY(job->is_placed()
          ? check_keeps_its_room(cluster, call, *job, changed)
          : check_could_ever_run(cluster.settings.placement, hosts_of(cluster), claim_of(changed)));
  const auto finish = [&cluster, call, job, deeds, wanted = changed.record](std::vector<Reply> replies) {
    const Reply reply = one_reply(cluster, *job, std::move(replies));
    if (std::holds_alternative<Refusal>(reply)) {
      call.reply(reply);
      return;
    }
    JobRecord& record = job->record;
    std::tie(record.name, record.limits, record.queueing, record.sharing.job_class) =
        std::tie(wanted.name, wanted.limits, wanted.queueing, wanted.sharing.job_class);
    for (const std::string& deed : deeds) {
      note(cluster, job, deed_of(call, "set", deed, "permit"));
    }
    cluster.changed.insert(job);
    cluster.needs_plan = true;
    call.reply(JobReply{record_for(cluster, call, *job)});
  };
  if (job->is_placed() && changes_limits) {
    relay(cluster, call, TRY(running_on(*job)), SetRequest{request.id, request.options}, finish);
    return {};
  }
  if (changes_limits) {
    note(cluster, job, deed_of(call, "set", "changed its options"));
  }
  finish({Done{}});
  return {};
}

Status serve(Cluster& cluster, const Call& call, const ExecRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(cluster, call, request.id));
  if (!call.is_vouched_for || call.caller.uid != job->record.uid) {
    return fail("only the owner of job {} may run a command in it", request.id.text);
  }
  if (const auto nodes = TRY(running_on(*job)); std::ranges::count(nodes, request.node) == 0) {
    return fail("job {} does not run on {}; its nodes are {}", request.id.text, quote(request.node),
                fmt::join(nodes, ", "));
  }
  relay(cluster, call, {request.node}, request,
        [call](std::vector<Reply> replies) { call.reply(std::move(replies.front())); });
  return {};
}

Status serve(Cluster& cluster, const Call& call, const DrainRequest& request) {
  if (!call.is_operator) {
    return fail("only an operator, on one of the controller's operator_nodes, may drain another node");
  }
  const std::string node = request.node.value_or("");
  if (!cluster.members.contains(node)) {
    return fail("there is no node {}; `bridle nodes` lists them", quote(node));
  }
  relay(cluster, call, {node},
        DrainRequest{.time = request.time, .lift = request.lift, .keep_bank = request.keep_bank},
        [call](std::vector<Reply> replies) { call.reply(std::move(replies.front())); });
  return {};
}

}  // namespace bridle::controller
