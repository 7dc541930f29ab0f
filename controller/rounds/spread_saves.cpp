#include "controller/rounds/spread_saves.h"

#include <algorithm>

#include "controller/rounds/attempts.h"
#include "enforce/policy/verdict.h"

namespace bridle::controller {

Uncharged time_used(const ClusterJob& job) {
  const Usage& used = job.record.usage;
  const Uncharged& before = job.record.started_over;
  return {std::max(used.cpu.value_or(Duration(0)) / job.runtime.nodes - before.cpu, Duration(0)),
          std::max(used.wall.value_or(Duration(0)) - before.wall, Duration(0))};
}

bool begins_vacate(const Event& event) {
  return event.action == EventKind::kSignal && std::ranges::any_of(event.evidence, [](const Fact& fact) {
           return fact.name == "signal" && fact.text == "SIGTSTP";
         });
}

bool follow_saving(Cluster& cluster, const ClusterJobPtr& job, const Part& part, Event& event) {
  if (event.action == EventKind::kCheckpoint) {
    job->saved_parts.insert(part.node);
    if (std::ssize(job->saved_parts) < (job->runtime.each_node ? job->runtime.nodes : 1)) {
      return false;
    }
    count_generation(*job);
    event.evidence = {fact("generation", job->record.image->generation)};
  }
  if (!begins_vacate(event)) {
    return true;
  }
  const DesiredPhase phase = job->runtime.desired.phase;
  if (phase == DesiredPhase::kRun || phase == DesiredPhase::kSuspend) {
    job->runtime.desired.is_vacated_by_request = event.rule == Rule::kRequest;
    set_desired_phase(cluster, job, DesiredPhase::kVacate,
                      fmt::format("it was told to save itself on {}", part.node));
  }
  return phase != DesiredPhase::kVacate;
}

bool runs_command(const ClusterJob& job, const Part& part) {
  return job.runtime.each_node || part.node == job.record.nodes.front();
}

bool has_saved_itself(const ClusterJob& job, const Part& part) {
  return is_spread(job) && job.record.sharing.saving.by == SavedBy::kSignal && part.is_over() &&
         part.record->reason == EndReason::kExited && part.record->exit_code == kExitVacated;
}

bool have_saved_themselves(const ClusterJob& job, const std::vector<Part>& parts) {
  const auto is_saved = [&](const Part& part) { return has_saved_itself(job, part); };
  return std::ranges::any_of(parts, is_saved) && std::ranges::all_of(parts, [&](const Part& part) {
           return !runs_command(job, part) || is_saved(part) || part.record->has_succeeded();
         });
}

void count_generation(ClusterJob& job) {
  job.record.image = Image{job.record.image.value_or(Image()).generation + 1, time_now()};
  job.saved_parts.clear();
}

}  // namespace bridle::controller
