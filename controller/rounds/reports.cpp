#include "controller/rounds/reports.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/util/text.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/hosts.h"
#include "controller/rounds/members.h"
#include "controller/rounds/resync.h"
#include "controller/rounds/rounds.h"
#include "controller/rounds/spread_saves.h"

namespace bridle::controller {
namespace {

Part* part_on(ClusterJob& job, const std::string& node) {
  const auto part = std::ranges::find(job.runtime.parts, node, &Part::node);
  return part == job.runtime.parts.end() ? nullptr : &*part;
}

// Those that the controller ordered are in the record already, and the ends that follow the first add
// nothing.
void take_events(Cluster& cluster, const ClusterJobPtr& job, Part& part, std::vector<Event> events) {
  for (Event& event : events) {
    const bool is_ours = event.rule == Rule::kCluster && event.action != EventKind::kVacate;
    const bool is_aftermath = job->runtime.decided_on && job->runtime.decided_on != part.node &&
                              event.action != EventKind::kNotice && !begins_vacate(event);
    if (event.time > part.heard_until && !is_ours && !is_aftermath &&
        (!is_spread(*job) || follow_saving(cluster, job, part, event))) {
      event.message += job->runtime.nodes > 1 ? fmt::format(" (on {})", part.node) : "";
      job->record.events.push_back(event);
      cluster.counts.failed_saves += is_failed_save(event) && !job->runtime.desired.network ? 1 : 0;
    }
    part.heard_until = std::max(part.heard_until, event.time);
  }
}

// Whether any was news.
bool take_steps(JobRecord& record, const std::string& node, std::vector<StepRecord> steps) {
  constexpr size_t kMostSteps = 1000;
  bool has_news = false;
  for (StepRecord& step : steps) {
    step.node = node;
    if (std::ranges::none_of(record.steps, [&](const StepRecord& known) {
          return known.id == step.id && known.node == node;
        })) {
      record.steps.erase(record.steps.begin(),
                         record.steps.begin() + (record.steps.size() >= kMostSteps ? 1 : 0));
      record.steps.push_back(std::move(step));
      has_news = true;
    }
  }
  return has_news;
}

// The job has gone on without it, as after `bridle drain --dead`.
void end_stray(Cluster& cluster, const std::string& node, const PartReport& report) {
  const auto job = cluster.store.record(report.id.job).value_or(std::nullopt);
  const std::string token = cluster.store.token_of(report.id.job).value_or("");
  const bool is_ours =
      job && job->uid == report.record.uid &&
      (report.id.submission.empty() || report.id.submission == submission_of(job->uid, token));
  if (is_ours) {
    cluster.members[node].strays.insert(report.id);
    cluster.round.orders[node].assignments.push_back(
        {.desired = {.id = report.id,
                     .generation = std::numeric_limits<int64_t>::max(),
                     .phase = DesiredPhase::kEnd,
                     .reason = "the controller gave it up while this node was away",
                     .end_reason = EndReason::kNodeFailure,
                     .grace = Duration(0),
                     .nodes = report.record.nodes}});
  }
}

bool covers(const Report& heartbeat, const PartId& id) {
  return (!heartbeat.after || *heartbeat.after < id) && (!heartbeat.until || id <= *heartbeat.until);
}

// Only a node that speaks, and no longer knows of a part that it may have begun, has lost it.
void compare_parts(Cluster& cluster, const std::string& node, const Report& heartbeat,
                   const std::set<PartId>& reported) {
  Member& member = cluster.members[node];
  cluster.needs_plan |= std::erase_if(member.strays, [&](const PartId& id) {
                          return covers(heartbeat, id) && !reported.contains(id);
                        }) > 0;
  for (const JobId& id : std::set(member.jobs)) {
    const ClusterJobPtr job = cluster.jobs.at(id);
    Part& part = *part_on(*job, node);
    const DesiredState& desired = job->runtime.desired;
    const bool is_known = reported.contains(desired.id);
    if (!covers(heartbeat, desired.id) || part.is_over() ||
        (is_known ? part.generation == desired.generation
                  : !cluster.resync.is_settled || is_in_doubt(cluster, *job))) {
      continue;
    }
    if (is_known || (!part.record && part.instance == member.offer.instance)) {
      assign(cluster, *job, part);
    } else {
      lose_part(cluster, job, node, node + " no longer knows of it, so how it ended is unknown");
    }
  }
}

// A brief heartbeat says that its other parts run on as they did. An order may have been lost, though.
void carry_parts_forward(Cluster& cluster, const std::string& node) {
  const Member& member = cluster.members[node];
  bool is_behind = !member.strays.empty();
  for (const JobId& id : member.jobs) {
    ClusterJob& job = *cluster.jobs.at(id);
    Part& part = *part_on(job, node);
    is_behind |= !part.is_over() && (!part.record || part.generation != job.runtime.desired.generation);
    if (part.record && part.record->state == JobState::kRunning && part.record->usage.wall) {
      const Instant now = instant_now();
      *part.record->usage.wall += now - std::exchange(part.clocked_at, now);
      sum_parts(job.runtime, job.record);
    }
  }
  if (is_behind) {
    cluster.round.orders[node].wants_heartbeat = true;
  }
}

// Whether a heartbeat can be taken. After a lost report, only a whole one can.
bool keep_in_step(Cluster& cluster, const std::string& node, const Report& report) {
  const auto found = cluster.members.find(node);
  Member* member = found != cluster.members.end() ? &found->second : nullptr;
  if (member != nullptr) {
    member->is_in_step &= std::exchange(member->last_report, report.number) + 1 == report.number;
  }
  if (report.offer || (member != nullptr && member->is_in_step && member->is_up)) {
    return true;
  }
  cluster.round.orders[node].wants_heartbeat |= report.sent.has_value();
  return false;
}

void take_faults(Cluster& cluster, const std::string& node, const std::vector<std::string>& faults) {
  Member& member = cluster.members[node];
  if (std::exchange(member.faults, faults).empty() != faults.empty()) {
    cluster.needs_plan = true;
    note_of_node(cluster, Rule::kHealth,
                 faults.empty() ? node + " is healthy again"
                                : fmt::format("{} is unhealthy, so it gets no new jobs: {}", node,
                                              printable(faults.front())));
  }
}

// Until the job runs elsewhere, or is not to run at all.
bool may_need_frozen_part(const Cluster& cluster, const PartId& id) {
  const auto found = cluster.jobs.find(id.job);
  if (found == cluster.jobs.end()) {
    return false;
  }
  const ClusterJob& job = *found->second;
  const DesiredState& desired = job.runtime.desired;
  return desired.stays_frozen && desired.id.submission == id.submission &&
         (job.is_placed() ? desired.phase != DesiredPhase::kEnd : job.is_waiting());
}

void take_heartbeat(Cluster& cluster, const std::string& node, const Report& report) {
  catch_up_with(cluster, node, report);
  Member& member = cluster.members[node];
  cluster.needs_plan |= !std::exchange(member.is_up, true);
  member.heard = instant_now();
  member.protocol = kProtocol;
  if (report.offer && (std::exchange(member.is_dead, false) || member.offer != *report.offer)) {
    take_offer(cluster, member, *report.offer);
    cluster.needs_plan = true;
    save_member(cluster, node, member);
  }
  member.clock_offset = report.clock_offset;
  const Duration most = cluster.settings.nodes.clock_offset;
  const Duration offset = report.clock_offset.value_or(Duration(0));
  if (const bool is_off = offset > most || offset < -most;
      !std::exchange(member.clock_is_off, is_off) && is_off) {
    note_of_node(
        cluster, Rule::kClock,
        fmt::format("the clock of {} is off by {:.3f}s, and gangs switch by it; have it synchronised", node,
                    to_seconds(offset)));
  }
  if (report.wants_echo || report.offer) {
    cluster.round.orders[node].heartbeat = report.sent;
  }
  if (const auto& bill = report.bill) {
    cluster.round.orders[node].settled_bill = bill->closed_at;
    if (std::exchange(member.last_bill, bill->closed_at) != bill->closed_at) {
      charge_local_use(cluster.accounting, *bill);
      save_member(cluster, node, member);
    }
  }
}

}  // namespace

void take_part_report(Cluster& cluster, const std::string& node, PartReport report) {
  const auto found = cluster.jobs.find(report.id.job);
  const ClusterJobPtr job =
      found != cluster.jobs.end() && found->second->runtime.desired.id == report.id ? found->second : nullptr;
  Part* part = job ? part_on(*job, node) : nullptr;
  if (report.record.is_at_rest()) {
    cluster.round.orders[node].acknowledged.push_back(report.id);
    cluster.needs_plan |= cluster.members[node].strays.erase(report.id) > 0;
  } else if (part == nullptr || part->is_over()) {
    end_stray(cluster, node, report);
  }
  if (part == nullptr || part->is_over()) {
    return;
  }
  // A heartbeat's figures alone are not worth a commit.
  if (take_steps(job->record, node, std::exchange(report.record.steps, {})) || !part->record ||
      !report.record.events.empty() || report.record.is_at_rest()) {
    cluster.round.changed.insert(job);
  }
  take_events(cluster, job, *part, std::exchange(report.record.events, {}));
  part->record = std::move(report.record);
  part->clocked_at = instant_now();
  part->generation = report.generation;
  part->joint = std::move(report.joint);
  part->wish = std::move(report.wish);
  part->is_harmed = report.is_harmed;
  part->own_stop = report.own_stop;
  part->notice = report.notice;
  ClusterRuntimeState& runtime = job->runtime;
  if (report.may_be_its_fault && std::ranges::count(runtime.failed_on, node) == 0) {
    runtime.failed_on.push_back(node);
  }
  if (report.setback && runtime.desired.phase == DesiredPhase::kVacate && runs_command(*job, *part) &&
      report.generation == runtime.desired.generation) {
    take_setback(cluster, job, *report.setback);
  }
  // The store was put back, and the node would ignore terms that it takes for older than its own.
  if (report.generation > runtime.desired.generation &&
      report.generation < std::numeric_limits<int64_t>::max()) {
    runtime.desired.generation = report.generation;
    set_desired_phase(cluster, job, runtime.desired.phase, runtime.desired.reason);
  }
  review_parts(cluster, job);
}

void lose_part(Cluster& cluster, const ClusterJobPtr& job, const std::string& node, std::string why) {
  Part* part = part_on(*job, node);
  if (part == nullptr || part->is_over()) {
    return;
  }
  note(cluster, job, {.action = EventKind::kEnd, .rule = Rule::kNode, .message = std::move(why)});
  JobRecord& record = part->record ? *part->record : part->record.emplace();
  record.state = JobState::kEnded;
  record.reason = EndReason::kNodeFailure;
  review_parts(cluster, job);
}

// Until the node is caught up, a part that the controller does not know may be one that it has forgotten.
void on_report(Cluster& cluster, const std::string& node, Report report) {
  if (keep_in_step(cluster, node, report) && report.sent) {
    take_heartbeat(cluster, node, report);
  }
  const auto member = cluster.members.find(node);
  if (member == cluster.members.end()) {
    return;
  }
  if (report.offer && !report.after) {
    member->second.last_report = report.number;
    member->second.is_in_step =
        member->second.is_caught_up && cluster.resync.is_settled && !cluster.resync.put_back_at;
  }
  if (!member->second.is_caught_up) {
    return;
  }
  take_faults(cluster, node, report.faults);
  for (const Time time : report.mailed) {
    if (const auto mail = cluster.mail.find(time); mail != cluster.mail.end() && mail->second.node == node) {
      cluster.mail.erase(mail);
    }
  }
  std::set<PartId> reported;
  for (PartReport& part : report.parts) {
    reported.insert(part.id);
    take_part_report(cluster, node, std::move(part));
  }
  for (const PartId& id : report.frozen) {
    if (!may_need_frozen_part(cluster, id)) {
      cluster.round.orders[node].let_go.push_back(id);
    }
  }
  if (report.offer) {
    compare_parts(cluster, node, report, reported);
  } else if (report.sent && member->second.is_in_step) {
    carry_parts_forward(cluster, node);
  }
}

void on_hello(Cluster& cluster, const std::string& node, const Hello& hello) {
  if (hello.protocol == kProtocol) {
    return;
  }
  Member& member = cluster.members[node];
  member.greeted = instant_now();
  if (std::exchange(member.protocol, hello.protocol) != hello.protocol) {
    member.is_up = false;
    cluster.needs_plan = true;
    note_of_node(cluster, Rule::kProtocol,
                 fmt::format("{} gets no new jobs, and those that it has run on: {}", node,
                             trouble_of(member).value_or("")));
  }
}

void ask_for_heartbeats(Cluster& cluster) {
  for (const auto& [name, member] : cluster.members) {
    cluster.round.orders[name].wants_heartbeat = true;
  }
}

}  // namespace bridle::controller
