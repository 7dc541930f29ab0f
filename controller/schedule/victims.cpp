#include "controller/schedule/victims.h"

#include <fmt/format.h>

#include <algorithm>

#include "enforce/policy/victims.h"

namespace bridle::placing {
namespace {

struct Occupant {
  const JobRequest* job = nullptr;
  const HostList* hosts = nullptr;
  std::optional<size_t> index;  // absent for a node's own jobs
};

// Takes jobs off their nodes and puts them back, and knows all along whether the request would fit.
class EvictionTrial {
 public:
  EvictionTrial(const Board& board, const JobRequest& request, const Pool& pool)
      : request_(request), loads_(board.later()), in_pool_(board.hosts.size()), fitting_(board, pool) {
    for (const HostIndex host : board.map.hosts_in(pool.reach)) {
      in_pool_[host] = board.keeps_promise(host, request);
      if (counts(host)) {
        fitting_.add(host);
      }
    }
  }

  [[nodiscard]] bool is_in_the_way(const Occupant& other) const {
    return std::ranges::any_of(*other.hosts, [this](HostIndex host) { return in_pool_[host]; });
  }
  [[nodiscard]] bool is_enough() const { return fitting_.total() >= request_.nodes; }
  void evict(const Occupant& other) { shift(other, -1); }
  void spare(const Occupant& other) { shift(other, 1); }

 private:
  [[nodiscard]] bool counts(HostIndex host) const { return in_pool_[host] && loads_[host].fits(request_); }

  void shift(const Occupant& other, int sign) {
    for (const HostIndex host : *other.hosts) {
      if (counts(host)) {
        fitting_.remove(host);
      }
      loads_[host].add(*other.job, share_yielded(*other.job), sign);
      if (counts(host)) {
        fitting_.add(host);
      }
    }
  }

  const JobRequest& request_;
  std::vector<Load> loads_;
  std::vector<bool> in_pool_;
  Headcount fitting_;
};

std::vector<Fact> preemption_evidence(const JobRequest& request, const std::string& need,
                                      const std::vector<Occupant>& candidates) {
  constexpr size_t kMostListed = 32;
  std::vector<std::string> listed;
  for (auto other = candidates.rbegin(); other != candidates.rend() && listed.size() < kMostListed; ++other) {
    listed.push_back(fmt::format("{} ({})", other->job->id.text, word_for(other->job->rank)));
  }
  if (candidates.size() > listed.size()) {
    listed.push_back(fmt::format("and {} more", candidates.size() - listed.size()));
  }
  return {{.name = "for_job", .text = request.id.text},
          {.name = "its_need", .text = need},
          {.name = "considered", .text = fmt::format("{}", fmt::join(listed, ", "))}};
}

// The dearest first.
std::vector<Occupant> lower_classes(const Board& board, const JobRequest& request,
                                    const EvictionTrial& trial) {
  std::vector<Occupant> found;
  for (const size_t index : board.settled) {
    found.push_back({&board.requests[index], &board.placed[index], index});
  }
  for (const auto& [jobs, hosts] : board.local_jobs) {
    found.push_back({&jobs, &hosts});
  }
  std::erase_if(found, [&](const Occupant& other) {
    return other.job->rank >= request.rank || !trial.is_in_the_way(other);
  });
  std::ranges::stable_sort(found, std::greater(), [](const Occupant& other) { return other.job->rank; });
  return found;
}

}  // namespace

void unsettle(Board& board, size_t index) {
  std::erase(board.settled, index);
  for (const HostIndex host : board.placed[index]) {
    board.shift_later(host, board.requests[index], share_yielded(board.requests[index]), -1);
  }
}

std::optional<std::vector<Decision>> preempt_for(Board& board, const JobRequest& request, const Pool& pool) {
  const std::string need = shortage(board, board.later(), request, pool);
  EvictionTrial trial(board, request, pool);
  const std::vector<Occupant> candidates = lower_classes(board, request, trial);
  const std::vector<Occupant> victims = choose_victims(candidates, std::move(trial));
  std::vector<Decision> decisions;
  for (const Occupant& victim : victims) {
    if (!victim.index) {
      continue;
    }
    unsettle(board, *victim.index);
    decisions.push_back({.kind = Decision::Kind::kPreempt,
                         .request = *victim.index,
                         .reason = fmt::format("job {}, of class {}, needs its room", request.id.text,
                                               word_for(request.rank)),
                         .evidence = preemption_evidence(request, need, candidates)});
  }
  for (auto local = board.local_jobs.rbegin(); local != board.local_jobs.rend(); ++local) {
    if (std::ranges::count(victims, &local->first, &Occupant::job) > 0) {
      board.evict_local_jobs(local->first, local->second.front(), request);
    }
  }
  return victims.empty() ? std::nullopt : std::optional(std::move(decisions));
}

}  // namespace bridle::placing
