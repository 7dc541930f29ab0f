#include "controller/schedule/balancer.h"

#include <fmt/format.h>

#include "common/util/text.h"
#include "controller/schedule/gates.h"

namespace bridle {
namespace placing {
namespace {

struct Relocation {
  size_t request = 0;
  HostIndex to = 0;
};

bool may_be_moved(const Board& board, size_t index, Time placed_by) {
  const JobRequest& request = board.requests[index];
  return request.movable && request.placed_at <= placed_by && board.placed[index].size() == 1 &&
         board.hosts[board.placed[index].front()].up;
}

// A sign of -1 undoes it.
void relocate(Board& board, const Relocation& move, int sign) {
  const JobRequest& request = board.requests[move.request];
  board.shift_later(board.placed[move.request].front(), request, Share::kAll, -sign);
  board.tally.add(request, board.placed[move.request], -sign);
  board.occupy(request, {move.to}, sign);
}

Decision announce(Board& board, const Relocation& move, std::string reason) {
  std::erase(board.settled, move.request);
  const std::string& to = board.hosts[move.to].name;
  return {.kind = Decision::Kind::kMove,
          .request = move.request,
          .nodes = {to},
          .reason = std::move(reason),
          .evidence = {{.name = "from", .text = board.requests[move.request].placed.front()},
                       {.name = "to", .text = to}}};
}

Result<HostList> destination_in(const Board& board, const JobRequest& arriving, Reach reach,
                                const std::vector<bool>& barred) {
  if (std::ranges::all_of(board.map.hosts_in(reach), [&](HostIndex host) { return barred[host]; })) {
    return fail("no other node of {} suits it", board.map.title(reach.domain));
  }
  Pool pool = TRY(within_limits(board, arriving, TRY(in_service(board, arriving, std::move(reach)))));
  TRY(leave_reserved_nodes(board, arriving, pool.reach));
  const HostList chosen = pack(board, board.now, arriving, pool, barred);
  if (chosen.empty()) {
    const std::string lack = shortage(board, board.now, arriving, pool);
    return fail(
        "{}",
        lack.empty()
            ? "no other node that is in service, and that its options such as --node allow, has room for it"
            : lack);
  }
  return chosen;
}

Result<HostList> destination_among(const Board& board, const JobRequest& arriving,
                                   const std::vector<bool>& barred) {
  Result<HostList> found = fail("no node suits it");
  for (Reach& reach : TRY(board.map.reach_of(arriving))) {
    found = found ? found : destination_in(board, arriving, std::move(reach), barred);
  }
  return found;
}

// Clears nodes for one job, and can take it all back.
class Clearing {
 public:
  Clearing(Board& board, const JobRequest& request, Time placed_by)
      : board_(board),
        request_(request),
        movers_(board.hosts.size()),
        barred_(board.hosts.size()),
        receiving_(board.hosts.size()) {
    for (auto other = board.settled.rbegin(); other != board.settled.rend(); ++other) {
      const JobRequest& mover = board.requests[*other];
      if (may_be_moved(board, *other, placed_by) && mover.rank <= request.rank &&
          total_slots(mover) < total_slots(request)) {
        movers_[board.placed[*other].front()].push_back(*other);
      }
    }
    for (HostIndex host = 0; host < barred_.size(); ++host) {
      barred_[host] = board.promise_on(host).has_value();
    }
  }

  std::vector<Relocation> plan(const Pool& pool) && {
    // Each failure searches the whole cluster, and the nodes after it are harder still to clear.
    constexpr int kMostFailures = 16;
    Headcount clear(board_, pool);
    HostList crowded;
    for (const HostIndex host : board_.map.hosts_in(pool.reach)) {
      if (!board_.keeps_promise(host, request_)) {
        continue;
      }
      if (board_.later()[host].fits(request_)) {
        clear.add(host);
        barred_[host] = true;
      } else if (!who_must_leave(host).empty()) {
        crowded.push_back(host);
      }
    }
    std::stable_sort(crowded.begin(), crowded.end(), [this](HostIndex left, HostIndex right) {
      return board_.later()[left].spare_slots() > board_.later()[right].spare_slots();
    });
    int failures = 0;
    for (const HostIndex host : crowded) {
      if (clear.total() >= request_.nodes || failures == kMostFailures) {
        break;
      }
      if (receiving_[host] > 0 || !clear.would_count(host)) {
        continue;
      }
      if (clear_node(host)) {
        clear.add(host);
      } else {
        ++failures;
      }
    }
    if (clear.total() < request_.nodes) {
      undo_down_to(0);
    }
    return std::move(moves_);
  }

 private:
  // Empty if all that can leave would not be enough.
  [[nodiscard]] std::vector<size_t> who_must_leave(HostIndex host) const {
    Load load = board_.later()[host];
    for (const size_t mover : movers_[host]) {
      load.add(board_.requests[mover], Share::kAll, -1);
    }
    std::vector<size_t> leavers;
    for (auto mover = movers_[host].rbegin(); mover != movers_[host].rend() && load.fits(request_); ++mover) {
      load.add(board_.requests[*mover], Share::kAll, 1);
      if (!load.fits(request_)) {
        load.add(board_.requests[*mover], Share::kAll, -1);
        leavers.push_back(*mover);
      }
    }
    return leavers;
  }

  bool clear_node(HostIndex host) {
    const size_t before = moves_.size();
    for (const size_t mover : who_must_leave(host)) {
      const auto to = find_destination(board_, mover, std::nullopt, barred_);
      if (!to) {
        undo_down_to(before);
        return false;
      }
      relocate(board_, moves_.emplace_back(Relocation{mover, *to}), 1);
      ++receiving_[*to];
    }
    barred_[host] = true;
    return true;
  }

