#pragma once

#include "controller/schedule/board.h"

// Picks a job's nodes from those that it may use.
namespace bridle::placing {

// The nodes of one domain among which a job may choose.
struct Pool {
  HostList hosts;
  std::vector<int64_t> allowance;  // for each zone, how many of its nodes the job may take
  std::string limit;               // the limit of a region that narrows the choice, if one does
};

// Counts nodes, but no more of a region than the job may take.
class Headcount {
 public:
  Headcount(const Board& board, const Pool& pool) : map_(board.map), left_(pool.allowance) {}

  [[nodiscard]] bool would_count(HostIndex host) const { return left_[map_.address(host).region] > 0; }
  void add(HostIndex host) { total_ += left_[map_.address(host).region]-- > 0 ? 1 : 0; }
  void remove(HostIndex host) { total_ -= ++left_[map_.address(host).region] > 0 ? 1 : 0; }
  [[nodiscard]] int64_t total() const { return total_; }

 private:
  const SiteMap& map_;
  std::vector<int64_t> left_;
  int64_t total_ = 0;
};

// Leaves out nodes that are down or draining. The error says which, if too few are left.
Result<Reach> in_service(const Board& board, const Claim& claim, Reach reach);
// The error names the cumulative limit that leaves the job too few nodes.
Result<Pool> within_limits(const Board& board, const Claim& claim, const Reach& reach);

// The best nodes that have room in `loads`. Empty if there are too few.
HostList pack(const Board& board, const std::vector<Load>& loads, const Claim& claim, const Pool& pool);
// "it needs 4 nodes with 2 free slots, and finds 3"
std::string shortage(const Board& board, const std::vector<Load>& loads, const Claim& claim,
                     const Pool& pool);

}  // namespace bridle::placing
