#include "controller/schedule/backfill.h"

#include <algorithm>

namespace bridle::placing {
namespace {

// Each looks at every node of a pool.
constexpr int kMostPromises = 16;
// Reservations that recur never run out.
constexpr int kMostWindows = 64;

Resources plus(const Resources& sum, const Resources& each, int64_t times) {
  return {{sum.slots.milli + each.slots.milli * times},
          {sum.memory.count + each.memory.count * times},
          sum.gpus + each.gpus * times};
}

// The earliest time from `start` at which reservations leave the job enough of its nodes, if it can be told.
std::optional<Time> first_opening(const Board& board, const JobRequest& request, const Reach& reach,
                                  Time start) {
  for (int step = 0; step < kMostWindows; ++step) {
    int64_t closed = 0;
    Time next = Time::max();
    for (const GroupIndex group : reach.groups) {
      if (const auto obstacle = reservation_in_the_way(board, group, request, start)) {
        closed += std::ssize(board.map.groups()[group].hosts);
        next = std::min(next, obstacle->second + obstacle->first->length);
      }
    }
    if (closed == 0 || board.map.size_of(reach) - closed >= request.nodes) {
      return start;
    }
    start = next;
  }
  return std::nullopt;
}

// Lets time pass over a pool's nodes, as the jobs on them reach their limits.
class Foresight {
 public:
  Foresight(const Board& board, const JobRequest& request, const Pool& pool)
      : board_(board),
        request_(request),
        pool_(pool),
        loads_(board.later()),
        usable_(board.hosts.size()),
        fitting_(board.map.groups().size()) {
    for (const HostIndex host : board.map.hosts_in(pool.reach)) {
      usable_[host] = !board.promise_on(host) && !board.totals.obstacle(request, host);
      fitting_[board.map.group_of(host)] += fits(host);
      if (usable_[host]) {
        hosts_.push_back(host);
      }
    }
    for (const size_t index : board.settled) {
      add_stay(board.requests[index], board.placed[index], true);
    }
    for (const auto& [arrival, hosts] : board.arrivals) {
      add_stay(*arrival, hosts, false);
    }
    std::sort(stays_.begin(), stays_.end(),
              [](const Stay& left, const Stay& right) { return left.until > right.until; });
  }

  [[nodiscard]] const HostList& hosts() const { return hosts_; }
  [[nodiscard]] const Load& load(HostIndex host) const { return loads_[host]; }

  // When the job has room, and where.
  std::optional<std::pair<Time, HostList>> find_room() {
    int windows = 0;
    for (Time time = board_.situation.now; time != Time::max();) {
      for (; !stays_.empty() && stays_.back().until <= time; stays_.pop_back()) {
        release(stays_.back());
      }
      const Time next_release = stays_.empty() ? Time::max() : stays_.back().until;
      Time next = next_release;
      std::vector<bool> open(fitting_.size());
      int64_t found = 0;
      int64_t but_for_reservations = 0;
      for (const GroupIndex group : pool_.reach.groups) {
        const auto obstacle = reservation_in_the_way(board_, group, request_, time);
        open[group] = !obstacle;
        found += obstacle ? 0 : fitting_[group];
        but_for_reservations += fitting_[group];
        next = obstacle ? std::min(next, obstacle->second + obstacle->first->length) : next;
      }
      if (HostList chosen = found >= request_.nodes ? choose(open) : HostList(); !chosen.empty()) {
        return std::pair(time, std::move(chosen));
      }
      time = but_for_reservations >= request_.nodes && next < next_release && ++windows < kMostWindows
                 ? next
                 : next_release;
    }
    return std::nullopt;
  }

  void begin_line(Backfill::Line& line) const {
    for (const HostIndex host : hosts_) {
      line.spare = plus(line.spare, loads_[host].spare(), 1);
    }
    for (const Stay& stay : stays_) {
      const int64_t nodes =
          std::ranges::count_if(*stay.hosts, [this](HostIndex host) { return usable_[host]; });
      if (stay.until != Time::max() && stay.share == Share::kAll) {
        line.releases.push({stay.until, plus({}, stay.request->demand, nodes)});
      }
    }
  }

 private:
  struct Stay {
    Time until;
    const JobRequest* request = nullptr;
    const HostList* hosts = nullptr;
    Share share = Share::kAll;
  };

  [[nodiscard]] int fits(HostIndex host) const {
    return usable_[host] && loads_[host].fits(request_) ? 1 : 0;
  }

  // A job of a lower class yields whenever that is enough.
  void add_stay(const JobRequest& other, const HostList& hosts, bool can_yield) {
    const Time now = board_.situation.now;
    stays_.push_back(can_yield && other.rank < request_.rank ? Stay{now, &other, &hosts, share_yielded(other)}
                                                             : Stay{gone_by(other, now), &other, &hosts});
  }

