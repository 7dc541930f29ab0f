#pragma once

#include "controller/schedule/fair_share.h"
#include "controller/schedule/queue_tally.h"

namespace bridle::placing {

// A longer one counts against the limits on time.
constexpr Duration kFreeGrace = std::chrono::minutes(1);

// Whether the job by itself passes that limit.
bool is_too_big_for(const CapRule& rule, const JobRequest& request);

// What banks and users hold, against their limits and the stakeholders' shares.
class LimitTracker {
 public:
  LimitTracker(const Situation& situation, const ShareTree& shares);

  void take(size_t request);
  // For a job that has been promised a start, so that those behind it leave it its share.
  void keep_for(size_t request);
  // For a job that only one limit holds back, so that smaller ones do not go on taking what it waits for.
  void await(size_t request);
  // For a job that only room, or its stakeholder's share, holds back.
  void count_as_waiting(size_t request);
  [[nodiscard]] bool has_rules_for(size_t request);
  // Each limit that the queued job would pass. With `outlasts_promises`, it must leave what is kept.
  [[nodiscard]] std::vector<std::string> obstacles(size_t request, bool outlasts_promises);
  [[nodiscard]] std::optional<std::string> stake_obstacle(size_t request, bool outlasts_promises);

 private:
  struct Counter {
    double held = 0;
    double kept = 0;
    double awaited = 0;
  };
  struct Bound {
    const CapRule* rule = nullptr;
    Counter* counter = nullptr;
    std::string text;
  };
  struct Stakeholder {
    const Bank* bank = nullptr;
    double share = 0;  // in slots
    Counter slots;
    int64_t waiting = 0;  // jobs that only room holds back, and that fit its share
  };
  struct Allowance {
    bool is_known = false;
    std::vector<Bound> bounds;
    Stakeholder* stakeholder = nullptr;
  };

  void find_stakeholders();
  Allowance& allowance_of(size_t request);
  void count(size_t request, double Counter::*column);

  const Situation& situation_;
  const ShareTree& shares_;
  std::vector<Allowance> allowances_;  // by account
  std::map<std::pair<const CapRule*, std::string_view>, Counter> counters_;
  std::map<const Bank*, Status> gpu_allocations_;
  std::vector<Stakeholder> stakeholders_;
  std::vector<bool> counts_as_waiting_;
  QueueTally queues_;
};

}  // namespace bridle::placing
