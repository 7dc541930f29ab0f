#include "agent/cluster/parts.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <set>

#include "agent/api/lookup.h"
#include "agent/cluster/link.h"
#include "agent/cluster/scratch.h"
#include "agent/guards/accounts.h"
#include "agent/jobs/deadlines.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/making_way.h"
#include "agent/jobs/measure.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/suspension.h"
#include "common/base/files.h"
#include "enforce/cgroup/readings.h"

namespace bridle {
namespace {

constexpr std::string_view kPartKind = "part";
constexpr int64_t kUsualOpenFiles = 1024;
constexpr Duration kLongestUnmeasured = std::chrono::seconds(30);

// With the submission's own token, since a new controller would count its jobs from 1 again.
std::string part_token(const PartId& id, std::string_view submission) {
  return fmt::format("{}/{}/{}", id.job.text, id.attempt, submission);
}

std::string part_name(const PartId& id) { return fmt::format("{} {}", id.job.text, id.attempt); }

// The agent's own, without what it has taken for its work.
Result<Surroundings> surroundings_for(const SubmitRequest& work) {
  Surroundings surroundings = TRY(surroundings_of(getpid()));
  surroundings.nice = std::max(surroundings.nice, 0);
  surroundings.oom_score_adj = std::max(surroundings.oom_score_adj, 0);
  surroundings.umask = static_cast<mode_t>(work.umask & 0777);
  for (Rlimit& limit : surroundings.rlimits) {
    limit.soft = limit.resource == RLIMIT_NOFILE ? std::min(limit.soft, kUsualOpenFiles) : limit.soft;
  }
  return surroundings;
}

// On a worker. The owner's groups are those that this node knows, whatever the submitting node said.
Result<Application> application_for(const Node& node, const ClusterSettings& settings,
                                    const Assignment& assignment) {
  const SubmitRequest& work = *assignment.work;
  const Terms& terms = assignment.terms;
  const auto rank = std::ranges::find(terms.nodes, settings.name) - terms.nodes.begin();
  const Credentials owner = credentials_of(assignment.uid);
  const auto job = std::make_shared<Job>();
  job->record = {.command = work.command,
                 .directory = work.directory,
                 .restarts = terms.restarts,
                 .part_of = terms.id.job};
  job->life.terms = terms;
  job->life.origin = {
      .way = WayIn::kSpawn, .owner = owner, .cgroups = node.own_position, .paths = work.paths};
  if (node.under_systemd) {
    job->life.origin.cgroups = {.controlled = std::vector<std::string>(cgroup::kControllers.size())};
  }
  job->namespaces = TRY(host_namespaces(node.under_systemd));
  for (const auto& space : *job->namespaces) {
    job->life.origin.namespaces.push_back(space.ref);
  }
  std::vector<std::string> variables = TRY(make_scratch(settings, terms, owner, work.options.limits));
  variables.push_back(fmt::format("BRIDLE_NODES={}", fmt::join(terms.nodes, ",")));
  variables.push_back(fmt::format("BRIDLE_NODE_RANK={}", rank));
  variables.push_back("BRIDLE_NODE=" + settings.name);
  Launch launch{.environment = merge_environment(work.environment, variables), .script = work.script};
  launch.surroundings = TRY(surroundings_for(work));
  if (rank > 0) {
    job->life.origin.paths.report.reset();
  }
  // It only holds the job's place, for the commands of `bridle exec`.
  if (rank > 0 && !work.each_node) {
    job->record.command = {"/bin/sleep", "infinity"};
    launch.script.reset();
  }
  job->launch = std::make_unique<Launch>(std::move(launch));
  const Identity identity = identity_of(owner);
  Application application{identity,     identity,     part_token(terms.id, work.token),
                          work.options, std::nullopt, job};
  // The controller has granted the class, and preempts by it.
  auto& job_class = application.options.sharing.job_class;
  job_class = job_class == JobClass::kExpedite ? JobClass::kNormal : job_class;
  return application;
}

// A job that has used no CPU time since it was measured has changed little but its clocks.
bool carry_forward_if_asleep(const Job& job, Usage& measured) {
  Usage now{.cpu = job.group ? cgroup::cpu_time(*job.group) : std::nullopt};
  read_clock(job, now);
  now = with_earlier_runs(now, job.life.earlier_runs);
  if (!now.cpu || now.cpu != measured.cpu) {
    return false;
  }
  measured.wall = now.wall;
  measured.suspended = now.suspended;
  return true;
}

std::string vacate_setback(const JobRecord& record) {
  const auto notice = std::find_if(record.events.rbegin(), record.events.rend(), [](const Event& event) {
    return event.rule == "checkpoint" && event.action == "notice";
  });
  return notice == record.events.rend() ? "it could not be checkpointed" : notice->message;
}

}  // namespace

Status Parts::recover() {
  for (const auto& text : TRY(node_.store.node_values(kPartKind))) {
    const auto words = split(text);
    const PartId id{{std::string(words.at(0))}, to_number<int64_t>(words.at(1)).value_or(0)};
    if (const auto job =
            TRY(node_.store.job_with_token(to_number<uid_t>(words.at(2)).value_or(0), words.at(3)))) {
      known_[id] = {.terms = {.id = id}, .job = job};
    } else {
      TRY(node_.store.erase_node_value(kPartKind, part_name(id)));
    }
  }
  return {};
}

void Parts::take(Assignment assignment) {
  const PartId id = assignment.terms.id;
  if (const auto found = known_.find(id); found != known_.end()) {
    if (assignment.terms.serial > found->second.terms.serial) {
      found->second.terms = assignment.terms;
    }
    pass_on_terms(found->second);
    return;
  }
  known_[id].terms = assignment.terms;
  if (assignment.terms.want == Want::kEnd) {
    decline(id, assignment.terms.end_reason, "");
  } else if (is_drained(node_, assignment.terms)) {
    node_.link->beat_soon();
    decline(id, EndReason::kDrained, "");
  } else if (!assignment.work) {
    known_.erase(id);
  } else if (const Status started = start(std::move(assignment)); !started) {
    decline(id, EndReason::kLaunchFailed, started.error().message);
  }
}

Status Parts::start(Assignment assignment) {
  const ClusterSettings& settings = node_.settings.cluster;
  const SubmitRequest& work = *assignment.work;
  const PartId id = assignment.terms.id;
  if (!settings.runs_jobs || !settings.uids.holds(assignment.uid)) {
    return fail("{} runs no jobs of uid {} (uids and runs_jobs in its [cluster])", settings.name,
                assignment.uid);
  }
  const JobPaths& paths = work.paths;
  TRY(check_paths({work.directory, paths.input, paths.output, paths.error, paths.report,
                   work.options.sharing.saving.directory}));
  if (work.command.empty() || assignment.terms.nodes.empty() || split(work.token).size() != 1 ||
      !is_cluster_id(id.job)) {
    return fail("the controller's order makes no sense");
  }
  TRY(node_.store.put_node_value(
      kPartKind, part_name(id),
      fmt::format("{} {} {}", part_name(id), assignment.uid, part_token(id, work.token))));
  node_.workers.run(
      [&node = node_, settings, assignment = std::move(assignment)] {
        return application_for(node, settings, assignment);
      },
      [this, id](Result<Application> application) {
        if (application) {
          accept(node_, std::move(*application),
                 [this, id](const Result<JobId>& job) { after_accepting(id, job); });
        } else {
          after_accepting(id, Failure(application.error()));
        }
      });
  return {};
}

void Parts::after_accepting(const PartId& id, const Result<JobId>& job) {
  if (job) {
    known_[id].job = *job;
    pass_on_terms(known_[id]);
  } else {
    decline(id, EndReason::kLaunchFailed, job.error().message);
  }
}

void Parts::decline(const PartId& id, EndReason reason, const std::string& cause) {
  JobRecord& record = known_[id].refusal.emplace(
      JobRecord{.state = JobState::kEnded, .reason = reason, .ended_at = time_now()});
  if (!cause.empty()) {
    record.events.push_back({.time = time_now(), .action = "end", .rule = "launch", .message = cause});
  }
  node_.link->report_soon(id);
}

void Parts::pass_on_terms(const Known& part) {
  if (const JobPtr job = part.job ? node_.jobs.find(*part.job) : nullptr;
      job && part.terms.serial > job->life.terms->serial) {
    job->life.terms = part.terms;
    obey_terms(node_, job);
  }
  node_.link->report_soon(part.terms.id);
}

void Parts::forget(const PartId& id) {
  const auto last = report(id, false);
  if (!last || !last->record.is_at_rest()) {
    return;
  }
  known_.erase(id);
  node_.log.warn_if(node_.store.erase_node_value(kPartKind, part_name(id)));
  const bool has_other_part =
      std::ranges::any_of(known_, [&](const auto& other) { return other.first.job == id.job; });
  if (last->record.state != JobState::kCheckpointed && !has_other_part) {
    purge_scratch(node_, id.job);
  }
}

std::set<PartId> Parts::ids() const {
  std::set<PartId> ids;
  for (const auto& [id, part] : known_) {
    ids.insert(id);
  }
  return ids;
}

JobPtr Parts::live_part_of(const JobId& cluster_job) const {
  for (auto part = known_.lower_bound({cluster_job}); part != known_.end() && part->first.job == cluster_job;
       ++part) {
    if (JobPtr job = part->second.job ? node_.jobs.find(*part->second.job) : nullptr) {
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
  const Known& part = found->second;
  const JobPtr job = part.job ? node_.jobs.find(*part.job) : nullptr;
  if (!job) {
    auto record = part.job ? stored_record(node_, *part.job) : *part.refusal;
    return record ? std::optional(PartReport{id, part.terms.serial, std::move(*record)}) : std::nullopt;
  }
  PartReport report{id, job->life.obeyed, public_record(node_, *job)};
  JobRecord& record = report.record;
  const Terms& terms = *job->life.terms;
  if (terms.want == Want::kVacate && job->life.obeyed == terms.serial && job->phase() == Phase::kRunning &&
      !is_vacating(*job) && !job->life.vacated) {
    report.setback = vacate_setback(record);
  }
  if (!record.is_at_rest()) {
    record.usage = job->is_active() ? part.usage.value_or(record.usage) : record.usage;
    record.command.clear();
    record.history.clear();
    record.events.resize(with_events ? record.events.size() : 0);
  }
  return report;
}

void Parts::measure_all() {
  std::vector<JobRecord> records;
  for (auto& [id, part] : known_) {
    const JobPtr job = part.job ? node_.jobs.find(*part.job) : nullptr;
    if (!job || !job->is_active()) {
      continue;
    }
    const bool is_recent = part.usage && instant_now() - part.measured < kLongestUnmeasured;
    if (!is_recent || !carry_forward_if_asleep(*job, *part.usage)) {
      records.push_back(job->record);
    }
  }
  if (records.empty() || std::exchange(measuring_, true)) {
    return;
  }
  measure(node_, std::move(records), false, [this](const std::vector<JobRecord>& measured) {
    measuring_ = false;
    for (auto& [id, part] : known_) {
      if (const auto record = std::ranges::find(measured, part.job.value_or(JobId()), &JobRecord::id);
          record != measured.end()) {
        part.usage = record->usage;
        part.measured = instant_now();
      }
    }
  });
}

void obey_terms(Node& node, const JobPtr& job) {
  if (!job->life.terms || job->life.obeyed == job->life.terms->serial) {
    return;
  }
  const Terms terms = *job->life.terms;
  Verdict verdict{.job = job->record.id,
                  .rule = "cluster",
                  .message = terms.reason,
                  .reason = terms.end_reason,
                  .grace = terms.grace,
                  .hold = Hold::kCluster};
  if (terms.want == Want::kEnd) {
    verdict.action = Action::kEnd;
    if (terms.end_reason == EndReason::kPreempted) {
      verdict.grace = std::min(terms.grace.value_or(Duration::max()), node.settings.preemption.grace);
    }
  } else if (job->phase() != Phase::kRunning) {
    return;
  } else {
    verdict.action = terms.want == Want::kVacate ? Action::kVacate
                     : terms.want == Want::kRun  ? Action::kResume
                                                 : Action::kSuspend;
  }
  job->life.obeyed = terms.serial;
  carry_out(node, verdict);
  if (terms.preempt_at || job->record.announced_stop) {
    review_deadlines(node, job);
  }
  if (job->record.sharing.is_gang()) {
    review_room_soon(node);
  }
  // The first terms are stored with the job, and obeying them again does no harm.
  if (terms.serial > 1) {
    save_eventually(node, *job);
  }
  report_soon(node, *job);
}

}  // namespace bridle
