#pragma once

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

struct BalancerSettings {
  bool on = false;
  Duration do_not_disturb = std::chrono::minutes(10);  // after a job has started or moved
};

struct PlacementSettings {
  GangSettings gang;
  std::vector<Zone> domains;  // with none, all nodes are one
  std::vector<Zone> regions;
  BalancerSettings balancer;
};

}  // namespace bridle
