#include "controller/schedule/schedule.h"

#include <fmt/format.h>

#include <algorithm>

#include "controller/schedule/backfill.h"
#include "controller/schedule/balancer.h"
#include "controller/schedule/gates.h"
#include "controller/schedule/lessons.h"
#include "controller/schedule/ranking.h"
#include "controller/schedule/rations.h"
#include "controller/schedule/reserved_nodes.h"
#include "controller/schedule/victims.h"

namespace bridle {
namespace placing {
namespace {

// Of preemption and of moves, in one pass. Each looks at every running job.
constexpr int kMostTrials = 64;

// A long queue does not fit the CPU's cache, and is read in no order that the CPU could foresee.
constexpr size_t kLookAhead = 4;
void prefetch(const Claim& claim) {
  constexpr size_t kCacheLine = 64;
  for (size_t offset = 0; offset < sizeof(Claim); offset += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const char*>(&claim) + offset);
  }
}

class Pass {
 public:
  explicit Pass(const Situation& situation)
      : board_(situation),
        shares_(situation),
        ranking_(situation, shares_),
        rations_(situation, shares_),
        backfill_(board_),
        lessons_(board_),
        placed_by_(situation.now - situation.settings.balancer.do_not_disturb) {}

  std::vector<Decision> run() && {
    decisions_.reserve(ranking_.places().size());
    adopt(clear_reserved_nodes(board_));
    std::vector<bool> has_moved(board_.claims.size());
    for (size_t index = 0; index < board_.claims.size(); ++index) {
      has_moved[index] = finish_move(index);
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
      prefetch(board_.claims[places[std::min(at + kLookAhead, places.size() - 1)].claim]);
      if (!has_moved[place.claim] && (board_.situation.explains || !changes_nothing(place))) {
        consider(place);
      }
    }
    return std::move(decisions_);
  }

 private:
  // A job that is on its way between nodes takes the room that was kept for it, whoever is in the queue.
  bool finish_move(size_t index) {
    const Claim& claim = board_.claims[index];
    if (claim.standing != Standing::kQueued || !claim.movable || !claim.bound_for) {
      return false;
    }
    auto pools = pools_for(board_, claim);
    return pools && leave_reserved_nodes(board_, claim, pools->front().reach) && start(index, pools->front());
  }

  void count_who_waits() {
    for (const Ranking::Place& place : ranking_.places()) {
      const Claim& claim = board_.claims[place.claim];
      if (claim.standing != Standing::kQueued || claim.forced_priority == 0.0 ||
          !rations_.obstacles(place.claim, false).empty()) {
        continue;
      }
      auto pools = pools_for(board_, claim);
      if (pools && std::ranges::any_of(*pools, [&](Pool& pool) {
            return leave_reserved_nodes(board_, claim, pool.reach).has_value();
          })) {
        rations_.count_as_waiting(place.claim);
      }
    }
  }

  [[nodiscard]] bool changes_nothing(const Ranking::Place& place) {
    const Claim& claim = board_.claims[place.claim];
    return claim.standing == Standing::kQueued && !claim.gang &&
           total_slots(claim).milli > board_.free_slots() && !outranks_any(claim) &&
           !board_.situation.settings.balancer.on && backfill_.has_line_everywhere() &&
           !rations_.has_rules_for(place.claim) && (!place.ages || claim.aging_since);
  }

  [[nodiscard]] bool outranks_any(const Claim& claim) const {
    return !board_.settled.empty() && board_.claims[board_.settled.back()].rank < claim.rank;
  }

  void consider(const Ranking::Place& place) {
    const size_t index = place.claim;
    const Claim& claim = board_.claims[index];
    const bool is_queued = claim.standing == Standing::kQueued;
    std::vector<std::string> reasons = is_queued ? obstacles_to(index) : std::vector<std::string>();
    const auto resuming = is_queued ? Result<std::vector<Pool>>() : own_nodes(board_, index);
    const auto& pools = is_queued ? lessons_.pools_of(claim) : resuming;
    std::optional<Time> estimate;
    if (!pools) {
      reasons.push_back(pools.error().message);
    } else if (!reasons.empty()) {
      // More room would not help it, so it keeps no one from any node.
      if (reasons.size() == 1) {
        rations_.await(index);
      }
      if (std::string lack =
              lessons_.shortage_of(claim, pools->front(), lessons_.about(claim, pools->front()));
          !lack.empty()) {
        reasons.push_back(std::move(lack));
      }
    } else if (place_or_explain(index, *pools, reasons, estimate)) {
      return;
    }
    Decision& decision = decisions_.emplace_back(Decision{.claim = index,
                                                          .reason = std::move(reasons.front()),
                                                          .time = estimate,
                                                          .priority = ranking_.priority_of(place),
                                                          .ages = place.ages});
    std::move(reasons.begin() + 1, reasons.end(), std::back_inserter(decision.further_reasons));
  }

  std::vector<std::string> obstacles_to(size_t index) {
    const Claim& claim = board_.claims[index];
    const bool outlasts = board_.outlasts_promises(claim);
    std::vector<std::string> reasons = rations_.obstacles(index, outlasts);
    if (auto stake = rations_.stake_obstacle(index, outlasts); stake && !has_nodes_set_aside(claim)) {
      reasons.push_back(*std::move(stake));
    }
    if (claim.forced_priority == 0.0) {
      reasons.emplace_back("its priority has been forced to 0");
    }
    return reasons;
  }

