#include "controller/rounds/joint_saves.h"

#include <algorithm>
#include <random>

#include "controller/rounds/attempts.h"
#include "controller/rounds/rounds.h"
#include "enforce/policy/verdict.h"

namespace bridle::controller {
namespace {

// Much that stands in the way lasts only a moment, such as a connection that is being made.
constexpr int64_t kMostJointTries = 5;

// By chance, so that it is not that of an attempt which the store has forgotten, or which a lost node still
// runs. A node refuses one that it has already.
int64_t choose_first_vni(int64_t count) {
  constexpr int64_t kLowest = 1 << 16;  // a site's own are mostly below
  constexpr int64_t kHighest = (1 << 24) - 1;
  std::random_device chance;
  return std::uniform_int_distribution<int64_t>(kLowest, kHighest - count)(chance);
}

const JointProgress* progress_of(const Part& part, const JointOrder& order) {
  return part.joint && part.joint->number == order.number && part.joint->stage ? &*part.joint : nullptr;
}

void give_order(Cluster& cluster, const ClusterJobPtr& job) {
  set_desired_phase(cluster, job, job->runtime.desired.phase, job->runtime.desired.reason);
}

void begin_joint_save(Cluster& cluster, const ClusterJobPtr& job, SaveWish cause, int64_t tries) {
  ClusterRuntimeState& runtime = job->runtime;
  DesiredState& desired = runtime.desired;
  desired.joint = {.number = desired.joint.value_or(JointOrder()).number + 1,
                   .stage = cause.is_live ? JointStage::kReady : JointStage::kHold,
                   .vacate = cause.vacate,
                   .is_live = cause.is_live,
                   .tries = tries};
  runtime.save_cause = std::move(cause);
  if (desired.joint->vacate && desired.phase != DesiredPhase::kVacate) {
    runtime.phase_before_vacate = desired.phase;
    desired.is_vacated_by_request = runtime.save_cause.rule == Rule::kRequest;
    set_desired_phase(cluster, job, DesiredPhase::kVacate, desired.reason);
  } else {
    give_order(cluster, job);
  }
}

// A part that has yet to act on the last order may still be telling of the wish that led to it.
std::optional<SaveWish> most_pressing_wish(const ClusterJob& job) {
  const DesiredState& desired = job.runtime.desired;
  if (desired.phase == DesiredPhase::kVacate) {
    return SaveWish{true, true, Rule::kCluster, desired.reason};
  }
  std::optional<SaveWish> chosen;
  for (const Part& part : job.runtime.parts) {
    if (part.wish && !part.joint && part.generation == desired.generation &&
        (!chosen || (part.wish->vacate && !chosen->vacate))) {
      chosen = part.wish;
      chosen->message += chosen->rule == Rule::kDrain || chosen->rule == Rule::kShutdown
                             ? fmt::format(" (on {})", part.node)
                             : "";
    }
  }
  return chosen;
}

// Every part that has the wish does what it would on one node.
void abort_joint_save(Cluster& cluster, const ClusterJobPtr& job, const std::string& error,
                      bool is_nodes_fault) {
  ClusterRuntimeState& runtime = job->runtime;
  JointOrder& order = *runtime.desired.joint;
  ++cluster.counts.failed_saves;
  order.stage = JointStage::kAbort;
  order.error = error;
  order.is_nodes_fault = is_nodes_fault;
  if (!order.vacate) {
    give_order(cluster, job);
  } else if (runtime.requeue) {
    take_setback(cluster, job, "it could not be checkpointed: " + error);
  } else {
    set_desired_phase(cluster, job, runtime.phase_before_vacate, runtime.desired.reason);
  }
}

void take_failure(Cluster& cluster, const ClusterJobPtr& job, const Part& part) {
  const JointProgress progress = *part.joint;
  const JointOrder& order = *job->runtime.desired.joint;
  if (progress.may_pass && order.tries + 1 < kMostJointTries) {
    begin_joint_save(cluster, job, job->runtime.save_cause, order.tries + 1);
  } else {
    abort_joint_save(cluster, job, fmt::format("on {}, {}", part.node, progress.error),
                     progress.is_nodes_fault);
  }
}

void go_back_to_image(Cluster& cluster, const ClusterJobPtr& job, const std::string& node) {
  end_job(cluster, job, EndReason::kPreempted,
          {.action = EventKind::kPreempt,
           .rule = Rule::kCheckpoint,
           .message = fmt::format("CRIU died on {} while it had hold of the job, and may have harmed it, so "
                                  "it goes back to its last image",
                                  node)},
          Duration(0));
  job->runtime.is_interrupted = true;
}

void commit(Cluster& cluster, const ClusterJobPtr& job) {
  ClusterRuntimeState& runtime = job->runtime;
  JointProgress sum;
  for (const Part& part : runtime.parts) {
    sum.size = sum.size + part.joint->size;
    sum.written = sum.written + part.joint->written;
    sum.pause = std::max(sum.pause, part.joint->pause);
  }
  job->record.image = Image{++runtime.desired.image_generation, time_now(), sum.size};
  runtime.desired.joint->stage = JointStage::kCommit;
  note(cluster, job,
       {.action = runtime.save_cause.vacate ? EventKind::kVacate : EventKind::kCheckpoint,
        .rule = runtime.save_cause.rule,
        .message = runtime.save_cause.message,
        .evidence = {fact("generation", job->record.image->generation), fact("image_bytes", sum.size),
                     fact("written_bytes", sum.written), fact("pause_seconds", sum.pause)}});
  give_order(cluster, job);
}

std::optional<Error> why_it_cannot_join(Cluster& cluster, const Part& part) {
  const Member& member = cluster.members[part.node];
  if (part.is_over()) {
    return Error{fmt::format("its command has ended on {}", part.node)};
  }
  const bool is_silent =
      !member.is_up && (member.heard || instant_now() - cluster.started > cluster.settings.nodes.silence);
  return is_silent ? std::optional(Error{part.node + " does not answer", EIO}) : std::nullopt;
}

void advance(Cluster& cluster, const ClusterJobPtr& job) {
  const std::vector<Part>& parts = job->runtime.parts;
  JointOrder& order = *job->runtime.desired.joint;
  // Only a part that has joined in can be told that it is off.
  if (std::ranges::none_of(parts, [&](const Part& part) { return progress_of(part, order) != nullptr; })) {
    return;
  }
  std::optional<JointStage> least = JointStage::kSeal;
  for (const Part& part : parts) {
    const JointProgress* progress = progress_of(part, order);
    if (const auto obstacle = why_it_cannot_join(cluster, part)) {
      abort_joint_save(cluster, job, obstacle->message, obstacle->code == EIO);
      return;
    }
    if (progress != nullptr && progress->stage == JointStage::kAbort) {
      take_failure(cluster, job, part);
      return;
    }
    least = std::min(least, progress != nullptr ? progress->stage : std::nullopt);
  }
  if (least == JointStage::kSeal) {
    commit(cluster, job);
  } else if (least >= order.stage) {
    order.stage = static_cast<JointStage>(static_cast<int>(*least) + 1);
    give_order(cluster, job);
  }
}

}  // namespace

std::vector<std::string> keep_places(const std::vector<std::string>& before, std::vector<std::string> nodes) {
  for (size_t index = 0; index < std::min(before.size(), nodes.size()); ++index) {
    if (const auto found = std::ranges::find(nodes, before[index]); found != nodes.end()) {
      std::swap(*found, nodes[index]);
    }
  }
  return nodes;
}

void plan_virtual_nodes(Cluster& cluster, ClusterJob& job) {
  ClusterRuntimeState& runtime = job.runtime;
  PrivateNetwork& network = runtime.desired.network.emplace(PrivateNetwork{choose_first_vni(runtime.nodes)});
  for (const std::string& node : job.record.nodes) {
    const Offer& offer = cluster.members[node].offer;
    network.addresses.push_back(offer.address);
    // Each node checks that it has the rest of what its own image needs.
    std::erase_if(runtime.cpu_features, [&](const std::string& feature) {
      return !job.record.image && !std::ranges::binary_search(offer.cpu_features, feature);
    });
  }
  runtime.desired.joint = JointOrder{.number = 1};
  runtime.moving_to.clear();
}

void review_joint_order(Cluster& cluster, const ClusterJobPtr& job) {
  const std::vector<Part>& parts = job->runtime.parts;
  DesiredState& desired = job->runtime.desired;
  if (!desired.network || desired.phase == DesiredPhase::kEnd || is_vacated_jointly(*job)) {
    return;
  }
  if (const auto harmed = std::ranges::find_if(parts, &Part::is_harmed); harmed != parts.end()) {
    go_back_to_image(cluster, job, harmed->node);
    return;
  }
  const bool is_under_way = desired.joint && !desired.joint->is_decided();
  if (desired.phase == DesiredPhase::kPrepare) {
    if (is_under_way && std::ranges::all_of(parts, [&](const Part& part) {
          return progress_of(part, *desired.joint) != nullptr;
        })) {
      desired.joint->stage = JointStage::kCommit;
      give_order(cluster, job);
    }
  } else if (is_under_way) {
    advance(cluster, job);
  } else if (auto wish = most_pressing_wish(*job)) {
    begin_joint_save(cluster, job, *std::move(wish), 0);
  }
}

}  // namespace bridle::controller
