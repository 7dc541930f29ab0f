// What nodes say of themselves and of their parts. A node is believed only about parts that it was given.

#include <algorithm>
#include <set>

#include "common/base/unit_text.h"
#include "controller/cluster.h"

namespace bridle::controller {
namespace {

Part* part_on(ClusterJob& job, const std::string& node) {
  const auto part = std::ranges::find(job.course.parts, node, &Part::node);
  return part == job.course.parts.end() ? nullptr : &*part;
}

// Those that the controller ordered are in the record already, and the ends that follow the first add
// nothing.
void take_events(const ClusterJobPtr& job, Part& part, std::vector<Event> events) {
  for (Event& event : events) {
    const bool is_ours = event.rule == "cluster" && event.action != "vacate";
    const bool is_aftermath =
        job->course.decided_on && job->course.decided_on != part.node && event.action != "notice";
    if (event.time > part.heard_until && !is_ours && !is_aftermath) {
      event.message += job->course.nodes > 1 ? fmt::format(" (on {})", part.node) : "";
      job->record.events.push_back(event);
    }
    part.heard_until = std::max(part.heard_until, event.time);
  }
}

void take_setback(Cluster& cluster, const ClusterJobPtr& job, const std::string& setback) {
  Course& course = job->course;
  const bool was_moving = course.bound_for.has_value();
  course.bound_for.reset();
  course.requeue = false;
  note(cluster, job,
       {.action = was_moving ? "stay" : "suspend",
        .rule = was_moving ? "migration" : "preemption",
        .message = setback});
  change_terms(cluster, job, was_moving ? Want::kRun : Want::kSuspend, course.terms.reason);
}

void take_part_report(Cluster& cluster, const std::string& node, PartReport report) {
  const auto found = cluster.jobs.find(report.id.job);
  const ClusterJobPtr job =
      found != cluster.jobs.end() && found->second->course.terms.id == report.id ? found->second : nullptr;
  Part* part = job ? part_on(*job, node) : nullptr;
  if (report.record.is_at_rest()) {
    cluster.orders[node].acknowledged.push_back(report.id);
  }
  if (part == nullptr || part->is_over()) {
    return;
  }
  // A heartbeat's figures alone are not worth a commit.
  if (!part->record || !report.record.events.empty() || report.record.is_at_rest()) {
    cluster.changed.insert(job);
  }
  take_events(job, *part, std::exchange(report.record.events, {}));
  part->record = std::move(report.record);
  part->serial = report.serial;
  const Terms& terms = job->course.terms;
  if (report.setback && terms.want == Want::kVacate && report.serial == terms.serial) {
    take_setback(cluster, job, *report.setback);
  }
  review_parts(cluster, job);
}

// Only a node that speaks, and no longer knows of a part that it may have begun, has lost it.
void compare_parts(Cluster& cluster, const std::string& node, const std::set<PartId>& reported) {
  const Member& member = cluster.members[node];
  for (const JobId& id : std::set(member.jobs)) {
    const ClusterJobPtr job = cluster.jobs.at(id);
    Part& part = *part_on(*job, node);
    const bool is_known = reported.contains(job->course.terms.id);
    if (part.is_over() || (is_known && part.serial == job->course.terms.serial)) {
      continue;
    }
    if (is_known || (!part.record && part.instance == member.offer.instance)) {
      assign(cluster, *job, part);
      continue;
    }
    note(cluster, job,
         {.action = "end",
          .rule = "node",
          .message = node + " no longer knows of it, so how it ended is unknown"});
    part.record = JobRecord{.state = JobState::kEnded, .reason = EndReason::kNodeFailure};
    review_parts(cluster, job);
  }
}

void take_heartbeat(Cluster& cluster, const std::string& node, const Report& report) {
  Member& member = cluster.members[node];
  cluster.needs_plan |= !std::exchange(member.is_up, true);
  member.heard = instant_now();
  if (member.offer != *report.offer) {
    member.offer = *report.offer;
    cluster.needs_plan = true;
    cluster.log.warn_if(cluster.store.put_node_value("member", node, encode(KnownNode{node, member.offer})));
  }
  member.clock_offset = report.clock_offset;
  const Duration most = cluster.settings.nodes.clock_offset;
  const Duration offset = report.clock_offset.value_or(Duration(0));
  if (const bool is_off = offset > most || offset < -most;
      !std::exchange(member.clock_is_off, is_off) && is_off) {
    note_of_node(
        cluster, "clock",
        fmt::format("the clock of {} is off by {:.3f}s, and gangs switch by it; have it synchronised", node,
                    to_seconds(offset)));
  }
  cluster.orders[node].heartbeat = report.sent;
}

}  // namespace

void hear_report(Cluster& cluster, const std::string& node, Report report) {
  if (report.offer) {
    take_heartbeat(cluster, node, report);
  }
  std::set<PartId> reported;
  for (PartReport& part : report.parts) {
    reported.insert(part.id);
    take_part_report(cluster, node, std::move(part));
  }
  if (report.offer) {
    compare_parts(cluster, node, reported);
  }
}

void ask_for_heartbeats(Cluster& cluster) {
  for (const auto& [name, member] : cluster.members) {
    cluster.orders[name].wants_heartbeat = true;
  }
}

}  // namespace bridle::controller
