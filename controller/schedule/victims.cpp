#include "controller/schedule/victims.h"

#include <fmt/format.h>

#include <algorithm>

namespace bridle::placing {
namespace {

// Takes jobs off their nodes and puts them back, and knows all along whether the claim would fit.
class EvictionTrial {
 public:
  EvictionTrial(const Board& board, const Claim& claim, const Pool& pool)
      : board_(board),
        claim_(claim),
        loads_(board.later()),
        in_pool_(board.hosts.size()),
        fitting_(board, pool) {
    for (const HostIndex host : board.map.hosts_in(pool.reach)) {
      in_pool_[host] = board.keeps_promise(host, claim);
      if (counts(host)) {
        fitting_.add(host);
      }
    }
  }

  [[nodiscard]] bool is_in_the_way(size_t other) const {
    return std::ranges::any_of(board_.placed[other], [this](HostIndex host) { return in_pool_[host]; });
  }
  [[nodiscard]] bool is_enough() const { return fitting_.total() >= claim_.nodes; }
  void evict(size_t other) { shift(other, -1); }
  void spare(size_t other) { shift(other, 1); }

 private:
  [[nodiscard]] bool counts(HostIndex host) const { return in_pool_[host] && loads_[host].fits(claim_); }

  void shift(size_t other, int sign) {
    for (const HostIndex host : board_.placed[other]) {
      if (counts(host)) {
        fitting_.remove(host);
      }
      loads_[host].add(board_.claims[other], share_yielded(board_.claims[other]), sign);
      if (counts(host)) {
        fitting_.add(host);
      }
    }
  }

  const Board& board_;
  const Claim& claim_;
  std::vector<Load> loads_;
  std::vector<bool> in_pool_;
  Headcount fitting_;
};

std::vector<Fact> preemption_evidence(const Board& board, const Claim& claim, const std::string& need,
                                      const std::vector<size_t>& candidates) {
  constexpr size_t kMostListed = 32;
  std::vector<std::string> listed;
  for (auto other = candidates.rbegin(); other != candidates.rend() && listed.size() < kMostListed; ++other) {
    listed.push_back(
        fmt::format("{} ({})", board.claims[*other].id.text, word_for(board.claims[*other].rank)));
  }
  if (candidates.size() > listed.size()) {
    listed.push_back(fmt::format("and {} more", candidates.size() - listed.size()));
  }
  return {{.name = "for_job", .text = claim.id.text},
          {.name = "its_need", .text = need},
          {.name = "considered", .text = fmt::format("{}", fmt::join(listed, ", "))}};
}

}  // namespace

void unsettle(Board& board, size_t index) {
  std::erase(board.settled, index);
  for (const HostIndex host : board.placed[index]) {
    board.shift_later(host, board.claims[index], share_yielded(board.claims[index]), -1);
  }
}

std::vector<Decision> preempt_for(Board& board, const Claim& claim, const Pool& pool) {
  const std::string need = shortage(board, board.later(), claim, pool);
  EvictionTrial trial(board, claim, pool);
  std::vector<size_t> candidates;
  for (const size_t other : board.settled) {
    if (board.claims[other].rank < claim.rank && trial.is_in_the_way(other)) {
      candidates.push_back(other);
      trial.evict(other);
    }
  }
  // From all of them gone, each is put back if it can be, the dearest first.
  const bool possible = trial.is_enough();
  std::vector<Decision> decisions;
  for (const size_t other : candidates) {
    trial.spare(other);
    if (possible && !trial.is_enough()) {
      trial.evict(other);
      unsettle(board, other);
      decisions.push_back(
          {.kind = Decision::Kind::kPreempt,
           .claim = other,
           .reason = fmt::format("job {}, of class {}, needs its room", claim.id.text, word_for(claim.rank)),
           .evidence = preemption_evidence(board, claim, need, candidates)});
    }
  }
  return decisions;
}

}  // namespace bridle::placing