  void undo_down_to(size_t count) {
    for (; moves_.size() > count; moves_.pop_back()) {
      relocate(board_, moves_.back(), -1);
      --receiving_[moves_.back().to];
    }
  }

  Board& board_;
  const JobRequest& request_;
  std::vector<std::vector<size_t>> movers_;  // on each node, the cheapest first
  std::vector<bool> barred_;
  std::vector<int> receiving_;
  std::vector<Relocation> moves_;
};

}  // namespace

Result<HostIndex> find_destination(Board& board, size_t index, const std::optional<std::string>& wanted,
                                   const std::vector<bool>& barred) {
  const HostIndex from = board.placed[index].front();
  JobRequest arriving = board.requests[index];
  arriving.bound_for = wanted;
  // A program may have chosen its code by any feature of the CPU on which it started.
  if (arriving.cpu_features.empty()) {
    arriving.cpu_features = board.hosts[from].cpu_features;
  }
  std::vector<bool> others = barred;
  others[from] = true;
  // Its own place does not count against it.
  board.tally.add(arriving, board.placed[index], -1);
  const auto found = destination_among(board, arriving, others);
  board.tally.add(arriving, board.placed[index], 1);
  return found.map([](const HostList& hosts) { return hosts.front(); });
}

std::vector<Decision> empty_draining_nodes(Board& board, Time placed_by) {
  const std::vector<bool> none(board.hosts.size());
  std::vector<Decision> decisions;
  for (const size_t index : std::vector(board.settled)) {
    if (!may_be_moved(board, index, placed_by) ||
        serves(board, board.hosts[board.placed[index].front()], board.requests[index])) {
      continue;
    }
    if (const auto to = find_destination(board, index, std::nullopt, none)) {
      relocate(board, {index, *to}, 1);
      decisions.push_back(announce(board, {index, *to},
                                   fmt::format("node {} is draining", board.requests[index].placed.front())));
    }
  }
  return decisions;
}

std::vector<Decision> clear_room_for(Board& board, const JobRequest& request, const Pool& pool,
                                     Time placed_by) {
  std::vector<Decision> decisions;
  for (const Relocation& move : Clearing(board, request, placed_by).plan(pool)) {
    decisions.push_back(announce(board, move,
                                 fmt::format("job {} needs the room on node {}", request.id.text,
                                             board.requests[move.request].placed.front())));
    decisions.back().evidence.push_back({.name = "for_job", .text = request.id.text});
  }
  return decisions;
}

}  // namespace placing

Result<std::string> choose_destination(const Situation& situation, size_t request,
                                       const std::optional<std::string>& wanted) {
  const std::span<const Host> hosts = situation.hosts;
  const JobRequest& mover = situation.requests[request];
  if (mover.standing != Standing::kRunning) {
    return fail("it is not running");
  }
  if (!mover.movable || mover.placed.size() != 1) {
    return mover.placed.size() > 1 ? fail("it runs on several nodes")
                                   : fail(
                                         "its images would stay on its node; submit it with --checkpoint-dir "
                                         "on a shared file system");
  }
  if (wanted == mover.placed.front()) {
    return fail("it is already on node {}", *wanted);
  }
  placing::Board board(situation);
  if (board.placed[request].empty() || !hosts[board.placed[request].front()].up) {
    return fail("its node {} is down", mover.placed.front());
  }
  const std::vector<bool> none(hosts.size());
  const auto found = placing::find_destination(board, request, wanted, none);
  // Its own node has the right CPU, so the error does not tell of those that have not.
  for (size_t other = 0; !found && !wanted && other < hosts.size(); ++other) {
    const auto& needed =
        mover.cpu_features.empty() ? hosts[board.placed[request].front()].cpu_features : mover.cpu_features;
    if (!std::ranges::includes(hosts[other].cpu_features, needed)) {
      return fail("{}, and node {} lacks CPU features that its image needs: {}", found.error().message,
                  hosts[other].name,
                  fmt::join(placing::missing_from(hosts[other].cpu_features, needed), ", "));
    }
  }
  return found.map([&](placing::HostIndex host) { return hosts[host].name; });
}

Result<std::vector<std::string>> choose_destinations(const Situation& situation, size_t request,
                                                     const std::vector<std::string>& wanted) {
  const JobRequest& mover = situation.requests[request];
  placing::Board board(situation);
  placing::HostList own = board.placed[request];
  std::vector<bool> barred(board.hosts.size(), !wanted.empty());
  for (const std::string& name : wanted) {
    const auto host = board.map.names().find(name);
    if (!host) {
      return fail("there is no node {}; `bridle nodes` lists them", quote(name));
    }
    barred[*host] = false;
  }
  if (!wanted.empty() && std::ranges::count(barred, false) != mover.nodes) {
    return fail("it runs on {0} nodes, so --to must name {0}, with commas between them", mover.nodes);
  }
  if (!wanted.empty() && std::ranges::none_of(own, [&](placing::HostIndex host) { return barred[host]; })) {
    return fail("it is already on those nodes");
  }
  board.occupy(mover, own, -1);
  for (const placing::HostIndex host : own) {
    barred[host] = barred[host] || wanted.empty();
  }
  std::stable_partition(own.begin(), own.end(),
                        [&](placing::HostIndex host) { return !board.hosts[host].draining; });
  auto found = placing::destination_among(board, mover, barred);
  for (size_t kept = 0; !found && wanted.empty() && kept + 1 < own.size(); ++kept) {
    barred[own[kept]] = false;
    found = placing::destination_among(board, mover, barred);
  }
  return found.map([&](const placing::HostList& hosts) { return board.names_of(hosts); });
}

}  // namespace bridle
