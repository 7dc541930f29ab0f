#include "controller/rounds/filing.h"

#include <bit>

#include "controller/rounds/arrays.h"
#include "controller/rounds/eligibility.h"
#include "controller/schedule/job_request.h"

namespace bridle::controller {
namespace {

Arrival arrival_of_job(const ClusterJob& job) {
  return arrival_of(job.record.id, job.record.array.has_value());
}

// Memory and time count only to within a factor of two, or else each job of some sweeps would have a line.
std::string kind_of(const ClusterJob& job) {
  const JobRequest request = request_of(job);
  const NodeChoice& choice = request.node_choice;
  const auto magnitude = [](int64_t amount) { return std::bit_width(static_cast<uint64_t>(amount)); };
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {} {}{}{}{} {} {} {} {} {} {} {}",
                     request.owner.uid, request.owner.groups, request.bank, request.queue,
                     static_cast<int>(request.rank), request.choice, request.forced_priority.value_or(-1),
                     request.exempt.size(), request.nodes, request.demand.slots.milli, request.demand.gpus,
                     magnitude(request.demand.memory.count), magnitude(request.duration.count()),
                     request.gang, request.interactive, request.movable, choice.exclusive, request.features,
                     request.cores, request.devices, choice.among, choice.barred,
                     request.bound_for.value_or(""), request.cpu_features.size());
}

void leave_line(QueueIndex& queue, ClusterJob& job) {
  if (QueueLine* line = std::exchange(job.line, nullptr)) {
    line->jobs.erase(arrival_of_job(job));
    --queue.in_lines;
    if (line->jobs.empty()) {
      queue.lines.erase(queue.lines.find(line->kind));
    }
  }
}

void join_line(Cluster& cluster, const ClusterJobPtr& job) {
  const std::string kind = kind_of(*job);
  if (job->line != nullptr && job->line->kind == kind) {
    return;
  }
  leave_line(cluster.queue, *job);
  job->line = &cluster.queue.lines.try_emplace(kind, QueueLine{kind}).first->second;
  job->line->jobs[arrival_of_job(*job)] = job;
  job->is_explained = false;
  job->position.reset();
  ++cluster.queue.in_lines;
  cluster.needs_plan = true;
}

bool paces_its_tasks(const ClusterJob& job) {
  return job.record.array && (job.record.array->limit || !job.runtime.array.each_of.empty());
}

// Whether that is a change.
bool keep_if(bool belongs, JobsByArrival& jobs, const ClusterJobPtr& job) {
  return belongs ? jobs.insert_or_assign(arrival_of_job(*job), job).second
                 : jobs.erase(arrival_of_job(*job)) > 0;
}

void file_job(Cluster& cluster, const ClusterJobPtr& job) {
  QueueIndex& queue = cluster.queue;
  const bool is_live = job->record.state != JobState::kEnded;
  keep_if(is_live && job->is_placed(), queue.placed, job);
  if (keep_if(is_live && paces_its_tasks(*job), queue.paced_arrays, job)) {
    cluster.needs_plan = true;
    for (const ClusterJobPtr& task : live_tasks(cluster, job->record.id)) {
      file_job(cluster, task);
    }
  }
  const ClusterJobPtr array = live_array_of(cluster, job->record.id);
  const bool may_start = is_live && job->is_waiting() && check_is_eligible(cluster, job);
  if (may_start && !paces_its_tasks(array ? *array : *job)) {
    join_line(cluster, job);
  } else {
    leave_line(queue, *job);
  }
}

void refile_by_id(Cluster& cluster, const JobId& id) {
  if (const auto live = cluster.jobs.find(id); live != cluster.jobs.end()) {
    cluster.queue.unfiled[arrival_of_job(*live->second)] = live->second;
    cluster.needs_plan = true;
  }
}

}  // namespace

Arrival arrival_of(const JobId& id, bool is_array) {
  return {job_number(array_of(id), kClusterPrefix).value_or(0),
          is_array ? kUnlimitedCount : index_of(id).value_or(0)};
}

void refile(Cluster& cluster, const ClusterJobPtr& job) {
  // One that has ended leaves at once, since a rerun of it is another object with the same id.
  if (job->record.state == JobState::kEnded) {
    cluster.queue.unfiled.erase(arrival_of_job(*job));
    file_job(cluster, job);
  } else {
    cluster.queue.unfiled[arrival_of_job(*job)] = job;
  }
  if (const auto dependents = cluster.queue.dependents.extract(job->record.id)) {
    for (const JobId& id : dependents.mapped()) {
      refile_by_id(cluster, id);
    }
  }
}

void refile_all(Cluster& cluster) {
  for (const auto& [id, job] : cluster.jobs) {
    cluster.queue.unfiled[arrival_of_job(*job)] = job;
  }
  cluster.needs_plan = true;
}

void wake_sleepers(Cluster& cluster) {
  for (auto& sleepers = cluster.queue.sleepers; !sleepers.empty() && sleepers.begin()->first <= time_now();) {
    refile_by_id(cluster, sleepers.extract(sleepers.begin()).value().second);
  }
}

void file_jobs(Cluster& cluster) {
  for (const auto& [arrival, job] : std::exchange(cluster.queue.unfiled, {})) {
    file_job(cluster, job);
  }
}

}  // namespace bridle::controller
