#include "controller/schedule/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "controller/schedule/backfill.h"
#include "controller/schedule/balancer.h"
#include "controller/schedule/fit_cache.h"
#include "controller/schedule/gates.h"
#include "controller/schedule/limit_tracker.h"
#include "controller/schedule/ranking.h"
#include "controller/schedule/reserved_nodes.h"
#include "controller/schedule/victims.h"

namespace bridle {
namespace placing {
namespace {

// Of preemption and of moves, in one pass. Each looks at every running job.
constexpr int kMostTrials = 64;

// A long queue does not fit the CPU's cache, and is read in no order that the CPU could foresee.
constexpr size_t kLookAhead = 4;
// How far behind a job that must wait the shortest are looked for, and how many may fail to fit in a pass.
constexpr size_t kBackfillDepth = 1000;
constexpr int kMostBackfillMisses = 256;
// Among priorities this close, the shortest job goes first. A bank that is so far over its share falls
// behind.
constexpr double kLikePriorities = 0.02;

void prefetch(const JobRequest& request) {
  constexpr size_t kCacheLine = 64;
  for (size_t offset = 0; offset < sizeof(JobRequest); offset += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const char*>(&request) + offset);
  }
}

class Pass {
 public:
  explicit Pass(const Situation& situation)
      : board_(situation),
        shares_(situation),
        ranking_(situation, shares_),
        limits_(situation, shares_),
        backfill_(board_),
        fit_cache_(board_),
        placed_by_(situation.now - situation.settings.balancer.do_not_disturb) {}

  std::vector<Decision> run() && {
    decisions_.reserve(ranking_.places().size());
    adopt(clear_reserved_nodes(board_));
    for (size_t index = 0; index < board_.requests.size(); ++index) {
      is_placed_[index] = finish_move(index);
    }
    if (board_.situation.settings.balancer.on) {
      adopt(empty_draining_nodes(board_, placed_by_));
    }
    if (board_.situation.settings.fair_share.stakeholders) {
      count_who_waits();
    }
    const auto& places = ranking_.places();
    for (size_t at = 0; at < places.size(); ++at) {
      const Ranking::Place& place = places[at];
      prefetch(board_.requests[places[std::min(at + kLookAhead, places.size() - 1)].request]);
      const size_t lines = backfill_.line_count();
      if (!is_placed_[place.request] && (board_.situation.explains || !changes_nothing(place))) {
        consider(place);
      }
      if (backfill_.line_count() > lines && board_.situation.settings.priority.backfills_shortest_first) {
        backfill_shortest(
            std::span(places).subspan(at + 1, std::min(places.size() - at - 1, kBackfillDepth)));
      }
    }
    return std::move(decisions_);
  }

 private:
  // A job that is on its way between nodes takes the room that was kept for it, whoever is in the queue.
  bool finish_move(size_t index) {
    const JobRequest& request = board_.requests[index];
    if (request.standing != Standing::kQueued || !request.movable || !request.bound_for) {
      return false;
    }
    auto pools = pools_for(board_, request);
    return pools && leave_reserved_nodes(board_, request, pools->front().reach) &&
           start(index, pools->front());
  }

  // Those that might start now. None goes ahead of a higher class, or takes what an earlier one awaits of a
  // limit.
  std::vector<Ranking::Place> backfill_candidates(std::span<const Ranking::Place> behind) {
    std::vector<Ranking::Place> candidates;
    bool one_awaits_a_limit = false;
    for (const Ranking::Place& place : behind) {
      const JobRequest& request = board_.requests[place.request];
      if (place.tier != behind.front().tier || request.standing != Standing::kQueued) {
        break;
      }
      const bool has_rules = !is_placed_[place.request] && limits_.has_rules_for(place.request);
      one_awaits_a_limit = one_awaits_a_limit || (has_rules && !obstacles_to(place.request).empty());
      if (!is_placed_[place.request] && !(has_rules && one_awaits_a_limit) &&
          total_slots(request).milli <= board_.free_slots()) {
        candidates.push_back(place);
      }
    }
    return candidates;
  }

  void backfill_shortest(std::span<const Ranking::Place> behind) {
    std::vector<Ranking::Place> candidates = backfill_candidates(behind);
    const double highest = candidates.empty() ? 0 : candidates.front().total;
    std::ranges::stable_sort(candidates, {}, [&](const Ranking::Place& place) {
      return std::pair(std::floor((highest - place.total) / kLikePriorities),
                       board_.requests[place.request].duration);
    });
    for (const Ranking::Place& place : candidates) {
      const JobRequest& request = board_.requests[place.request];
      if (backfill_misses_ < kMostBackfillMisses && total_slots(request).milli <= board_.free_slots()) {
        is_placed_[place.request] = start_behind_lines(place.request);
        backfill_misses_ += is_placed_[place.request] ? 0 : 1;
      }
    }
  }

