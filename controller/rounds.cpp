#include "common/base/unit_text.h"
#include "controller/cluster.h"
#include "enforce/policy/verdict.h"

namespace bridle::controller {
namespace {

constexpr Duration kTick = std::chrono::seconds(1);
constexpr Duration kQuestionLife = std::chrono::seconds(30);
constexpr int64_t kExpiredInATick = 200;

constexpr std::string_view kMemberKind = "member";

void forget_job(Cluster& cluster, const ClusterJob& job) {
  if (const auto& node = job.course.submitted_on) {
    const std::string token = cluster.store.token_of(job.record.id).value_or("");
    tell_of_end(cluster, *node,
                {job.record.id, job.course.terms.id.attempt, submission_of(job.record.uid, token)},
                job.record);
  }
  cluster.jobs.erase(job.record.id);
  --cluster.jobs_by_user[job.record.uid];
  cluster.needs_plan = true;
}

Status store_changes(Cluster& cluster) {
  while (!cluster.changed.empty()) {
    const ClusterJobPtr job = cluster.changed.extract(cluster.changed.begin()).value();
    const bool has_ended = job->record.state == JobState::kEnded;
    const std::string course = encode(job->course);
    TRY(has_ended ? cluster.store.keep_for_rerun(job->record, course, job->blocker) : Status());
    TRY(has_ended ? cluster.store.amend(job->record, course) : cluster.store.save(job->record, course));
    job->record.events.clear();
    count_if_queued(cluster, *job);
    if (has_ended && cluster.jobs.contains(job->record.id)) {
      forget_job(cluster, *job);
    }
    std::erase_if(job->observers, [&](const auto& answered) { return answered(*job); });
  }
  return cluster.stored;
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
void speak(Cluster& cluster) {
  for (auto& [node, message] : std::exchange(cluster.outbox, {})) {
    cluster.broker->publish(Broker::to_node(node), std::move(message));
  }
  for (auto& [node, orders] : std::exchange(cluster.orders, {})) {
    const std::string subject = Broker::to_node(node);
    // One in each message, since each may have a large environment.
    for (Assignment& assignment : std::exchange(orders.assignments, {})) {
      cluster.broker->publish(subject, Orders{.assignments = {std::move(assignment)}});
    }
    while (!orders.acknowledged.empty() || !orders.ended.empty()) {
      cluster.broker->publish(
          subject, Orders{.acknowledged = take_some(orders.acknowledged), .ended = take_some(orders.ended)});
    }
    orders.sent = time_now();
    orders.highest_id = cluster.highest_id;
    orders.session = cluster.broker->session();
    if (orders.heartbeat || orders.wants_heartbeat || orders.wants_replay_after) {
      cluster.broker->publish(subject, std::move(orders));
    }
  }
}

void tend_members(Cluster& cluster) {
  for (auto& [name, member] : cluster.members) {
    if (member.unsaved) {
      save(cluster, name, member);
    }
    if (member.protocol != kProtocol && instant_now() - member.greeted < 2 * kHeartbeat) {
      cluster.outbox.emplace_back(name, Hello{});
    }
  }
}

void notice_silence(Cluster& cluster) {
  const Duration patience = cluster.settings.nodes.silence;
  for (auto& [name, member] : cluster.members) {
    if (member.is_up && instant_now() - member.heard.value_or(Instant()) > patience) {
      member.is_up = false;
      note_of_node(
          cluster, "node",
          fmt::format("{} has been silent for {}, so it gets no new jobs; those that it has are left to it",
                      name, format_duration(patience)));
    }
  }
}

void do_chores(Cluster& cluster) {
  notice_silence(cluster);
  tend_members(cluster);
  repeat_relays(cluster);
  cluster.log.warn_if(cluster.store.expire_reruns(kExpiredInATick).map([](int64_t /*count*/) {}));
  expire_permits(cluster);
  tend_reservations(cluster);
  std::erase_if(cluster.questions,
                [](const auto& entry) { return instant_now() - entry.second->asked > kQuestionLife; });
  if (const Duration keep = cluster.settings.records.keep;
      keep != Duration::max() && cluster.resync.is_settled) {
    if (cluster.dependencies_settled_at < time_now() - keep) {
      settle_dependencies(cluster);
    }
    cluster.log.warn_if(
        cluster.store.expire(time_now() - keep, kExpiredInATick).map([](int64_t /*count*/) {}));
  }
  // Begin times, and times not to be disturbed, run out.
  cluster.needs_plan = !cluster.jobs.empty();
}

}  // namespace

Status recover(Cluster& cluster) {
  TRY(open_books(cluster));
  for (const auto& bytes : TRY(cluster.store.node_values(kMemberKind))) {
    const KnownNode known = TRY(decode_known_node(bytes));
    cluster.members[known.name] = {
        .offer = known.offer, .is_dead = known.is_dead, .last_receipt = known.last_receipt};
  }
  for (auto& stored : TRY(cluster.store.live_jobs())) {
    const auto job = std::make_shared<ClusterJob>();
    job->record = std::move(stored.record);
    job->course = TRY(decode_course(stored.life));
    track(cluster, job);
    for (const Part& part : job->course.parts) {
      cluster.members[part.node].jobs.insert(job->record.id);
    }
  }
  return open_resync(cluster);
}

void must_store(Cluster& cluster, const Status& stored) {
  cluster.stored = cluster.stored ? stored : cluster.stored;
}

void tell_of_end(Cluster& cluster, const std::string& node, PartId id, JobRecord record) {
  abridge(record);
  record.history.clear();
  cluster.orders[node].ended.push_back({.id = std::move(id), .record = std::move(record)});
}

void track(Cluster& cluster, const ClusterJobPtr& job) {
  cluster.jobs[job->record.id] = job;
  ++cluster.jobs_by_user[job->record.uid];
  count_if_queued(cluster, *job);
  cluster.needs_plan = true;
}

void save(Cluster& cluster, const std::string& name, Member& member) {
  member.unsaved = false;
  must_store(cluster, cluster.store.put_node_value(
                          kMemberKind, name,
                          encode(KnownNode{name, member.offer, member.last_receipt, member.is_dead})));
}

void run_round(Cluster& cluster, const std::function<void()>& work) {
  cluster.stored = cluster.store.batch([&]() -> Status {
    work();
    review_resync(cluster);
    TRY(store_changes(cluster));
    if (cluster.needs_plan && cluster.resync.is_settled) {
      plan_when_due(cluster);
    }
    return store_changes(cluster);
  });
  // What is in memory is now ahead of the disk, and only a fresh start can forget it.
  if (!cluster.stored) {
    cluster.loop.quit();
    return;
  }
  speak(cluster);
  if (cluster.needs_plan && cluster.resync.is_settled) {
    cluster.plan_timer = cluster.loop.at(cluster.next_plan, [&cluster] { run_round(cluster, [] {}); });
  }
}

void keep_ticking(Cluster& cluster) {
  cluster.tick = cluster.loop.after(kTick, [&cluster] {
    run_round(cluster, [&] { do_chores(cluster); });
    keep_ticking(cluster);
  });
}

void note(Cluster& cluster, const ClusterJobPtr& job, Event event) {
  event.time = time_now();
  cluster.log.event({job->record.id, job->record.uid, job->record.user, event});
  job->record.events.push_back(std::move(event));
  cluster.changed.insert(job);
}

void note_of_node(Cluster& cluster, std::string rule, std::string message) {
  cluster.log.warn(message);
  cluster.log.warn_if(cluster.store.add_event(
      {.event = {
           .time = time_now(), .action = "notice", .rule = std::move(rule), .message = std::move(message)}}));
}

void note_of_site(Cluster& cluster, Event event) {
  event.time = time_now();
  const LoggedEvent logged{.event = std::move(event)};
  cluster.log.event(logged);
  cluster.log.warn_if(cluster.store.add_event(logged));
}

Event deed_of(const Call& call, std::string action, std::string_view what, std::string rule) {
  return {.action = std::move(action),
          .rule = std::move(rule),
          .message = fmt::format("{} {}", call.caller.user, what),
          .evidence = {fact("by_user", call.caller.user)}};
}

void observe(const ClusterJobPtr& job, const Call& call,
             const std::function<bool(const ClusterJob&)>& answered) {
  if (!answered(*job)) {
    job->observers.emplace_back([interest = call.interest, answered](const ClusterJob& changed) {
      return interest.expired() || answered(changed);
    });
  }
}

JobRecord whole_record(Cluster& cluster, const ClusterJob& job) {
  JobRecord record = job.record;
  const auto stored = cluster.store.events(record.id).value_or(std::vector<Event>());
  record.events.insert(record.events.begin(), stored.begin(), stored.end());
  return record;
}

}  // namespace bridle::controller
