#include "agent/cluster/parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "agent/checkpoint/images.h"
#include "agent/checkpoint/joint_saves.h"
#include "agent/checkpoint/saving.h"
#include "agent/cluster/link.h"
#include "agent/cluster/part_launch.h"
#include "agent/cluster/reconcile.h"
#include "agent/core/call.h"
#include "agent/core/drain.h"
#include "agent/core/records.h"
#include "agent/launch/scratch.h"
#include "agent/lifecycle/preemption.h"
#include "agent/lifecycle/starting.h"
#include "agent/scheduling/admission.h"
#include "common/util/files.h"
#include "enforce/cgroup/readings.h"

namespace bridle::agent {
namespace {

constexpr std::string_view kPartKind = "part";
constexpr Duration kLongestUnmeasured = std::chrono::minutes(5);
constexpr Duration kLongestBetweenLooks = std::chrono::seconds(30);

// The node's own record need not repeat all that the controller has.
Status shorten_record(Core& core, const JobId& id) {
  auto record = TRY(core.store.record(id));
  if (!record || record->image || core.jobs.find(id)) {
    return {};
  }
  const auto whole = record->command;
  shorten_command(record->command);
  return record->command == whole ? Status() : core.store.amend(*record, "");
}

std::string part_name(const PartId& id) { return fmt::format("{} {}", id.job.text, id.attempt); }

Usage with_present_clock(const Job& job, Usage measured) {
  Usage now;
  read_clock(job, now);
  now = with_earlier_runs(now, job.runtime.earlier_runs);
  measured.wall = now.wall;
  measured.suspended = now.suspended;
  measured.suspended_by_owner = now.suspended_by_owner;
  measured.gpu = now.gpu;
  return measured;
}

// A job that has used no CPU time since it was measured has changed little but its clocks.
bool has_slept(const Job& job, const Usage& measured) {
  const Usage now{.cpu = job.group ? cgroup::cpu_time(*job.group) : std::nullopt};
  return now.cpu && with_earlier_runs(now, job.runtime.earlier_runs).cpu == measured.cpu;
}

// Any change to such a part is reported as it happens, apart from its usage and its cores.
bool runs_steadily(const Job& job) {
  return job.phase() == Phase::kRunning && job.record.state == JobState::kRunning &&
         job.runtime.desired->phase == DesiredPhase::kRun && !job.runtime.attempt.operation &&
         !job.record.sharing.is_gang() && !is_virtual_node(job) && !job.runtime.vacated;
}

std::string vacate_setback(const JobRecord& record) {
  const auto notice = std::find_if(record.events.rbegin(), record.events.rend(), [](const Event& event) {
    return event.rule == Rule::kCheckpoint && event.action == EventKind::kNotice;
  });
  return notice == record.events.rend() ? "it could not be checkpointed" : notice->message;
}

}  // namespace

Status Parts::recover() {
  for (const auto& text : TRY(link_.core.store.node_values(kPartKind))) {
    const auto words = split(text);
    const PartId id{{std::string(words.at(0))},
                    to_number<int64_t>(words.at(1)).value_or(0),
                    words.size() > 4 ? std::string(words[4]) : ""};
    if (const auto job =
            TRY(link_.core.store.job_with_token(to_number<uid_t>(words.at(2)).value_or(0), words.at(3)))) {
      const JobPtr live = link_.core.jobs.find(*job);
      const auto stored = live ? std::nullopt : TRY(link_.core.store.record(*job));
      known_[id] = {.desired = live ? *live->runtime.desired
                                    : DesiredState{.id = id, .nodes = stored.value_or(JobRecord()).nodes},
                    .job = job};
    } else {
      TRY(link_.core.store.erase_node_value(kPartKind, part_name(id)));
    }
  }
  return {};
}

void Parts::take(Assignment assignment) {
  const PartId id = assignment.desired.id;
  if (const auto found = known_.find(id); found != known_.end()) {
    if (assignment.desired.generation > found->second.desired.generation) {
      found->second.desired = assignment.desired;
    }
    pass_on_desired_state(found->second);
    return;
  }
  known_[id].desired = assignment.desired;
  if (assignment.desired.phase == DesiredPhase::kEnd) {
    decline(id, assignment.desired.end_reason, "");
  } else if (is_drained(link_.core, assignment.desired) || link_.core.has_owner) {
    link_.beat_soon();
    decline(id, EndReason::kDrained, "");
  } else if (!assignment.work) {
    known_.erase(id);
  } else if (const JobPtr frozen = frozen_part_of(id.job)) {
    if (const Status thawed = thaw(frozen, assignment); !thawed) {
      let_go_of_frozen(link_.lifecycle, frozen);
      decline(id, EndReason::kNodeFailure, thawed.error().message);
    }
  } else if (link_.lifecycle.launcher.health.refresh(); !link_.lifecycle.launcher.health.is_well()) {
    decline(id, EndReason::kNodeFailure, link_.lifecycle.launcher.health.text());
  } else if (live_part_of(id.job)) {
    decline(id, EndReason::kNodeFailure, "an earlier job of that id is still on the node");
  } else if (const Status started = start(std::move(assignment)); !started) {
    after_accepting(id, Failure(started.error()));
  }
}

JobPtr Parts::frozen_part_of(const JobId& cluster_job) const {
  const auto jobs = link_.core.jobs.unqueued();
  const auto found = std::ranges::find_if(
      jobs, [&](const JobPtr& job) { return is_left_frozen(*job) && job->record.part_of == cluster_job; });
  return found == jobs.end() ? nullptr : *found;
}

std::vector<PartId> Parts::frozen() const {
  std::vector<PartId> ids;
  for (const JobPtr& job : link_.core.jobs.unqueued()) {
    if (is_left_frozen(*job) && job->runtime.desired && ids.size() < kMostPartsInAMessage) {
      ids.push_back(job->runtime.desired->id);
    }
  }
  return ids;
}

void Parts::let_go(const PartId& id) {
  if (const JobPtr job = frozen_part_of(id.job); job && job->runtime.desired->id == id) {
    let_go_of_frozen(link_.lifecycle, job);
  }
}

Status Parts::thaw(const JobPtr& job, const Assignment& assignment) {
  const DesiredState& desired = assignment.desired;
  const PartId last = job->runtime.desired->id;
  forget(last);
  if (!desired.stays_frozen || known_.contains(last) || last.submission != desired.id.submission ||
      job->record.image->generation != desired.image_generation) {
    return fail("an earlier run of it is still on the node");
  }
  TRY(remember(assignment, TRY(link_.core.store.token_of(job->record.id))));
  known_[desired.id].job = job->record.id;
  job->runtime.desired = desired;
  job->runtime.observed_generation = 0;
  thaw_frozen(link_.lifecycle, job);
  reconcile(link_.lifecycle, job);
  return {};
}

Status Parts::remember(const Assignment& assignment, const std::string& token) {
  const PartId& id = assignment.desired.id;
  TRY(link_.core.store.put_node_value(
      kPartKind, part_name(id),
      fmt::format("{} {} {} {}", part_name(id), assignment.owner.uid, token, id.submission)));
  link_.note_id(id.job);
  link_.receipts.keep({.id = id,
                       .owner = assignment.owner,
                       .work = *assignment.work,
                       .submitted_at = assignment.submitted_at,
                       .desired = assignment.desired});
  return {};
}

Status Parts::start(Assignment assignment) {
  const ClusterSettings& settings = link_.core.settings.cluster;
  const SubmitRequest& work = *assignment.work;
  const PartId id = assignment.desired.id;
  const uid_t uid = assignment.owner.uid;
  if (!settings.runs_jobs || !settings.uids.holds(uid)) {
    return fail("{} runs no jobs of uid {} (uids and runs_jobs in its [cluster])", settings.name, uid);
  }
  const JobPaths& paths = work.paths;
  const std::vector<std::string>& nodes = assignment.desired.nodes;
  const auto& network = assignment.desired.network;
  TRY(check_paths({work.directory, paths.input, paths.output, paths.error, paths.report,
                   work.options.sharing.saving.directory}));
  if (work.command.empty() || std::ranges::count(nodes, settings.name) != 1 ||
      (network && network->addresses.size() != nodes.size()) || split(work.token).size() != 1 ||
      !is_cluster_id(id.job) || id.submission != submission_of(uid, work.token)) {
    return fail("the controller's order makes no sense");
  }
  TRY(remember(assignment, part_token(id, work.token)));
  link_.core.workers.run(
      [this, settings, assignment = std::move(assignment),
       known_user = link_.lifecycle.launcher.health.known_user()] {
        return application_for(link_.core, settings, assignment, known_user);
      },
      [this, id](tl::expected<Application, Fault> application) {
        if (application) {
          accept(link_.scheduler, std::move(*application),
                 [this, id](const Result<JobId>& job) { after_accepting(id, job); });
        } else {
          give_back(id, application.error());
        }
      });
  return {};
}

void Parts::after_accepting(const PartId& id, const Result<JobId>& job) {
  if (job) {
    known_[id].job = *job;
    pass_on_desired_state(known_[id]);
  } else if (is_nodes_error(job.error().code)) {
    give_back(id, {.message = job.error().message});
  } else {
    decline(id, job.error().code == EBUSY ? EndReason::kNodeFailure : EndReason::kLaunchFailed,
            job.error().message);
  }
}

void Parts::give_back(const PartId& id, const Fault& fault) {
  link_.lifecycle.launcher.health.report(fault);
  known_[id].is_suspect = fault.may_be_the_jobs;
  decline(id, EndReason::kNodeFailure, fault.message);
}

void Parts::suspect(const PartId& id) {
  if (const auto found = known_.find(id); found != known_.end()) {
    found->second.is_suspect = true;
  }
}

void Parts::decline(const PartId& id, EndReason reason, const std::string& cause) {
  JobRecord& record = known_[id].refusal.emplace(
      JobRecord{{}, {.state = JobState::kEnded, .reason = reason, .ended_at = time_now()}});
  if (!cause.empty()) {
    record.events.push_back(reason == EndReason::kNodeFailure
                                ? failed_start_event(link_.core, cause)
                                : Event{.action = EventKind::kEnd, .rule = Rule::kLaunch, .message = cause});
    record.events.back().time = time_now();
  }
  link_.report_soon(id);
}

void Parts::pass_on_desired_state(const Known& part) {
  if (const JobPtr job = part.job ? link_.core.jobs.find(*part.job) : nullptr;
      job && part.desired.generation > job->runtime.desired->generation) {
    job->runtime.desired = part.desired;
    reconcile(link_.lifecycle, job);
  }
  link_.report_soon(part.desired.id);
}

void Parts::forget(const PartId& id) {
  const auto last = report(id, false);
  if (!last || !last->record.is_at_rest()) {
    return;
  }
  // On a full disk it is reported again, and this is tried again.
  const Known part = known_.at(id);
  link_.receipts.close(id, part.desired, last->record);
  const Status closed = link_.receipts.flush().and_then([&]() -> Status {
    TRY(part.job ? shorten_record(link_.core, *part.job) : Status());
    return link_.core.store.erase_node_value(kPartKind, part_name(id));
  });
  if (closed) {
    known_.erase(id);
  }
  const bool has_other_part = std::ranges::any_of(
      known_, [&](const auto& other) { return other.first.job == id.job && other.first != id; });
  // An image may hold files there.
  const bool may_have_image = last->record.image || part.desired.image_generation > 0;
  const auto is_saved = [&] {
    return frozen_part_of(id.job) || job_with_image(link_.core, [&](const JobRecord& record) {
                                       return record.part_of == id.job;
                                     }) != nullptr;
  };
  if (!has_other_part && !(may_have_image && !last->record.has_succeeded() && is_saved())) {
    purge_scratch(link_.core, id.job);
  }
}

std::set<PartId> Parts::ids() const {
  std::set<PartId> ids;
  for (const auto& [id, part] : known_) {
    ids.insert(id);
  }
  return ids;
}

JobPtr Parts::live_part(const PartId& id) const {
  const auto found = known_.find(id);
  return found != known_.end() && found->second.job ? link_.core.jobs.find(*found->second.job) : nullptr;
}

JobPtr Parts::live_part_of(const JobId& cluster_job) const {
  for (auto part = known_.lower_bound({cluster_job}); part != known_.end() && part->first.job == cluster_job;
       ++part) {
    if (JobPtr job = part->second.job ? link_.core.jobs.find(*part->second.job) : nullptr) {
      return job;
    }
  }
  return nullptr;
}

std::optional<PartReport> Parts::report(const PartId& id, bool with_events) {
  const auto found = known_.find(id);
  if (found == known_.end() || (!found->second.job && !found->second.refusal)) {
    return std::nullopt;
  }
  Known& part = found->second;
  const JobPtr job = part.job ? link_.core.jobs.find(*part.job) : nullptr;
  part.told.reset();
  if (job && runs_steadily(*job)) {
    part.told.emplace(job->runtime.observed_generation, job->record.cores);
  }
  if (!job) {
    auto record = part.job ? stored_record(link_.core, *part.job) : *part.refusal;
    if (record) {
      abridge(*record);
    }
    return record ? std::optional(PartReport{id, part.desired.generation, std::move(*record), std::nullopt,
                                             part.is_suspect})
                  : std::nullopt;
  }
  const DesiredState& desired = *job->runtime.desired;
  // Most reports are a heartbeat's, of such a part, and need nothing from the store.
  const bool runs_on = job->phase() == Phase::kRunning && desired.phase != DesiredPhase::kVacate &&
                       !job->runtime.attempt.operation;
  PartReport report{id, job->runtime.observed_generation,
                    runs_on && !with_events ? job->record : public_record(link_.core, *job)};
  JobRecord& record = report.record;
  if (desired.phase == DesiredPhase::kVacate && job->runtime.observed_generation == desired.generation &&
      job->phase() == Phase::kRunning && !is_vacating(*job) && !job->runtime.vacated &&
      !is_virtual_node(*job)) {
    report.setback = vacate_setback(record);
  }
  if (is_left_frozen(*job)) {
    record.state = JobState::kCheckpointed;
    record.usage = part.usage.value_or(record.usage);
  }
  report.may_be_its_fault = part.is_suspect;
  report.joint = job->runtime.attempt.joint;
  report.wish = wish_of(*job);
  if (job->phase() == Phase::kRunning) {
    report.own_stop = coming_stop(link_.core, job);
    report.notice = notice_before_preemption(link_.core, job);
  }
  report.is_harmed = job->runtime.attempt.is_harmed;
  abridge(record);
  if (!record.is_at_rest()) {
    if (job->is_active()) {
      record.usage = with_present_clock(*job, part.usage.value_or(record.usage));
    }
    record.history.clear();
    record.events.resize(with_events ? record.events.size() : 0);
    record.steps.resize(with_events ? record.steps.size() : 0);
  }
  return report;
}

std::set<PartId> Parts::with_news() const {
  std::set<PartId> ids;
  for (const auto& [id, part] : known_) {
    const JobPtr job = part.job ? link_.core.jobs.find(*part.job) : nullptr;
    if (!job || !runs_steadily(*job) ||
        part.told != std::pair(job->runtime.observed_generation, job->record.cores)) {
      ids.insert(id);
    }
  }
  return ids;
}

// A young part is looked at often, and one that sleeps less so.
void Parts::measure_those_due() {
  const Instant now = instant_now();
  std::vector<JobRecord> records;
  for (auto& [id, part] : known_) {
    const JobPtr job = part.job && now >= part.next_look ? link_.core.jobs.find(*part.job) : nullptr;
    if (!job || !job->is_active() || measuring_) {
      continue;
    }
    const bool sleeps =
        part.usage && now - part.measured < kLongestUnmeasured && has_slept(*job, *part.usage);
    const Duration age = now - job->runtime.attempt.started.value_or(now);
    part.next_look = now + std::min(sleeps ? age : age / 4, kLongestBetweenLooks);
    if (!sleeps) {
      records.push_back(job->record);
    }
  }
  if (records.empty() || std::exchange(measuring_, true)) {
    return;
  }
  measure(
      link_.lifecycle.accounting, std::move(records), false, [this](const std::vector<JobRecord>& measured) {
        measuring_ = false;
        std::map<JobId, const Usage*> usage_by_job;
        for (const JobRecord& record : measured) {
          usage_by_job[record.id] = &record.usage;
        }
        for (auto& [id, part] : known_) {
          if (const auto usage = usage_by_job.find(part.job.value_or(JobId())); usage != usage_by_job.end()) {
            part.usage = *usage->second;
            part.measured = instant_now();
            part.told.reset();
          }
        }
      });
}

}  // namespace bridle::agent