  [[nodiscard]] bool has_nodes_set_aside(const Claim& claim) const {
    for (GroupIndex group = 0; group < board_.map.groups().size(); ++group) {
      const Reservation* open = board_.open_reservation(group);
      const Host& like = *board_.map.groups()[group].like;
      if ((open != nullptr && board_.admits(*open, claim)) ||
          (like.draining && serves(board_, like, claim))) {
        return true;
      }
    }
    return false;
  }

  bool place_or_explain(size_t index, const std::vector<Pool>& pools, std::vector<std::string>& reasons,
                        std::optional<Time>& estimate) {
    const Claim& claim = board_.claims[index];
    std::vector<std::pair<Pool, Lessons::Lesson*>> worth_trying;
    for (const Pool& whole : pools) {
      Pool pool = whole;
      const Status open = leave_reserved_nodes(board_, claim, pool.reach);
      Lessons::Lesson* lesson = open ? lessons_.about(claim, pool) : nullptr;
      if (open && lessons_.is_worth_trying(claim, lesson)) {
        if (start(index, pool)) {
          return true;
        }

        worth_trying.emplace_back(pool, lesson);
      }
      if (reasons.empty()) {
        reasons.push_back(open ? lessons_.shortage_of(claim, pool, lesson) : open.error().message);
      }
    }
    for (const auto& [pool, lesson] : worth_trying) {
      if (await_room(index, pool) || (make_room(claim, pool) && await_room(index, pool))) {
        reasons = {"jobs that are ending or making way have not yet left its nodes"};
        estimate = board_.situation.now;
        return false;
      }
      lessons_.learn_of_failure(claim, lesson);
    }
    estimate = join_line(index, pools, reasons);
    return false;
  }

  std::optional<Time> join_line(size_t index, const std::vector<Pool>& pools,
                                std::vector<std::string>& reasons) {
    const Claim& claim = board_.claims[index];
    const Backfill::Line* ahead = backfill_.line_for(pools.front().reach);
    if (reasons.front().empty()) {
      reasons.front() = ahead == nullptr ? "the room that it needs is kept for a job ahead of it"
                        : !ahead->promised
                            ? fmt::format("job {} is ahead of it", ahead->first->id.text)
                            : fmt::format("job {} is ahead of it, and {}", ahead->first->id.text,
                                          claim.duration == Duration::max()
                                              ? "it has no --wall-time by which to fit in before"
                                              : "it does not fit in before");
    }
    for (const Pool& pool : pools) {
      if (const Backfill::Line* own = backfill_.promise(claim, pool)) {
        if (claim.standing == Standing::kQueued) {
          rations_.keep_for(index);
        }
        return own->promised;
      }
    }
    return backfill_.estimate(claim, pools.front().reach);
  }

  const HostList* take(size_t index, const std::vector<Load>& loads, const Pool& pool) {
    const Claim& claim = board_.claims[index];
    HostList chosen = pack(board_, loads, claim, pool);
    if (chosen.empty()) {
      return nullptr;
    }
    board_.occupy(claim, chosen);
    backfill_.make_allowance_for(claim, pool.reach);
    if (claim.standing == Standing::kQueued) {
      rations_.take(index);
    }
    return &board_.arrivals.emplace_back(&claim, std::move(chosen)).second;
  }

  bool start(size_t index, const Pool& pool) {
    const HostList* chosen = take(index, board_.now, pool);
    if (chosen != nullptr && board_.claims[index].standing == Standing::kQueued) {
      decisions_.push_back(
          {.kind = Decision::Kind::kStart, .claim = index, .nodes = board_.names_of(*chosen)});
    } else if (chosen != nullptr) {
      decisions_.push_back({.kind = Decision::Kind::kResume, .claim = index});
    }
    return chosen != nullptr;
  }

  bool await_room(size_t index, const Pool& pool) { return take(index, board_.later(), pool) != nullptr; }

  bool make_room(const Claim& claim, const Pool& pool) {
    return (outranks_any(claim) && ++trials_ <= kMostTrials && adopt(preempt_for(board_, claim, pool))) ||
           (board_.situation.settings.balancer.on && ++trials_ <= kMostTrials &&
            adopt(clear_room_for(board_, claim, pool, placed_by_)));
  }

  bool adopt(std::vector<Decision> decisions) {
    std::ranges::move(decisions, std::back_inserter(decisions_));
    return !decisions.empty();
  }

  Board board_;
  ShareTree shares_;
  Ranking ranking_;
  Rations rations_;
  Backfill backfill_;
  Lessons lessons_;
  Time placed_by_;
  int trials_ = 0;
  std::vector<Decision> decisions_;
};

}  // namespace
}  // namespace placing

std::vector<Decision> schedule(const Situation& situation) {
  const auto needs_decision = [](const Claim& claim) {
    return claim.standing == Standing::kQueued || claim.standing == Standing::kPreempted || claim.preempt_at;
  };
  if (!situation.settings.balancer.on && situation.books.reservations.empty() &&
      std::ranges::none_of(situation.claims, needs_decision)) {
    return {};
  }
  return placing::Pass(situation).run();
}

Status check_could_ever_run(const PlacementSettings& settings, std::span<const Host> hosts,
                            const Claim& claim) {
  const Books books;
  Claim alone = claim;
  alone.standing = Standing::kQueued;
  const Situation situation{settings, hosts, std::span(&alone, 1), books};
  TRY(placing::pools_for(placing::Board(situation), alone, false));
  return {};
}

}  // namespace bridle
