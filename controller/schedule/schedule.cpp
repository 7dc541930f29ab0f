#include "controller/schedule/schedule.h"

#include <fmt/format.h>

#include <algorithm>

#include "controller/schedule/balancer.h"
#include "controller/schedule/gates.h"
#include "controller/schedule/victims.h"

namespace bridle {
namespace placing {
namespace {

// Whether the same nodes suit both.
bool are_alike(const Claim& left, const Claim& right) {
  const auto shape = [](const Claim& claim) {
    return std::tie(claim.owner.uid, claim.nodes, claim.demand.slots, claim.demand.memory, claim.demand.gpus,
                    claim.interactive, claim.owner.user, claim.owner.groups, claim.features, claim.bound_for,
                    claim.cpu_features);
  };
  return shape(left) == shape(right);
}

// Applies `narrow` to each domain's nodes. The error has the reason for each, if none is left.
template <typename Narrowed>
Result<std::vector<Narrowed>> narrow_each(const std::vector<Reach>& reaches, auto narrow) {
  std::vector<Narrowed> left;
  std::vector<std::string> reasons;
  for (const Reach& reach : reaches) {
    if (Result<Narrowed> narrowed = narrow(reach)) {
      left.push_back(*std::move(narrowed));
    } else {
      reasons.push_back(std::move(narrowed.error().message));
    }
  }
  if (left.empty()) {
    return fail("{}", fmt::join(reasons, "; "));
  }
  return left;
}

Result<std::vector<Pool>> pools_among(const Board& board, const Claim& claim,
                                      const std::vector<Reach>& reaches) {
  return narrow_each<Pool>(reaches, [&](const Reach& reach) { return within_limits(board, claim, reach); });
}

class Pass {
 public:
  Pass(const PlacementSettings& settings, std::span<const Host> hosts, std::span<const Claim> claims,
       Time now)
      : board_(settings, hosts, claims),
        balancing_(settings.balancer.on),
        placed_by_(now - settings.balancer.do_not_disturb) {}

  std::vector<Decision> run() && {
    std::vector<size_t> waiting;
    for (size_t index = 0; index < board_.claims.size(); ++index) {
      const Standing standing = board_.claims[index].standing;
      if (standing == Standing::kPreempted || (standing == Standing::kQueued && !finish_move(index))) {
        waiting.push_back(index);
      }
    }
    if (balancing_) {
      adopt(empty_draining_nodes(board_, placed_by_));
    }
    std::stable_sort(waiting.begin(), waiting.end(), [this](size_t left, size_t right) {
      const auto urgency = [this](size_t index) {
        return std::pair(board_.claims[index].rank, board_.claims[index].standing == Standing::kPreempted);
      };
      return urgency(left) > urgency(right);
    });
    for (const size_t index : waiting) {
      const Claim& claim = board_.claims[index];
      // One that more room would not help keeps no one waiting.
      if (const auto pools = claim.standing == Standing::kQueued ? pools_for(claim) : own_nodes(index)) {
        place(index, *pools);
      } else {
        wait(index, pools.error().message);
      }
    }
    return std::move(decisions_);
  }

 private:
  // A job that is on its way between nodes takes the room that was kept for it, whoever is in the queue.
  bool finish_move(size_t index) {
    const Claim& claim = board_.claims[index];
    return claim.movable && claim.bound_for && start(index, pools_for(claim).value_or(std::vector<Pool>()));
  }

  Result<std::vector<Pool>> pools_for(const Claim& claim) {
    // Long queues are mostly runs of like jobs.
    if (surveyed_ == nullptr || !are_alike(*surveyed_, claim)) {
      surveyed_ = &claim;
      survey_ = board_.map.reach_of(claim).and_then([&](const std::vector<Reach>& reaches) {
        return narrow_each<Reach>(reaches,
                                  [&](const Reach& reach) { return in_service(board_, claim, reach); });
      });
    }
    return survey_.and_then(
        [&](const std::vector<Reach>& reaches) { return pools_among(board_, claim, reaches); });
  }

  // A preempted job has passed the gates and still counts against the limits. A drain lets it finish.
  [[nodiscard]] Result<std::vector<Pool>> own_nodes(size_t index) const {
    for (const std::string& name : board_.claims[index].placed) {
      if (const auto host = board_.map.names().find(name); !host || !board_.hosts[*host].up) {
        return fail("node {} is down", name);
      }
    }
    return std::vector<Pool>{{board_.placed[index], std::vector(board_.map.zone_count(), kUnlimitedCount)}};
  }

  void place(size_t index, const std::vector<Pool>& pools) {
    const Claim& claim = board_.claims[index];
    const std::vector<Pool> open = without_kept_nodes(claim, pools);
    if (start(index, open) || await_room(index, open) || make_room(index, open)) {
      return;
    }
    wait(index, why_blocked(claim, pools, open.empty()));
    for (const Pool& pool : pools) {
      for (size_t at = 0; at < pool.hosts.size() && kept_count_ < board_.hosts.size(); ++at) {
        if (const Claim*& keeper = board_.kept_for[pool.hosts[at]]; keeper == nullptr) {
          keeper = &claim;
          ++kept_count_;
        }
      }
    }
  }

  [[nodiscard]] std::vector<Pool> without_kept_nodes(const Claim& claim, std::vector<Pool> pools) const {
    // A preempted job is never held back for the queue, which may be waiting for its memory.
    if (claim.standing == Standing::kQueued && kept_count_ == board_.hosts.size()) {
      return {};
    }
    if (claim.standing == Standing::kQueued && kept_count_ > 0) {
      for (Pool& pool : pools) {
        std::erase_if(pool.hosts, [this](HostIndex host) { return board_.kept_for[host] != nullptr; });
      }
      std::erase_if(pools, [&](const Pool& pool) { return std::ssize(pool.hosts) < claim.nodes; });
    }
    return pools;
  }