  // Where no job has been promised the nodes yet, it must wait for its turn.
  bool start_behind_lines(size_t index) {
    const JobRequest& request = board_.requests[index];
    const auto& pools = fit_cache_.pools_of(request);
    if (!pools || !obstacles_to(index).empty()) {
      return false;
    }
    Pool pool = pools->front();
    return leave_reserved_nodes(board_, request, pool.reach) && backfill_.has_lines_for(pool.reach) &&
           start(index, pool);
  }

  void count_who_waits() {
    for (const Ranking::Place& place : ranking_.places()) {
      const JobRequest& request = board_.requests[place.request];
      if (request.standing != Standing::kQueued || request.forced_priority == 0.0 ||
          !limits_.obstacles(place.request, false).empty()) {
        continue;
      }
      auto pools = pools_for(board_, request);
      if (pools && std::ranges::any_of(*pools, [&](Pool& pool) {
            return leave_reserved_nodes(board_, request, pool.reach).has_value();
          })) {
        limits_.count_as_waiting(place.request);
      }
    }
  }

  [[nodiscard]] bool changes_nothing(const Ranking::Place& place) {
    const JobRequest& request = board_.requests[place.request];
    return request.standing == Standing::kQueued && !request.gang &&
           total_slots(request).milli > board_.free_slots() && !outranks_any(request) &&
           !board_.situation.settings.balancer.on && backfill_.has_line_everywhere() &&
           !limits_.has_rules_for(place.request) && (!place.ages || request.aging_since);
  }

  [[nodiscard]] bool outranks_any(const JobRequest& request) const {
    return (!board_.settled.empty() && board_.requests[board_.settled.back()].rank < request.rank) ||
           (!board_.local_jobs.empty() && board_.local_jobs.back().first.rank < request.rank);
  }

  void consider(const Ranking::Place& place) {
    const size_t index = place.request;
    const JobRequest& request = board_.requests[index];
    const bool is_queued = request.standing == Standing::kQueued;
    std::vector<std::string> reasons = is_queued ? obstacles_to(index) : std::vector<std::string>();
    const auto resuming = is_queued ? Result<std::vector<Pool>>() : own_nodes(board_, index);
    const auto& pools = is_queued ? fit_cache_.pools_of(request) : resuming;
    const bool is_over_a_limit = !reasons.empty();
    std::optional<Time> estimate;
    if (!pools) {
      reasons.push_back(pools.error().message);
    } else if (!reasons.empty()) {
      // More room would not help it, so it keeps no one from any node.
      if (reasons.size() == 1) {
        limits_.await(index);
      }
      if (std::string lack =
              fit_cache_.shortage_of(request, pools->front(), fit_cache_.about(request, pools->front()));
          !lack.empty()) {
        reasons.push_back(std::move(lack));
      }
    } else if (place_or_explain(index, *pools, reasons, estimate)) {
      return;
    }
    Decision& decision = decisions_.emplace_back(Decision{.request = index,
                                                          .reason = std::move(reasons.front()),
                                                          .time = estimate,
                                                          .priority = ranking_.priority_of(place),
                                                          .ages = place.ages,
                                                          .is_over_a_limit = is_over_a_limit});
    std::move(reasons.begin() + 1, reasons.end(), std::back_inserter(decision.further_reasons));
  }

  std::vector<std::string> obstacles_to(size_t index) {
    const JobRequest& request = board_.requests[index];
    const bool outlasts = board_.outlasts_promises(request);
    std::vector<std::string> reasons = limits_.obstacles(index, outlasts);
    if (auto stake = limits_.stake_obstacle(index, outlasts); stake && !has_nodes_set_aside(request)) {
      reasons.push_back(*std::move(stake));
    }
    if (request.forced_priority == 0.0) {
      reasons.emplace_back("its priority has been forced to 0");
    }
    return reasons;
  }

  [[nodiscard]] bool has_nodes_set_aside(const JobRequest& request) const {
    for (GroupIndex group = 0; group < board_.map.groups().size(); ++group) {
      const Reservation* open = board_.open_reservation(group);
      const Host& like = *board_.map.groups()[group].like;
      if ((open != nullptr && board_.admits(*open, request)) ||
          (like.draining && serves(board_, like, request))) {
        return true;
      }
    }
    return false;
  }

