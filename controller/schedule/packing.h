#pragma once

#include "controller/schedule/board.h"

// Picks a job's nodes from those that it may use.
namespace bridle::placing {

// The nodes of one domain among which a job may choose.
struct Pool {
  Reach reach;
  std::vector<int64_t> allowance;  // for each zone, how many of its nodes the job may take; empty if all
  std::string limit;               // the limit of a region that narrows the choice, if one does
};

// Counts nodes, but no more of a region than the job may take.
class Headcount {
 public:
  Headcount(const Board& board, const Pool& pool) : map_(board.map), left_(pool.allowance) {}

  [[nodiscard]] bool would_count(HostIndex host) const {
    return left_.empty() || left_[map_.address(host).region] > 0;
  }
  void add(HostIndex host) { total_ += left_.empty() || left_[map_.address(host).region]-- > 0 ? 1 : 0; }
  void remove(HostIndex host) { total_ -= left_.empty() || ++left_[map_.address(host).region] > 0 ? 1 : 0; }
  [[nodiscard]] int64_t total() const { return total_; }

 private:
  const SiteMap& map_;
  std::vector<int64_t> left_;
  int64_t total_ = 0;
};

// Whether the node is up, and no drain of it concerns the job.
bool serves(const Board& board, const Host& host, const JobRequest& request);
// Leaves out nodes that are down or draining. The error says which, if too few are left.
Result<Reach> in_service(const Board& board, const JobRequest& request, Reach reach);
// The error names the cumulative limit that leaves the job too few nodes.
Result<Pool> within_limits(const Board& board, const JobRequest& request, Reach reach);

// Both, for each domain that suits a queued job. The error has the reason for each, if none is left.
Result<std::vector<Pool>> pools_for(const Board& board, const JobRequest& request,
                                    bool in_service_only = true);
// A preempted job has passed the gates and still counts against the limits. A drain lets it finish.
Result<std::vector<Pool>> own_nodes(const Board& board, size_t index);

// The reservation that keeps the job from starting on the group's nodes at `start`, and its window.
std::optional<std::pair<const Reservation*, Time>> reservation_in_the_way(const Board& board,
                                                                          GroupIndex group,
                                                                          const JobRequest& request,
                                                                          Time start);
// Leaves out the nodes on which the job would run into a reservation. It names that, if too few are left.
Status leave_reserved_nodes(const Board& board, const JobRequest& request, Reach& reach);

// The best nodes that have room in `loads`, and are not needed for a promise. Empty if there are too few.
HostList pack(const Board& board, const std::vector<Load>& loads, const JobRequest& request, const Pool& pool,
              const std::vector<bool>& barred = {});
// "it needs 4 nodes with 2 free slots, and finds 3". Empty if it finds enough.
std::string shortage(const Board& board, const std::vector<Load>& loads, const JobRequest& request,
                     const Pool& pool);

}  // namespace bridle::placing
