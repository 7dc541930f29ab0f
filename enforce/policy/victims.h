// Chooses whom to preempt, on one node and in a cluster alike.
#pragma once

#include <concepts>
#include <vector>

namespace bridle {

// A copy of the resources, on which preemptions are tried out.
template <typename T, typename Job>
concept PreemptionTrial = requires(T trial, const Job& job) {
  trial.evict(job);
  trial.spare(job);  // undoes that
  { trial.is_enough() } -> std::same_as<bool>;
};

// `candidates` come with the dearest first: the highest class, and then the earliest to arrive. From all of
// them gone, each is put back if it can be. So none is preempted in vain, and there are none if all would not
// be enough.
template <typename Job, PreemptionTrial<Job> Trial>
std::vector<Job> choose_victims(const std::vector<Job>& candidates, Trial trial) {
  for (const Job& candidate : candidates) {
    trial.evict(candidate);
  }
  if (!trial.is_enough()) {
    return {};
  }
  std::vector<Job> victims;
  for (const Job& candidate : candidates) {
    trial.spare(candidate);
    if (!trial.is_enough()) {
      trial.evict(candidate);
      victims.push_back(candidate);
    }
  }
  return victims;
}

}  // namespace bridle
