#pragma once

#include "controller/schedule/schedule.h"

// Who has had how much of what they are entitled to. docs/fair-share.md has the formulas.
namespace bridle {

// What a job is charged for using that much on each of `slots`.
double cost_of(const FairShareSettings& settings, const Usage& used, Cpus slots, JobClass rank,
               double choice);
// For work that was spread over the time `over`, and ended at `now`.
void charge(const FairShareSettings& settings, Account& account, double cost, Duration over, Time now);
double fair_share_priority(const FairShareSettings& settings, double shares, double usage);

class ShareTree {
 public:
  using Index = uint32_t;
  // A bank, or a user in one.
  struct Node {
    const Bank* bank = nullptr;
    std::string_view user;
    Index parent = 0;  // it comes earlier, and the root is its own
    int64_t shares = 1;
    bool is_member = true;  // otherwise the user has left the bank, or is in the root for want of another
    double usage = 0;
    int64_t running = 0;
    int64_t waiting = 0;
    Duration gpu_time{};
    double normalised_shares = 0;
    double normalised_usage = 0;
    double priority = 0;

    [[nodiscard]] bool is_active() const { return running + waiting > 0; }
  };

  explicit ShareTree(const Situation& situation);

  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] Index account_of(size_t request) const { return request_accounts_[request]; }

 private:
  void normalise(const FairShareSettings& settings);

  std::vector<Node> nodes_;
  std::vector<Index> request_accounts_;
};

}  // namespace bridle
