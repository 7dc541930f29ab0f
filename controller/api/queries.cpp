#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/store/event_query.h"
#include "common/store/job_pages.h"
#include "common/store/usage_query.h"
#include "common/text/record_text.h"
#include "common/util/overlay.h"
#include "controller/accounting/entitlement.h"
#include "controller/api/api.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/eligibility.h"
#include "controller/rounds/members.h"
#include "controller/rounds/part_usage.h"
#include "controller/rounds/rounds.h"

namespace bridle::controller {
namespace {

// With the present reason for its wait, which is not stored each time that it changes.
JobRecord shown_record(Cluster& cluster, const ClusterJob& job) {
  JobRecord record = cluster.store.with_events(job.record);
  add_outlook(cluster, job, record);
  const auto& conditions = record.queueing->conditions;
  if ((record.state == JobState::kQueued || record.comes_back) && !conditions.empty() &&
      (record.events.empty() || record.events.back().message != conditions.front())) {
    record.events.push_back({.time = time_now(),
                             .action = EventKind::kQueue,
                             .rule = Rule::kCluster,
                             .message = conditions.front()});
  }
  return record;
}

void show_with(Cluster& cluster, const Call& call, const ClusterJob& job,
               const std::vector<std::string>& nodes, std::vector<Reply> replies) {
  JobRecord record = shown_record(cluster, job);
  ClusterRuntimeState runtime = job.runtime;
  for (Part& part : runtime.parts) {
    const size_t index = std::ranges::find(nodes, part.node) - nodes.begin();
    if (auto* fresh = index < nodes.size() ? std::get_if<JobReply>(&replies[index]) : nullptr;
        fresh != nullptr && !fresh->record.is_at_rest()) {
      std::ranges::copy(fresh->record.live_processes, std::back_inserter(record.live_processes));
      part.record = std::move(fresh->record);
    }
  }
  if (job.is_placed()) {
    sum_parts(runtime, record);
    add_histories(runtime, record);
    if (const Part& first = runtime.parts.front(); first.has_begun()) {
      record.limits = first.record->limits;
      record.sharing = overlay(first.record->sharing, record.sharing);
    }
  }
  call.reply(JobReply{as_seen_by(call, std::move(record))});
}

Status reply_with_page(Cluster& cluster, const Call& call, JobPage page) {
  std::vector<JobRecord> records;
  for (const JobId& id : page.live_ids()) {
    const auto live = cluster.jobs.find(id);
    if (auto record = live != cluster.jobs.end() ? shown_record(cluster, *live->second)
                                                 : TRY(cluster.store.record_with_events(id))) {
      records.push_back(as_seen_by(call, *std::move(record)));
    }
  }
  call.reply(fill_page(std::move(page), std::move(records)));
  return {};
}

// Nothing for one who may see all.
std::optional<uid_t> viewer_of(const Call& call) {
  return may(call, Act::kInspect)
             ? std::nullopt
             : std::optional(call.is_vouched_for ? call.caller.uid : static_cast<uid_t>(-1));
}

}  // namespace

void add_outlook(Cluster& cluster, const ClusterJob& job, JobRecord& record) {
  Queueing& queueing = *record.queueing;
  const bool is_held = record.state == JobState::kHeld;
  if (job.is_placed() && job.runtime.desired.phase != DesiredPhase::kSuspend) {
    queueing.conditions.resize(record.state == JobState::kQueued || record.comes_back ? 1 : 0,
                               fmt::format("it is being started on {}", fmt::join(record.nodes, ", ")));
  } else if (job.is_placed() || job.is_waiting() || is_held) {
    queueing.conditions = why_not_eligible(cluster, job);
    queueing.estimated_start = is_held || !job.runtime.after.empty() ? std::nullopt : job.runtime.begin;
    if (queueing.conditions.empty()) {
      std::tie(queueing.conditions, queueing.priority, queueing.position, queueing.estimated_start) =
          std::tie(reasons_for_waiting(job), job.priority, job.position, job.estimated_start);
      cluster.survey.is_wanted = true;
    }
  }
  if (record.array) {
    show_live_tasks(cluster, record.id, record);
  }
}

JobRecord as_seen_by(const Call& call, JobRecord record) {
  if (!may(call, Act::kInspect, record.uid)) {
    redact(record);
  }
  return record;
}

JobRecord record_for(Cluster& cluster, const Call& call, const ClusterJob& job) {
  return as_seen_by(call, shown_record(cluster, job));
}

void reply_at_rest(Cluster& cluster, const Call& call, const ClusterJobPtr& job,
                   std::optional<JobState> or_unlike) {
  observe(job, call, [&cluster, call, or_unlike](const ClusterJob& changed) {
    const bool is_due = changed.record.is_at_rest() || (or_unlike && or_unlike != changed.record.state);
    if (is_due) {
      call.reply(JobReply{record_for(cluster, call, changed)});
    }
    return is_due;
  });
}

Status may(const Call& call, Act act, std::optional<uid_t> owner) {
  return authorise({}, call.caller, act, call.is_vouched_for ? owner : std::nullopt)
      .map_error([&](Error error) {
        error.message +=
            act == Act::kExec ? "" : "; an operator counts only on one of the controller's operator_nodes";
        return error;
      });
}

Result<ClusterJobPtr> find_job(Cluster& cluster, const Call& call, const JobId& id) {
  const auto live = cluster.jobs.find(id);
  const ClusterJobPtr job = live == cluster.jobs.end() ? nullptr : live->second;
  const auto stored = job ? std::nullopt : std::optional(TRY(stored_record(cluster, id)));
  const JobRecord& record = job ? job->record : *stored;
  const bool is_for_coordinators = job && (call.act == Act::kKill || call.act == Act::kHold) &&
                                   coordinates(cluster.accounting, call, job->bank());
  if (const Status allowed = may(call, call.act, record.uid); !allowed && !is_for_coordinators) {
    return Failure(
        Error{fmt::format("job {} belongs to {}: {}", id.text, record.user, allowed.error().message), EPERM});
  }
  return job;
}

Result<ClusterJobPtr> find_live_job(Cluster& cluster, const Call& call, const JobId& id) {
  ClusterJobPtr job = TRY(find_job(cluster, call, id));
  if (!job || job->record.state == JobState::kEnded) {
    return fail("job {0} has ended; `bridle why {0}` says how", id.text);
  }
  return job;
}

Status serve(Api& api, const Call& call, const ListRequest& request) {
  if (!request.all) {
    JobPage page;
    const auto& jobs = api.cluster.jobs;
    auto live = jobs.upper_bound(request.after.value_or(request.array.value_or(JobId())));
    const auto has_more = [&] {
      return live != jobs.end() && (!request.array || array_of(live->first) == request.array);
    };
    for (; has_more() && std::ssize(page.entries) < kLiveJobsInAPage; ++live) {
      if (request.array || !index_of(live->first)) {
        page.entries.push_back({live->first});
      }
    }
    page.has_more = has_more();
    return reply_with_page(api.cluster, call, std::move(page));
  }
  api.workers.run([reader = api.cluster.store.reader(), request,
                   viewer = viewer_of(call)] { return read_page(reader, kClusterPrefix, request, viewer); },
                  [&api, call](Result<JobPage> page) {
                    run_round(api.cluster, [&] {
                      const Status replied =
                          page ? reply_with_page(api.cluster, call, *std::move(page)) : Failure(page.error());
                      if (!replied) {
                        call.refuse(replied.error());
                      }
                    });
                  });
  return {};
}

Status serve(Api& api, const Call& call, const ShowRequest& request) {
  const ClusterJobPtr job = TRY(find_job(api.cluster, call, request.id));
  if (!job) {
    call.reply(JobReply{as_seen_by(call, TRY(stored_record(api.cluster, request.id)))});
    return {};
  }
  std::vector<std::string> nodes;
  for (const Part& part : job->runtime.parts) {
    if (part.has_begun() && !part.is_over() && api.cluster.members[part.node].is_up) {
      nodes.push_back(part.node);
    }
  }
  const auto show = [&api, call, job, nodes](std::vector<Reply> replies) {
    show_with(api.cluster, call, *job, nodes, std::move(replies));
  };
  nodes.empty() ? show({}) : relay(api, call, nodes, request, show);
  return {};
}

Status serve(Api& api, const Call& call, const WaitRequest& request) {
  const ClusterJobPtr job = TRY(find_job(api.cluster, call, request.id));
  if (!job) {
    call.reply(JobReply{TRY(stored_record(api.cluster, request.id))});
    return {};
  }
  reply_at_rest(api.cluster, call, job, request.seen);
  return {};
}

Status serve(Api& api, const Call& call, const EventsRequest& request) {
  constexpr int64_t kEventsInAPage = 1000;
  const EventFilter filter{.reader = viewer_of(call),
                           .since = request.since,
                           .rule = request.rule,
                           .after = request.after,
                           .most = kEventsInAPage};
  api.workers.run(
      [reader = api.cluster.store.reader(), filter] { return find_events(reader, filter); },
      [&api, call, user = request.user](Result<EventList> found) {
        if (found) {
          std::erase_if(found->events, [&](const LoggedEvent& logged) {
            return user && logged.user != user && !(logged.uid && std::to_string(*logged.uid) == user);
          });
          for (LoggedEvent& logged : found->events) {
            logged.job = logged.job ? std::optional(JobId{std::string(kClusterPrefix) + logged.job->text})
                                    : std::nullopt;
          }
        }
        run_round(api.cluster, [&] { found ? call.reply(std::move(*found)) : call.refuse(found.error()); });
      });
  return {};
}

Status serve(Api& api, const Call& call, const UsageRequest& request) {
  UsageContext context{.id_prefix = kClusterPrefix, .viewer = viewer_of(call)};
  for (const auto& [arrival, job] : api.cluster.queue.placed) {
    context.running[job->record.id] = job->record.usage;
  }
  api.workers.run([reader = api.cluster.store.reader(), request,
                   context = std::move(context)] { return sum_usage(reader, request, context); },
                  [&api, call](Result<UsageReport> report) {
                    run_round(api.cluster,
                              [&] { report ? call.reply(std::move(*report)) : call.refuse(report.error()); });
                  });
  return {};
}

Status serve(Api& api, const Call& call, const NodesRequest& /*request*/) {
  NodeList list{.leadership = api.cluster.leadership};
  for (const auto& [name, member] : api.cluster.members) {
    list.nodes.push_back(record_of(api.cluster, name, member));
  }
  call.reply(std::move(list));
  return {};
}

}  // namespace bridle::controller
