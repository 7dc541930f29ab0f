#pragma once

#include <algorithm>

#include "common/model/event.h"
#include "enforce/policy/settings.h"

namespace bridle {

enum class JobManner { kBatch, kInteractive };

// Which jobs may enter. Every condition must hold. Slots are counted over all of a job's nodes.
struct Gate {
  // With neither, anyone. With both, those in either.
  std::vector<std::string> users;
  std::vector<std::string> groups;
  int64_t min_nodes = 1;
  int64_t max_nodes = kUnlimitedCount;
  Cpus min_slots;
  Cpus max_slots = Cpus::max();
  std::vector<std::string> features;  // that the job must ask for
  std::optional<bool> gpus;           // whether it must ask for GPUs, or must not
  std::optional<JobManner> manner;
};

// What jobs may hold together. A node counts once for each job on it.
struct CumulativeLimits {
  int64_t jobs = kUnlimitedCount;
  int64_t nodes = kUnlimitedCount;
  Cpus slots = Cpus::max();

  bool operator==(const CumulativeLimits&) const = default;
};

// A domain or a region. A job runs within one domain, on the nodes of any of its regions that let it in.
struct Zone {
  std::string name;
  std::string domain;                 // of a region; may be empty unless there are several domains
  std::vector<std::string> nodes;     // in order; a domain also has those of its regions
  std::vector<std::string> overflow;  // of a domain, for jobs that are wider than the rest of it
  Gate gate;
  CumulativeLimits in_all;
  CumulativeLimits each_user;
};

// Its `domain` is the one that its jobs run in, or empty for any.
struct Queue : Zone {
  Limits ceilings;  // on each job
  Limits defaults;
  double priority = 0;
  bool is_default = false;
  std::vector<std::string> route;  // if any, it passes each job on to the first of these that admits it
  std::vector<Fact> keys;          // its gate, limits and defaults as they were written, for `bridle queues`
};

struct BalancerSettings {
  bool on = false;
  Duration do_not_disturb = std::chrono::minutes(10);  // after a job has started or moved
};

struct FairShareSettings {
  Duration half_life = std::chrono::days(7);
  // The cost of a second of CPU time, of a gibibyte for a second, and of a slot for a second.
  std::optional<double> cpu_weight;
  std::optional<double> memory_weight;
  std::optional<double> connect_weight;
  double standby_rate = 0;
  double normal_rate = 1;
  double expedite_rate = 2;
  double anticipated_cost = 0.5;  // the part of what a running job has yet to use that counts already
  double usage_weight = 1;
  double share_weight = 0;
  double exponential_weight = 0;
  bool stakeholders = false;  // the banks beneath the root are held to their shares of the slots
  bool require_bank = false;

  [[nodiscard]] bool charges_for_holding() const { return !cpu_weight && !memory_weight && !connect_weight; }
};

struct PrioritySettings {
  double fair_share = 1;
  double aging = 0.1;
  double size = 0;  // any other weight would decide every tie, ahead of arrival
  double choice = 0.01;
  Duration aging_time = std::chrono::days(14);  // the wait that is worth the whole weight
  int64_t aging_jobs = 2;  // of each user in each bank, so that a long queue gains nothing
  bool backfills_shortest_first = true;
};

struct ReservationSettings {
  Duration lead = std::chrono::seconds(2);  // by which the nodes are meant to be free ahead of the start
  Bytes checkpoint_rate = mebibytes(50);    // a second
};

struct PlacementSettings {
  GangSettings gang;
  std::vector<Zone> domains;  // with none, all nodes are one
  std::vector<Zone> regions;
  BalancerSettings balancer;
  FairShareSettings fair_share;
  PrioritySettings priority;
  ReservationSettings reservations;
  std::vector<Queue> queues;

  [[nodiscard]] const Queue* find_queue(std::string_view name) const {
    const auto found = std::ranges::find(queues, name, &Queue::name);
    return found == queues.end() ? nullptr : &*found;
  }
};

}  // namespace bridle