  bool place_or_explain(size_t index, const std::vector<Pool>& pools, std::vector<std::string>& reasons,
                        std::optional<Time>& estimate) {
    const JobRequest& request = board_.requests[index];
    std::vector<std::pair<Pool, FitCache::Entry*>> worth_trying;
    for (const Pool& whole : pools) {
      Pool pool = whole;
      const Status open = leave_reserved_nodes(board_, request, pool.reach);
      FitCache::Entry* cached = open ? fit_cache_.about(request, pool) : nullptr;
      if (open && fit_cache_.is_worth_trying(request, cached)) {
        if (start(index, pool)) {
          return true;
        }

        worth_trying.emplace_back(pool, cached);
      }
      if (reasons.empty()) {
        reasons.push_back(open ? fit_cache_.shortage_of(request, pool, cached) : open.error().message);
      }
    }
    for (const auto& [pool, cached] : worth_trying) {
      const bool will_have_room = await_room(index, pool);
      const bool has_made_room = !will_have_room && make_room(request, pool);
      if (has_made_room && start(index, pool)) {
        return true;
      }
      if (will_have_room || (has_made_room && await_room(index, pool))) {
        reasons = {"jobs that are ending or making way have not yet left its nodes"};
        estimate = board_.situation.now;
        return false;
      }
      fit_cache_.learn_of_failure(request, cached);
    }
    estimate = join_line(index, pools, reasons);
    return false;
  }

  std::optional<Time> join_line(size_t index, const std::vector<Pool>& pools,
                                std::vector<std::string>& reasons) {
    const JobRequest& request = board_.requests[index];
    const Backfill::Line* ahead = backfill_.line_for(pools.front().reach);
    if (reasons.front().empty()) {
      reasons.front() = ahead == nullptr ? "the room that it needs is kept for a job ahead of it"
                        : !ahead->promised
                            ? fmt::format("job {} is ahead of it", ahead->first->id.text)
                            : fmt::format("job {} is ahead of it, and {}", ahead->first->id.text,
                                          request.duration == Duration::max()
                                              ? "it has no --wall-time by which to fit in before"
                                              : "it does not fit in before");
    }
    for (const Pool& pool : pools) {
      if (const Backfill::Line* own = backfill_.promise(request, pool)) {
        if (request.standing == Standing::kQueued) {
          limits_.keep_for(index);
        }
        return own->promised;
      }
    }
    return backfill_.estimate(request, pools.front().reach);
  }

  const HostList* take(size_t index, const std::vector<Load>& loads, const Pool& pool) {
    const JobRequest& request = board_.requests[index];
    HostList chosen = pack(board_, loads, request, pool);
    if (chosen.empty()) {
      return nullptr;
    }
    board_.occupy(request, chosen);
    backfill_.make_allowance_for(request, pool.reach);
    if (request.standing == Standing::kQueued) {
      limits_.take(index);
    }
    return &board_.arrivals.emplace_back(&request, std::move(chosen)).second;
  }

  bool start(size_t index, const Pool& pool) {
    const HostList* chosen = take(index, board_.now, pool);
    if (chosen != nullptr && board_.requests[index].standing == Standing::kQueued) {
      decisions_.push_back(
          {.kind = Decision::Kind::kStart, .request = index, .nodes = board_.names_of(*chosen)});
    } else if (chosen != nullptr) {
      decisions_.push_back({.kind = Decision::Kind::kResume, .request = index});
    }
    return chosen != nullptr;
  }

  bool await_room(size_t index, const Pool& pool) { return take(index, board_.later(), pool) != nullptr; }

  bool make_room(const JobRequest& request, const Pool& pool) {
    if (auto preemptions = outranks_any(request) && ++trials_ <= kMostTrials
                               ? preempt_for(board_, request, pool)
                               : std::nullopt) {
      adopt(*std::move(preemptions));
      return true;
    }
    return board_.situation.settings.balancer.on && ++trials_ <= kMostTrials &&
           adopt(clear_room_for(board_, request, pool, placed_by_));
  }

  bool adopt(std::vector<Decision> decisions) {
    std::ranges::move(decisions, std::back_inserter(decisions_));
    return !decisions.empty();
  }

  Board board_;
  ShareTree shares_;
  Ranking ranking_;
  LimitTracker limits_;
  Backfill backfill_;
  FitCache fit_cache_;
  Time placed_by_;
  std::vector<bool> is_placed_ = std::vector<bool>(board_.requests.size());  // out of its turn
  int trials_ = 0;
  int backfill_misses_ = 0;
  std::vector<Decision> decisions_;
};

}  // namespace
}  // namespace placing

std::vector<Decision> schedule(const Situation& situation) {
  const auto needs_decision = [](const JobRequest& request) {
    return request.standing == Standing::kQueued || request.standing == Standing::kPreempted ||
           request.preempt_at;
  };
  if (!situation.settings.balancer.on && situation.accounts.reservations.empty() &&
      std::ranges::none_of(situation.requests, needs_decision)) {
    return {};
  }
  return placing::Pass(situation).run();
}

}  // namespace bridle