  void release(const Stay& stay) {
    for (const HostIndex host : *stay.hosts) {
      int64_t& fitting = fitting_[board_.map.group_of(host)];
      fitting -= fits(host);
      loads_[host].add(*stay.request, stay.share, -1);
      fitting += fits(host);
    }
  }

  // The busiest nodes, so that those which are free now stay open to long jobs.
  [[nodiscard]] HostList choose(const std::vector<bool>& open) const {
    HostList chosen = hosts_;
    std::erase_if(chosen,
                  [&](HostIndex host) { return !open[board_.map.group_of(host)] || fits(host) == 0; });
    std::stable_sort(chosen.begin(), chosen.end(), [this](HostIndex left, HostIndex right) {
      return board_.later()[left].spare_slots() < board_.later()[right].spare_slots();
    });
    Headcount count(board_, pool_);
    std::erase_if(chosen, [&](HostIndex host) {
      const bool is_wanted = count.total() < request_.nodes && count.would_count(host);
      if (is_wanted) {
        count.add(host);
      }
      return !is_wanted;
    });
    return count.total() == request_.nodes ? chosen : HostList();
  }

  const Board& board_;
  const JobRequest& request_;
  const Pool& pool_;
  std::vector<Load> loads_;
  std::vector<bool> usable_;
  HostList hosts_;
  std::vector<int64_t> fitting_;  // in each group
  std::vector<Stay> stays_;       // the last to end first
};

}  // namespace

Backfill::Line* Backfill::line_for(const Reach& reach) const {
  const auto group = std::ranges::find_if(
      reach.groups, [this](GroupIndex each) { return lines_by_group_[each] != nullptr; });
  return group == reach.groups.end() ? nullptr : lines_by_group_[*group];
}

const Backfill::Line* Backfill::promise(const JobRequest& request, const Pool& pool) {
  const Time now = board_.situation.now;
  const Reach& reach = pool.reach;
  const auto has_line = [this](GroupIndex group) { return lines_by_group_[group] != nullptr; };
  if (attempts_ == kMostPromises || has_lines_for(reach) || !first_opening(board_, request, reach, now)) {
    return nullptr;
  }
  ++attempts_;
  Foresight foresight(board_, request, pool);
  const auto room = foresight.find_room();
  Line& line = lines_.emplace_back(Line{.first = &request});
  for (const HostIndex host : room ? room->second : foresight.hosts()) {
    Promise made{&request, room ? std::optional(room->first) : std::nullopt, foresight.load(host)};
    made.load.add(request, share_wanted(request), 1);
    if (room || !reservation_in_the_way(board_, board_.map.group_of(host), request, now)) {
      board_.promise(host, std::move(made));
    }
  }
  if (room) {
    line.promised = line.cursor = room->first;
    foresight.begin_line(line);
    line.spare = plus(line.spare, request.demand, -request.nodes);
    line.releases.push({gone_by(request, line.cursor), plus({}, request.demand, request.nodes)});
  }
  if (room && request.standing == Standing::kQueued) {
    board_.tally.keep_for(request, room->second);
  }
  for (const GroupIndex group : reach.groups) {
    lines_by_group_[group] = has_line(group) || !reach.only.empty() ? lines_by_group_[group] : &line;
  }
  return &line;
}

void Backfill::make_allowance_for(const JobRequest& request, const Reach& reach) {
  const Time end = gone_by(request, board_.situation.now);
  if (Line* line = line_for(reach); line != nullptr && end > line->cursor) {
    line->spare = plus(line->spare, request.demand, -request.nodes);
    line->releases.push({end, plus({}, request.demand, request.nodes)});
  }
}

std::optional<Time> Backfill::estimate(const JobRequest& request, const Reach& reach) {
  Line* line = line_for(reach);
  if (line == nullptr || !line->promised) {
    return std::nullopt;
  }
  const Resources need = plus({}, request.demand, request.nodes);
  for (Resources& spare = line->spare;
       need.slots > spare.slots || (need.memory.count > 0 && need.memory > spare.memory) ||
       (need.gpus > 0 && need.gpus > spare.gpus);
       line->releases.pop()) {
    if (line->releases.empty() || line->releases.top().time == Time::max()) {
      return std::nullopt;
    }
    line->cursor = std::max(line->cursor, line->releases.top().time);
    spare = plus(spare, line->releases.top().amount, 1);
  }
  const auto start = first_opening(board_, request, reach, line->cursor);
  if (start) {
    line->spare = plus(line->spare, need, -1);
    line->releases.push({gone_by(request, *start), need});
  }
  return start;
}

}  // namespace bridle::placing
