#include "controller/rounds/rounds.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/dependencies.h"
#include "controller/rounds/dispatch.h"
#include "controller/rounds/filing.h"
#include "controller/rounds/mail.h"
#include "controller/rounds/reservations.h"
#include "controller/rounds/resync.h"
#include "controller/rounds/survey.h"

namespace bridle::controller {
namespace {

constexpr int64_t kExpiredInATick = 200;

void forget_job(Cluster& cluster, const ClusterJob& job) {
  if (const auto& node = job.runtime.submitted_on) {
    const std::string token = cluster.store.token_of(job.record.id).value_or("");
    tell_of_end(cluster, *node,
                {job.record.id, job.runtime.desired.id.attempt, submission_of(job.record.uid, token)},
                job.record);
  }
  if (job.record.reason && !job.record.array) {
    ++cluster.counts.ended[*job.record.reason];
  }
  cluster.jobs.erase(job.record.id);
  cluster.arrays.erase(job.record.id);
  --cluster.jobs_by_user[job.record.uid];
  count_end_of_task(cluster, job);
  cluster.needs_plan = true;
}

Status store_changes(Cluster& cluster) {
  while (!cluster.round.changed.empty()) {
    const ClusterJobPtr job = cluster.round.changed.extract(cluster.round.changed.begin()).value();
    const bool has_ended = job->record.state == JobState::kEnded;
    post_mail(cluster, *job);
    if (job->record.array && !has_ended) {
      review_cancelled_tasks(cluster, job);
    }
    const std::string runtime = encode(job->runtime);
    TRY(has_ended ? cluster.store.keep_for_rerun(job->record, runtime, job->blocker) : Status());
    TRY(has_ended ? cluster.store.amend(job->record, runtime) : cluster.store.save(job->record, runtime));
    job->record.events.clear();
    count_if_queued(cluster.accounting, *job);
    if (has_ended && cluster.jobs.contains(job->record.id)) {
      forget_job(cluster, *job);
    } else if (const ClusterJobPtr array =
                   job->record.is_at_rest() ? live_array_of(cluster, job->record.id) : nullptr) {
      // For those who wait for it.
      cluster.round.changed.insert(array);
    }
    refile(cluster, job);
    std::erase_if(job->observers, [&](const auto& answered) { return answered(*job); });
  }
  return cluster.store.status();
}

// The end of one job can cancel the next, and so on down a chain. What is left of a long one is for the next
// round.
Status follow_changes(Cluster& cluster) {
  constexpr int kMostLinksInARound = 200;
  TRY(store_changes(cluster));
  for (int link = 0; link < kMostLinksInARound && cluster.resync.is_settled && !cluster.queue.unfiled.empty();
       ++link) {
    file_jobs(cluster);
    TRY(store_changes(cluster));
  }
  return {};
}

// However long a plan takes, it gets at most a fifth of the time.
void plan_when_due(Cluster& cluster) {
  const Instant began = instant_now();
  if (began >= cluster.next_plan) {
    cluster.needs_plan = false;
    make_plan(cluster);
    cluster.next_plan = instant_now() + 4 * (instant_now() - began);
  }
}

// Removes and returns as many as one message holds.
template <typename Item>
std::vector<Item> take_some(std::vector<Item>& items) {
  const auto first = items.end() - static_cast<ptrdiff_t>(std::min(items.size(), kMostPartsInAMessage));
  std::vector<Item> some(std::make_move_iterator(first), std::make_move_iterator(items.end()));
  items.erase(first, items.end());
  return some;
}

// Answers go first, so that a node has a job's receipt before it hears of the job's end.
void publish_round(Cluster& cluster) {
  const auto publish = [&](const std::string& node, ClusterMessage message) {
    cluster.publish(node, std::make_shared<const ClusterMessage>(std::move(message)));
  };
  for (auto& [node, message] : std::exchange(cluster.round.outbox, {})) {
    cluster.publish(node, std::move(message));
  }
  for (auto& [node, orders] : std::exchange(cluster.round.orders, {})) {
    // One in each message, since each may have a large environment.
    for (Assignment& assignment : std::exchange(orders.assignments, {})) {
      publish(node, Orders{.assignments = {std::move(assignment)}});
    }
    for (CancelledTasks& tasks : std::exchange(orders.cancelled, {})) {
      publish(node, Orders{.cancelled = {std::move(tasks)}});
    }
    std::ranges::reverse(orders.mail);
    while (!orders.acknowledged.empty() || !orders.ended.empty() || !orders.mail.empty()) {
      Orders some{.acknowledged = take_some(orders.acknowledged),
                  .ended = take_some(orders.ended),
                  .mail = take_some(orders.mail)};
      std::ranges::reverse(some.mail);
      publish(node, std::move(some));
    }
    orders.sent = time_now();
    orders.highest_id = cluster.highest_id;
    orders.session = cluster.broker_session;
    if (orders.heartbeat || orders.wants_heartbeat || orders.wants_replay_after) {
      publish(node, std::move(orders));
    }
  }
}

void tend_members(Cluster& cluster) {
  for (auto& [name, member] : cluster.members) {
    if (member.unsaved) {
      save_member(cluster, name, member);
    }
    if (member.protocol != kProtocol && instant_now() - member.greeted < 2 * kHeartbeat) {
      send_after_commit(cluster, name, Hello{});
    }
  }
}

void notice_silence(Cluster& cluster) {
  const Duration patience = cluster.settings.nodes.silence;
  for (auto& [name, member] : cluster.members) {
    if (member.is_up && instant_now() - member.heard.value_or(Instant()) > patience) {
      member.is_up = false;
      note_of_node(
          cluster, Rule::kNode,
          fmt::format("{} has been silent for {}, so it gets no new jobs; those that it has are left to it",
                      name, format_duration(patience)));
    }
  }
}

}  // namespace

Status recover(Cluster& cluster) {
  cluster.accounting.accounts = TRY(cluster.store.accounts());
  cluster.accounting.allotments_changed.subscribe([&cluster] { cluster.needs_plan = true; });
  cluster.queue_states = TRY(cluster.store.queue_states());
  for (const KnownNode& known : TRY(cluster.store.nodes())) {
    cluster.members[known.name] = {.offer = known.offer,
                                   .is_dead = known.is_dead,
                                   .last_receipt = known.last_receipt,
                                   .last_bill = known.last_bill};
  }
  for (auto& stored : TRY(cluster.store.live_jobs())) {
    const auto job = std::make_shared<ClusterJob>();
    job->record = std::move(stored.record);
    job->runtime = TRY(decode<ClusterRuntimeState>(stored.runtime));
    track(cluster, job);
    for (const Part& part : job->runtime.parts) {
      cluster.members[part.node].jobs.insert(job->record.id);
    }
  }
  return open_resync(cluster);
}

void tell_of_end(Cluster& cluster, const std::string& node, PartId id, JobRecord record) {
  abridge(record);
  record.history.clear();
  record.node_usage.clear();
  record.steps.clear();
  cluster.round.orders[node].ended.push_back({.id = std::move(id), .record = std::move(record)});
}

void track(Cluster& cluster, const ClusterJobPtr& job) {
  cluster.jobs[job->record.id] = job;
  if (job->record.array) {
    cluster.arrays.insert(job->record.id);
  }
  refile(cluster, job);
  ++cluster.jobs_by_user[job->record.uid];
  count_if_queued(cluster.accounting, *job);
  cluster.needs_plan = true;
}

void save_member(Cluster& cluster, const std::string& name, Member& member) {
  member.unsaved = false;
  cluster.store.put(KnownNode{name, member.offer, member.last_receipt, member.is_dead, member.last_bill});
}

void run_round(Cluster& cluster, const std::function<void()>& work) {
  cluster.store.require(cluster.store.batch([&]() -> Status {
    work();
    review_resync(cluster);
    TRY(follow_changes(cluster));
    if (cluster.needs_plan && cluster.resync.is_settled) {
      plan_when_due(cluster);
    }
    return store_changes(cluster).map([&] { tell_of_cancelled_tasks(cluster); });
  }));
  // What is in memory is now ahead of the disk, and only a fresh start can forget it.
  if (!cluster.store.status()) {
    cluster.loop.quit();
    return;
  }
  publish_round(cluster);
  if (cluster.needs_plan && cluster.resync.is_settled) {
    cluster.plan_timer = cluster.loop.at(cluster.next_plan, [&cluster] { run_round(cluster, [] {}); });
  }
}

void take_new_settings(Cluster& cluster) {
  cluster.empty = nullptr;
  refile_all(cluster);
}

void note(Cluster& cluster, const ClusterJobPtr& job, Event event) {
  event.time = time_now();
  cluster.log.event({job->record.id, job->record.uid, job->record.user, event});
  job->record.events.push_back(std::move(event));
  cluster.round.changed.insert(job);
}

void note_of_node(Cluster& cluster, Open<Rule> rule, std::string message) {
  cluster.log.warn(message);
  cluster.log.warn_if(cluster.store.add_event({.event = {.time = time_now(),
                                                         .action = EventKind::kNotice,
                                                         .rule = std::move(rule),
                                                         .message = std::move(message)}}));
}

void observe(const ClusterJobPtr& job, const Call& call,
             const std::function<bool(const ClusterJob&)>& answered) {
  if (!answered(*job)) {
    job->observers.emplace_back([interest = call.interest, answered](const ClusterJob& changed) {
      return interest.expired() || answered(changed);
    });
  }
}

void do_upkeep(Cluster& cluster) {
  notice_silence(cluster);
  tend_members(cluster);
  repeat_mail(cluster);
  cluster.log.warn_if(cluster.store.expire_reruns(kExpiredInATick).map([](int64_t /*count*/) {}));
  expire_permits(cluster.accounting);
  tend_reservations(cluster);
  if (const Duration keep = cluster.settings.records.keep;
      keep != Duration::max() && cluster.resync.is_settled) {
    if (cluster.dependencies_settled_at < time_now() - keep) {
      settle_dependencies(cluster);
    }
    cluster.log.warn_if(
        cluster.store.expire(time_now() - keep, kExpiredInATick).map([](int64_t /*count*/) {}));
  }
  wake_sleepers(cluster);
  survey_if_due(cluster);
  // Priorities drift, and times not to be disturbed run out.
  cluster.needs_plan = !cluster.jobs.empty();
}

void send_after_commit(Cluster& cluster, const std::string& node, ClusterMessage message) {
  cluster.round.outbox.emplace_back(node, std::make_shared<const ClusterMessage>(std::move(message)));
}

Result<JobRecord> stored_record(Cluster& cluster, const JobId& id) {
  auto record = TRY(cluster.store.record_with_events(id));
  if (!record) {
    return fail("there is no job {} in the cluster; `bridle ls --all` lists them", quote(id.text));
  }
  return std::move(*record);
}

}  // namespace bridle::controller
