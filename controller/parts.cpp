// One attempt at a job: from its placement on some nodes until all their parts are over.

#include <algorithm>

#include "controller/cluster.h"

namespace bridle::controller {
namespace {

std::string rule_that_vacated(Cluster& cluster, const ClusterJob& job) {
  const auto events = whole_record(cluster, job).events;
  const auto vacate = std::find_if(events.rbegin(), events.rend(), [](const Event& event) {
    return event.action == "vacate" && !event.dry_run;
  });
  return vacate != events.rend() ? vacate->rule : "";
}

// One that its owner or its stop time vacated waits to be restored. Its next node holds it to the site's
// ceilings.
void take_vacate(Cluster& cluster, ClusterJob& job) {
  const std::string rule = rule_that_vacated(cluster, job);
  const bool is_out_of_time = rule == word_for(EndReason::kWallTime) || rule == word_for(EndReason::kCpuTime);
  if (const Usage& used = job.record.usage; is_out_of_time) {
    job.record.uncharged = {used.cpu.value_or(Duration(0)), used.wall.value_or(Duration(0))};
  }
  wait_again(job, job.course.requeue || is_out_of_time || rule == "drain" || rule == "shutdown" ||
                      rule == "cpu-offender" || rule == "memory-pressure");
}

void requeue(Cluster& cluster, const ClusterJobPtr& job, std::string why) {
  note(cluster, job, {.action = "requeue", .rule = "cluster", .message = std::move(why)});
  if (!job->record.image) {
    job->course.earlier_runs = job->record.usage;
    ++job->record.restarts;
  }
  wait_again(*job, true);
}

// It keeps its place in the queue.
void take_decline(Cluster& cluster, const ClusterJobPtr& job, const std::string& node) {
  constexpr Duration kRetryPause = std::chrono::seconds(1);
  constexpr Duration kFirstYield = std::chrono::seconds(15);
  constexpr int kMostDoublings = 5;
  JobRecord& record = job->record;
  const auto& failed_on = job->course.failed_on;
  if (Declines& declines = job->declines; !declines.nodes.insert(node).second) {
    declines.retry_at = instant_now() + kRetryPause;
    if (std::ranges::count(failed_on, node) > 0) {
      declines.yields_until =
          instant_now() + kFirstYield * (1 << std::min(++declines.repeats, kMostDoublings));
    }
  }
  note(cluster, job,
       {.action = "requeue", .rule = "cluster", .message = node + " did not start it, so it waits again"});
  const bool is_held = failed_on.size() >= kMostFailedStarts;
  wait_again(*job, !is_held);
  record.started_at = record.image || record.restarts > 0 ? record.started_at : std::nullopt;
  if (is_held) {
    note(cluster, job,
         {.action = record.image ? "notice" : "hold",
          .rule = "health",
          .message = fmt::format("{} healthy nodes could not start it, so the cause may be its own",
                                 failed_on.size()),
          .advice = fmt::format("`bridle show {}` has what each of them said", record.id.text)});
  }
  if (is_held && !record.image) {
    record.state = JobState::kHeld;
    record.queueing->held_by = {Authority::kOwner};
  }
}

// A rank often fails for the loss of its peer before that peer's node has told why it was stopped.
const Part& decider_among(const std::vector<Part>& parts, const Course& course) {
  const Part& first = *std::ranges::find(parts, course.decided_on.value_or(parts.front().node), &Part::node);
  const auto ended_by_itself = [](const Part& part) {
    return part.record->reason == EndReason::kExited || part.record->reason == EndReason::kSignaled;
  };
  const auto stopped = std::ranges::find_if(parts, [&](const Part& part) {
    return !ended_by_itself(part) && part.record->reason != course.terms.end_reason;
  });
  return ended_by_itself(first) && !first.record->has_succeeded() && stopped != parts.end() ? *stopped
                                                                                            : first;
}

void close_attempt(Cluster& cluster, const ClusterJobPtr& job) {
  Course& course = job->course;
  JobRecord& record = job->record;
  const std::vector<Part> parts = std::exchange(course.parts, {});
  for (const Part& part : parts) {
    cluster.members[part.node].jobs.erase(record.id);
    record.ended_at = std::max(record.ended_at, part.record->ended_at);
  }
  const Part& decider = decider_among(parts, course);
  const JobRecord& last = *decider.record;
  const bool is_cancelled = course.terms.want == Want::kEnd && !course.decided_on && !course.requeue;
  const bool made_way = last.reason == EndReason::kDrained || last.reason == EndReason::kPreempted;
  const bool node_failed = last.reason == EndReason::kNodeFailure;
  const bool has_run = record.state == JobState::kRunning || record.state == JobState::kSuspended;
  if (last.image) {
    course.saved_on = decider.node;
    course.heard_until_saved = decider.heard_until;
  }
  record.exit_code = last.exit_code;
  record.signal = last.signal;
  record.lasting_holds = last.started_at ? last.lasting_holds : record.lasting_holds;
  record.suspended_by.clear();
  record.parties.clear();
  record.announced_stop.reset();
  charge_attempt(cluster, *job);
  if (last.state == JobState::kCheckpointed && !is_cancelled) {
    take_vacate(cluster, *job);
  } else if (last.reason == EndReason::kLaunchFailed && record.image && !is_cancelled) {
    // The node that made the image may still be able to restore it.
    note(
        cluster, job,
        {.action = "requeue", .rule = "migration", .message = "it could not be restored on " + decider.node});
    course.bound_for = course.saved_on;
    wait_again(*job, decider.node != course.saved_on);
  } else if (!is_cancelled && (made_way || node_failed) && !has_run) {
    take_decline(cluster, job, decider.node);
  } else if (!is_cancelled && made_way &&
             (course.requeue || record.sharing.on_preempt == OnPreempt::kRequeue)) {
    requeue(cluster, job, "it made way, and will run again");
  } else if (!is_cancelled && node_failed && record.sharing.outlasts_its_node(record.image.has_value())) {
    requeue(cluster, job,
            fmt::format("{} went down under it, so it will {}", decider.node,
                        record.image ? "go on from its image" : "run again"));
  } else {
    conclude_job(cluster, job,
                 is_cancelled && node_failed ? course.terms.end_reason
                                             : last.reason.value_or(course.terms.end_reason));
  }
  cluster.changed.insert(job);
  cluster.needs_plan = true;
}

// Its parts' reasons together. The controller's own hold counts only where it is a preemption.
std::vector<Hold> holds_on(const Course& course) {
  std::set<Hold> holds;
  for (const Part& part : course.parts) {
    if (part.has_begun()) {
      holds.insert(part.record->suspended_by.begin(), part.record->suspended_by.end());
    }
  }
  if (course.terms.want != Want::kSuspend) {
    holds.erase(Hold::kCluster);
  }
  return {holds.begin(), holds.end()};
}

// A node's rule suspends only its own part. The others would wait for that one while their time ran out.
void keep_parts_in_step(Cluster& cluster, const ClusterJobPtr& job) {
  Terms& terms = job->course.terms;
  const bool stalled = job->course.nodes > 1 && std::ranges::any_of(job->record.suspended_by, [](Hold hold) {
                         return hold == Hold::kDrain || hold == Hold::kMemoryPressure;
                       });
  if (terms.want != Want::kEnd && std::exchange(terms.stalled, stalled) != stalled) {
    change_terms(cluster, job, terms.want,
                 terms.want != Want::kRun ? terms.reason
                 : stalled                ? "one of its nodes has suspended it"
                                          : "all its nodes are ready");
  }
}

}  // namespace

void conclude_job(Cluster& cluster, const ClusterJobPtr& job, EndReason reason) {
  JobRecord& record = job->record;
  record.state = JobState::kEnded;
  record.reason = reason;
  record.ended_at = record.ended_at.value_or(time_now());
  record.image = record.has_succeeded() ? std::nullopt : record.image;
  record.comes_back = false;
  cluster.changed.insert(job);
}

void wait_again(ClusterJob& job, bool comes_back) {
  JobRecord& record = job.record;
  record.state = record.image ? JobState::kCheckpointed : JobState::kQueued;
  record.comes_back = record.image && comes_back;
  record.exit_code = record.signal = record.pid = std::nullopt;
  record.reason.reset();
  record.ended_at.reset();
}

void place(Cluster& cluster, const ClusterJobPtr& job, const std::vector<std::string>& nodes) {
  Course& course = job->course;
  JobRecord& record = job->record;
  const auto token = cluster.store.token_of(record.id);
  must_store(cluster, token.map([](const std::string& /*token*/) {}));
  course.terms = {
      .id = {record.id, course.terms.id.attempt + 1, submission_of(record.uid, token.value_or(""))},
      .serial = 1,
      .want = nodes.size() > 1 ? Want::kPrepare : Want::kRun,
      .nodes = nodes,
      .generation = record.image ? record.image->generation : 0,
      .restarts = record.restarts,
      .uncharged = record.uncharged,
      .lasting_holds = record.lasting_holds,
      .imposed = course.imposed,
      .restores_by_force = course.restores_by_force,
      .stays_frozen = course.terms.stays_frozen};
  for (const Bank* bank : cluster.books.lineage(job->bank())) {
    course.terms.banks.push_back(bank->name);
  }
  course.placed_at = course.attempt_began = time_now();
  course.most_slots = slots_of(record.limits);
  course.requeue = false;
  course.decided_on = course.bound_for = std::nullopt;
  record.nodes = nodes;
  // Every node must look for its images in the same place.
  if (Saving& saving = record.sharing.saving; saving.by && !saving.directory && !record.image) {
    saving.directory = cluster.members[nodes.front()].offer.image_directory;
  }
  if (record.sharing.saving.by == SavedBy::kCriu && !record.image) {
    course.cpu_features = cluster.members[nodes.front()].offer.cpu_features;
  }
  job->waiting_for.clear();
  for (const std::string& node : nodes) {
    Member& member = cluster.members[node];
    member.jobs.insert(record.id);
    const bool may_thaw = course.terms.stays_frozen && node == course.saved_on;
    course.parts.push_back({.node = node,
                            .instance = member.offer.instance,
                            .heard_until = may_thaw ? course.heard_until_saved : Time()});
    assign(cluster, *job, course.parts.back());
  }
  cluster.changed.insert(job);
}

void assign(Cluster& cluster, const ClusterJob& job, const Part& part) {
  Assignment assignment{
      .terms = job.course.terms, .owner = job.course.owner, .submitted_at = job.record.submitted_at};
  if (!part.record && job.course.terms.want != Want::kEnd) {
    auto work = cluster.store.launch(job.record.id).and_then(decode_work);
    if (!work) {
      cluster.stored = Failure(work.error());
      return;
    }
    work->options = {job.record.name, job.record.limits, work->options.environment, job.record.sharing};
    work->paths.output = job.record.output;
    work->wishes.bank = job.record.queueing->bank;
    assignment.work = std::move(*work);
  }
  cluster.orders[part.node].assignments.push_back(std::move(assignment));
}

void change_terms(Cluster& cluster, const ClusterJobPtr& job, Want want, std::string reason) {
  Terms& terms = job->course.terms;
  cluster.needs_plan |= std::exchange(terms.want, want) != want;
  terms.reason = std::move(reason);
  ++terms.serial;
  for (const Part& part : job->course.parts) {
    if (!part.is_over()) {
      assign(cluster, *job, part);
    }
  }
  cluster.changed.insert(job);
}

void end_job(Cluster& cluster, const ClusterJobPtr& job, EndReason reason, Event why,
             std::optional<Duration> grace) {
  Terms& terms = job->course.terms;
  const std::string message = why.message;
  job->course.requeue = why.action == "preempt";
  note(cluster, job, std::move(why));
  if (!job->is_placed()) {
    conclude_job(cluster, job, reason);
    return;
  }
  terms.end_reason = reason;
  // A part that is only prepared must not get to run its command.
  terms.grace = terms.want == Want::kPrepare ? Duration(0) : grace;
  change_terms(cluster, job, Want::kEnd, message);
}

void sum_parts(const Course& course, JobRecord& record) {
  std::optional<Usage> sum;
  for (const Part& part : course.parts) {
    if (!part.has_begun()) {
      continue;
    }
    const JobRecord& own = *part.record;
    Usage usage = with_earlier_runs(own.usage, sum);
    if (sum) {
      usage.wall = std::max(own.usage.wall, sum->wall);
      usage.suspended = std::max(own.usage.suspended, sum->suspended);
      usage.memory =
          own.usage.memory && sum->memory ? std::optional(*own.usage.memory + *sum->memory) : std::nullopt;
    } else {
      record.started_at = record.started_at ? record.started_at : own.started_at;
      std::tie(record.pid, record.sampler, record.history, record.announced_stop, record.throttled_cpus,
               record.transfer, record.uncharged) =
          std::tie(own.pid, own.sampler, own.history, own.announced_stop, own.throttled_cpus, own.transfer,
                   own.uncharged);
      record.image = own.image ? own.image : record.image;
      record.restarts = std::max(record.restarts, own.restarts);
    }
    sum = std::move(usage);
  }
  if (sum) {
    record.usage = with_earlier_runs(*sum, course.earlier_runs);
  }
  record.suspended_by = holds_on(course);
  const bool was_never_let_go = course.terms.want == Want::kPrepare ||
                                (course.terms.want == Want::kEnd && course.nodes > 1 &&
                                 record.state == JobState::kQueued && course.terms.grace == Duration(0));
  if (!was_never_let_go && std::ranges::all_of(course.parts, &Part::has_begun)) {
    const bool is_frozen = course.terms.want == Want::kSuspend || !record.suspended_by.empty();
    record.state = is_frozen ? JobState::kSuspended : JobState::kRunning;
    record.comes_back = false;
  }
}

void review_parts(Cluster& cluster, const ClusterJobPtr& job) {
  Course& course = job->course;
  const JobState before = job->record.state;
  const bool was_set_aside = job->is_set_aside();
  sum_parts(course, job->record);
  if (before != job->record.state && (before == JobState::kQueued || before == JobState::kCheckpointed)) {
    course.aging_since.reset();
    course.failed_on.clear();
    job->declines = {};
    course.restores_by_force = false;
    // Its last node is then told to let go of it.
    if (std::exchange(course.terms.stays_frozen, false) && course.saved_on) {
      cluster.orders[*course.saved_on].wants_heartbeat = true;
    }
  }
  keep_parts_in_step(cluster, job);
  // The timetable gives its turns to others meanwhile.
  cluster.needs_plan |= job->record.sharing.is_gang() && job->is_set_aside() != was_set_aside;
  const auto decider = std::ranges::find_if(course.parts, [&](const Part& part) {
    return part.is_over() && !(course.each_node && part.record->has_succeeded());
  });
  if (decider != course.parts.end() && course.terms.want != Want::kEnd) {
    course.decided_on = decider->node;
    course.terms.grace = course.terms.want == Want::kPrepare ? std::optional(Duration(0)) : std::nullopt;
    change_terms(cluster, job, Want::kEnd, fmt::format("its part on {} has ended", decider->node));
  }
  if (std::ranges::all_of(course.parts, &Part::is_over)) {
    close_attempt(cluster, job);
  } else if (course.terms.want == Want::kPrepare && std::ranges::all_of(course.parts, &Part::has_begun)) {
    change_terms(cluster, job, Want::kRun, "all its nodes are ready");
  } else if (before != job->record.state && !job->record.sharing.is_gang()) {
    cluster.changed.insert(job);
  }
}

}  // namespace bridle::controller
