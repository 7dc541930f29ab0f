#include "controller/rounds/gathering.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/eligibility.h"
#include "controller/rounds/filing.h"
#include "controller/rounds/hosts.h"
#include "controller/rounds/intake.h"
#include "controller/schedule/job_request.h"

namespace bridle::controller {
namespace {

// Up to so many, every plan sees them all, and so each has an exact place and estimate.
constexpr int64_t kShortQueue = 128;

class Gatherer {
 public:
  explicit Gatherer(Cluster& cluster) : cluster_(cluster) {}

  std::vector<Candidate> gather(Depth depth) && {
    const QueueIndex& queue = cluster_.queue;
    for (const auto& [arrival, job] : queue.placed) {
      candidates_.push_back({arrival, job});
    }
    for (const auto& [arrival, array] : queue.paced_arrays) {
      consider_paced_array(array);
    }
    for (const auto& [kind, line] : queue.lines) {
      const bool sees_all = depth == Depth::kWhole || queue.in_lines <= kShortQueue;
      consider_line(line, sees_all ? kUnlimitedCount : depth_of(cluster_, line));
    }
    for (const auto& [arrival, job] : queue.singled_out) {
      if (job->line != nullptr && arrival > last_seen_[job->line]) {
        consider(job, kUnlimitedCount);
      }
    }
    if (!others_wait_) {
      std::ranges::move(yielding_, std::back_inserter(candidates_));
    }
    std::ranges::sort(candidates_, {},
                      [](const Candidate& each) { return std::pair(each.arrival, each.task.value_or(0)); });
    return std::move(candidates_);
  }

 private:
  void offer(const ClusterJobPtr& job, std::optional<int64_t> task = std::nullopt) {
    const bool yields = job->declines.yields_until > now_;
    (yields ? yielding_ : candidates_).push_back({arrival_of(job->record.id, task.has_value()), job, task});
    others_wait_ |= !yields;
  }

  void consider(const ClusterJobPtr& job, int64_t room) {
    job->record.array ? offer_tasks(job, room) : offer(job);
  }

  void consider_line(const QueueLine& line, int64_t depth) {
    int64_t left = std::ssize(line.jobs);
    for (auto next = line.jobs.begin(); next != line.jobs.end() && depth > 0; ++next, --left) {
      const size_t before = candidates_.size();
      consider(next->second, kUnlimitedCount);
      depth -= candidates_.size() > before ? 1 : 0;
      if (depth == 0 || left == 1) {
        last_seen_[&line] = next->first;
      }
    }
    if (left > 0) {
      candidates_.back().hidden_behind = left;
    }
  }

  // Its tasks that are jobs already come first.
  void consider_paced_array(const ClusterJobPtr& array) {
    const std::vector<ClusterJobPtr> tasks = live_tasks(cluster_, array->record.id);
    const int64_t limit = array->record.array->limit.value_or(kUnlimitedCount);
    int64_t room = limit - std::ranges::count_if(tasks, &ClusterJob::is_placed);
    const auto over_limit = [&](const ClusterJobPtr& job) {
      job->planned_reason = WaitReason::kArrayLimit;
      keep_waiting(cluster_, job,
                   {fmt::format("the array may run {} at once (%{})", counted(limit, "task"), limit)});
    };
    for (const ClusterJobPtr& task : tasks) {
      if (task->is_waiting() && check_is_eligible(cluster_, task)) {
        room-- > 0 ? offer(task) : over_limit(task);
      }
    }
    if (array->is_waiting() && check_is_eligible(cluster_, array)) {
      offer_tasks(array, room);
      if (room <= 0) {
        over_limit(array);
      }
    }
  }

  // Only a few more than will start, so that a plan costs the same for any size of array.
  void offer_tasks(const ClusterJobPtr& array, int64_t room) {
    constexpr int64_t kLeastOffered = 4;
    const std::vector<int64_t> ready =
        ready_tasks(cluster_, array, std::min(room, std::max(array->tasks_to_offer, kLeastOffered)));
    const Status allowed = ready.empty() ? Status() : check_quotas(cluster_, array->record, {});
    if (const auto& others = array->runtime.array.each_of; !allowed || (ready.empty() && !others.empty())) {
      array->planned_reason = allowed ? WaitReason::kDependency : WaitReason::kLimit;
      keep_waiting(cluster_, array,
                   {allowed ? fmt::format("each task waits for the same one of job {0} (--after each:{0})",
                                          others.front().text)
                            : allowed.error().message});
      return;
    }
    for (const int64_t index : ready) {
      offer(array, index);
    }
  }

  Cluster& cluster_;
  const Instant now_ = instant_now();
  std::vector<Candidate> candidates_;
  std::vector<Candidate> yielding_;
  std::map<const QueueLine*, Arrival> last_seen_;
  bool others_wait_ = false;
};

}  // namespace

// No fewer than those that age, so that the same ones do as in the whole queue.
int64_t depth_of(const Cluster& cluster, const QueueLine& line) {
  constexpr int64_t kLeastDepth = 3;
  return std::max({line.depth, cluster.settings.placement.priority.aging_jobs, kLeastDepth});
}

std::vector<Candidate> find_candidates(Cluster& cluster, Depth depth) {
  for (const ClusterJobPtr& job : std::set(cluster.round.changed)) {
    refile(cluster, job);
  }
  file_jobs(cluster);
  return Gatherer(cluster).gather(depth);
}

JobRequest request_for(const Cluster& cluster, const Candidate& candidate, Time now) {
  const ClusterJob& job = *candidate.job;
  JobRequest request = request_of(job, now);
  request.cost = job.is_placed() ? attempt_cost(cluster.accounting, job) : 0;
  request.hidden_behind = candidate.hidden_behind;
  if (candidate.task) {
    request.id = task_id(job.record.id, *candidate.task);
  }
  return request;
}

JobRequests requests_of(Cluster& cluster) {
  JobRequests requests{.hosts = hosts_of(cluster), .now = time_now()};
  std::vector<Candidate> candidates = find_candidates(cluster, Depth::kFronts);
  requests.facts.reserve(candidates.size());
  for (Candidate& candidate : candidates) {
    requests.facts.push_back(request_for(cluster, candidate, requests.now));
    requests.jobs.push_back(std::move(candidate.job));
  }
  return requests;
}

}  // namespace bridle::controller
