#include "controller/service/metrics.h"

#include "common/util/text.h"
#include "controller/rounds/eligibility.h"
#include "controller/rounds/gathering.h"
#include "controller/rounds/members.h"
#include "controller/schedule/fair_share.h"

namespace bridle::controller {
namespace {

// With a zero for each word that has no count, so that no series comes and goes.
template <typename Word>
void add_counts(Metrics& metrics, const std::string& name, const char* help, const std::string& label,
                const std::map<Word, int64_t>& counts) {
  for (const auto word : words_of(Word{})) {
    const auto found = counts.find(*from_word<Word>(word));
    metrics.add(name, help, {{label, std::string(word)}}, found == counts.end() ? 0 : found->second);
  }
}

void add_queue(Metrics& metrics, const Cluster& cluster) {
  std::map<JobState, int64_t> states;
  std::map<WaitReason, int64_t> reasons;
  const Time now = time_now();
  Time oldest = now;
  for (const auto& [id, job] : cluster.jobs) {
    const JobRecord& record = job->record;
    const int64_t count = record.array ? record.array->waiting.size() : 1;
    states[record.comes_back ? JobState::kQueued : record.state] += count;
    if (const auto reason = wait_reason_of(cluster, *job); reason && count > 0) {
      reasons[*reason] += count;
      if (reason == WaitReason::kResources || reason == WaitReason::kPriority) {
        oldest = std::min(oldest, job->runtime.aging_since.value_or(now));
      }
    }
  }
  for (const auto state : {JobState::kQueued, JobState::kHeld, JobState::kRunning, JobState::kSuspended,
                           JobState::kCheckpointed}) {
    metrics.add("bridle_cluster_jobs", "Live jobs and tasks, by state.",
                {{"state", std::string(word_for(state))}}, states[state]);
  }
  add_counts(metrics, "bridle_cluster_waiting_jobs",
             "Waiting jobs and tasks, by the first thing that holds them back.", "reason", reasons);
  metrics.add("bridle_cluster_longest_wait_seconds",
              "The longest that a job which lacks only room has been waiting.", {}, to_seconds(now - oldest));
}

void add_nodes(Metrics& metrics, const Cluster& cluster) {
  std::map<NodeState, int64_t> states;
  NodeRecord sum;
  for (const auto& [name, member] : cluster.members) {
    const NodeRecord node = record_of(cluster, name, member);
    const NodeState state = from_word<NodeState>(word_for(node.state)).value_or(NodeState::kDown);
    ++states[state];
    if (state != NodeState::kDown) {
      sum.cpus = sum.cpus + node.cpus;
      sum.free_cpus = sum.free_cpus + node.free_cpus;
      sum.gpus += node.gpus;
      sum.held_gpus += node.held_gpus;
    }
  }
  add_counts(metrics, "bridle_cluster_nodes", "Nodes, by state.", "state", states);
  metrics.add("bridle_cluster_slots", "The slots of the nodes that are not down.", {}, in_cpus(sum.cpus));
  metrics.add("bridle_cluster_held_slots", "The slots that jobs hold.", {},
              in_cpus(sum.cpus - sum.free_cpus));
  metrics.add("bridle_cluster_gpus", "The GPUs of the nodes that are not down.", {}, sum.gpus);
  metrics.add("bridle_cluster_held_gpus", "The GPUs that jobs hold.", {}, sum.held_gpus);
}

void add_shares(Metrics& metrics, Cluster& cluster) {
  const JobRequests requests = requests_of(cluster);
  const ShareTree tree(requests.situation(cluster));
  for (const ShareTree::Node& node : tree.nodes()) {
    if (node.user.empty()) {
      const Metrics::Labels labels{{"bank", printable(node.bank->name)}};
      metrics.add("bridle_bank_share_ratio", "A bank's due, among the banks that have jobs.", labels,
                  node.normalised_shares);
      metrics.add("bridle_bank_usage_ratio", "A bank's part of the recent usage.", labels,
                  node.normalised_usage);
    }
  }
}

}  // namespace

Metrics role_metrics(const std::string& name, bool leads, bool has_broker) {
  Metrics metrics;
  const Metrics::Labels labels{{"controller", printable(name)}};
  metrics.add("bridle_controller_leader", "1 for the controller that leads, and 0 for a standby.", labels,
              leads ? 1 : 0);
  metrics.add("bridle_controller_broker_up", "1 while the controller is connected to a broker.", labels,
              has_broker ? 1 : 0);
  metrics.add("bridle_controller_written_timestamp_seconds", "When the controller wrote these figures.",
              labels, to_seconds(time_now().time_since_epoch()));
  return metrics;
}

void add_cluster_metrics(Metrics& metrics, Cluster& cluster) {
  if (cluster.leadership.can_fail_over) {
    metrics.add("bridle_cluster_standbys", "The controllers that stand by.", {},
                cluster.leadership.standbys.size());
  }
  add_queue(metrics, cluster);
  add_nodes(metrics, cluster);
  add_shares(metrics, cluster);
  const Counts& counts = cluster.counts;
  metrics.add_histogram("bridle_cluster_wait_seconds", "From a job's submission to its first start.",
                        kWaitClasses, counts.waits, counts.waited);
  add_counts(metrics, "bridle_cluster_jobs_ended_total", "Jobs and tasks that have ended, by reason.",
             "reason", counts.ended);
  metrics.add("bridle_cluster_failed_saves_total", "Checkpoints that could not be made.", {},
              counts.failed_saves);
}

}  // namespace bridle::controller