  // Takes the best nodes of the first pool that has room in `loads`.
  HostList take(const Claim& claim, const std::vector<Load>& loads, std::span<const Pool> pools) {
    for (const Pool& pool : pools) {
      if (HostList chosen = pack(board_, loads, claim, pool); !chosen.empty()) {
        board_.occupy(claim, chosen);
        return chosen;
      }
    }
    return {};
  }

  bool start(size_t index, std::span<const Pool> pools) {
    const Claim& claim = board_.claims[index];
    const HostList chosen = take(claim, board_.now, pools);
    if (chosen.empty()) {
      return false;
    }
    if (claim.standing == Standing::kQueued) {
      decisions_.push_back({.kind = Decision::Kind::kStart,
                            .claim = index,
                            .nodes = board_.names_of(chosen),
                            .reason = "there is room for it"});
    } else {
      decisions_.push_back(
          {.kind = Decision::Kind::kResume, .claim = index, .reason = "its nodes have room for it again"});
    }
    return true;
  }

  bool await_room(size_t index, std::span<const Pool> pools) {
    if (take(board_.claims[index], board_.later, pools).empty()) {
      return false;
    }
    wait(index, "jobs that are ending or making way have not yet left its nodes");
    return true;
  }

  bool make_room(size_t index, std::span<const Pool> pools) {
    const Claim& claim = board_.claims[index];
    const auto by_preemption = [&](const Pool& pool) { return adopt(preempt_for(board_, claim, pool)); };
    const auto by_moves = [&](const Pool& pool) {
      return adopt(clear_room_for(board_, claim, pool, placed_by_));
    };
    return (std::ranges::any_of(pools, by_preemption) ||
            (balancing_ && std::ranges::any_of(pools, by_moves))) &&
           await_room(index, pools);
  }

  [[nodiscard]] std::string why_blocked(const Claim& claim, const std::vector<Pool>& pools,
                                        bool all_kept) const {
    for (const Pool& pool : pools) {
      const auto kept = std::ranges::find_if(
          pool.hosts, [this](HostIndex host) { return board_.kept_for[host] != nullptr; });
      if (kept != pool.hosts.end() && (all_kept || !pack(board_, board_.later, claim, pool).empty())) {
        return fmt::format("job {} is ahead of it", board_.kept_for[*kept]->id.text);
      }
    }
    const std::string lack = shortage(board_, board_.later, claim, pools.front());
    return claim.standing == Standing::kQueued ? lack : "to resume on its own nodes " + lack;
  }

  void wait(size_t index, std::string reason) {
    decisions_.push_back({.claim = index, .reason = std::move(reason)});
  }

  bool adopt(std::vector<Decision> decisions) {
    std::ranges::move(decisions, std::back_inserter(decisions_));
    return !decisions.empty();
  }

  Board board_;
  bool balancing_;
  Time placed_by_;
  size_t kept_count_ = 0;
  const Claim* surveyed_ = nullptr;
  Result<std::vector<Reach>> survey_;
  std::vector<Decision> decisions_;
};

}  // namespace
}  // namespace placing

std::vector<Decision> schedule(const PlacementSettings& settings, std::span<const Host> hosts,
                               std::span<const Claim> claims, Time now) {
  const auto waits = [](const Claim& claim) {
    return claim.standing == Standing::kQueued || claim.standing == Standing::kPreempted;
  };
  if (!settings.balancer.on && std::ranges::none_of(claims, waits)) {
    return {};
  }
  return placing::Pass(settings, hosts, claims, now).run();
}

Status check_could_ever_run(const PlacementSettings& settings, std::span<const Host> hosts,
                            const Claim& claim) {
  const placing::Board empty(settings, hosts, {});
  TRY(placing::pools_among(empty, claim, TRY(empty.map.reach_of(claim))));
  return {};
}

Result<std::string> choose_destination(const PlacementSettings& settings, std::span<const Host> hosts,
                                       std::span<const Claim> claims, size_t claim,
                                       const std::optional<std::string>& wanted) {
  const Claim& mover = claims[claim];
  if (mover.standing != Standing::kRunning) {
    return fail("it is not running");
  }
  if (!mover.movable || mover.placed.size() != 1) {
    return mover.placed.size() > 1 ? fail("it runs on several nodes, and only a job on one can move")
                                   : fail(
                                         "its images would stay on its node; submit it with --checkpoint-dir "
                                         "on a shared file system");
  }
  if (wanted == mover.placed.front()) {
    return fail("it is already on node {}", *wanted);
  }
  placing::Board board(settings, hosts, claims);
  if (board.placed[claim].empty() || !hosts[board.placed[claim].front()].up) {
    return fail("its node {} is down", mover.placed.front());
  }
  const std::vector<bool> none(hosts.size());
  const auto found = placing::find_destination(board, claim, wanted, none);
  // Its own node has the right CPU, so the error does not tell of those that have not.
  for (size_t other = 0; !found && !wanted && other < hosts.size(); ++other) {
    const auto& needed =
        mover.cpu_features.empty() ? hosts[board.placed[claim].front()].cpu_features : mover.cpu_features;
    if (!std::ranges::includes(hosts[other].cpu_features, needed)) {
      return fail("{}, and node {} lacks CPU features that its image needs: {}", found.error().message,
                  hosts[other].name,
                  fmt::join(placing::missing_from(hosts[other].cpu_features, needed), ", "));
    }
  }
  return found.map([&](placing::HostIndex host) { return hosts[host].name; });
}

}  // namespace bridle
