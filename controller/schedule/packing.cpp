#include "controller/schedule/packing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/text/unit_text.h"
#include "controller/schedule/gates.h"

namespace bridle::placing {
namespace {

struct Candidates {
  uint64_t demerit = 0;
  const Vacancies::Bucket* bucket = nullptr;
};

// Lower is better. A job avoids, in this order: an overflow node, making gangs take turns, passing over its
// own reservation, breaking into an idle node, standing in the way of GPUs, a node that longer jobs could
// have, and a loose fit.
uint64_t demerit(const Board& board, GroupIndex group, const Vacancies::Grade& grade,
                 const JobRequest& request) {
  const int64_t spare = grade.spare_slots - request.demand.slots.milli;
  uint64_t flaws = 0;
  for (const bool flaw :
       {board.map.groups()[group].address.overflow, spare < 0, board.open_reservation(group) == nullptr,
        grade.is_idle, request.demand.gpus == 0 && grade.has_free_gpus, !grade.is_promised}) {
    flaws = flaws << 1U | (flaw ? 1U : 0U);
  }
  return flaws << 48U | static_cast<uint64_t>(std::abs(spare));
}

// Empty if they hold too few nodes.
std::vector<Candidates> candidates_for(const Board& board, const JobRequest& request, const Reach& reach) {
  std::vector<Candidates> candidates;
  int64_t nodes = 0;
  for (const GroupIndex group : reach.groups) {
    const auto& buckets = board.vacancies().in(group);
    for (auto bucket = request.gang ? buckets.begin() : buckets.lower_bound({request.demand.slots.milli});
         bucket != buckets.end(); ++bucket) {
      candidates.push_back({demerit(board, group, bucket->first, request), &bucket->second});
      nodes += std::ssize(bucket->second);
    }
  }
  candidates.resize(nodes < request.nodes ? 0 : candidates.size());
  return candidates;
}

Status check_totals(const Board& board, const JobRequest& request, const Reach& reach, bool alone) {
  if (!board.totals.has_any()) {
    return {};
  }
  int64_t usable = 0;
  std::string first;
  for (const HostIndex host : board.map.hosts_in(reach)) {
    const auto total = board.totals.obstacle(request, host, alone);
    if (!total && ++usable == request.nodes) {
      return {};
    }
    first = total && first.empty() ? fmt::format("{} on {}", *total, board.hosts[host].name) : first;
  }
  return fail("{} would pass what one user may hold of a node ({})",
              alone ? "it" : "with its owner's other jobs it", first);
}

}  // namespace

bool serves(const Board& board, const Host& host, const JobRequest& request) {
  return host.up && (!host.draining ||
                     (host.kept_bank && board.situation.accounts.is_within(request.bank, *host.kept_bank)));
}

Result<Reach> in_service(const Board& board, const JobRequest& request, Reach reach) {
  constexpr size_t kMostNamed = 3;
  const auto out = std::partition(reach.groups.begin(), reach.groups.end(), [&](GroupIndex group) {
    return serves(board, *board.map.groups()[group].like, request);
  });
  const Reach missing{.groups = {out, reach.groups.end()}, .only = reach.only};
  reach.groups.erase(out, reach.groups.end());
  const int64_t found = board.map.size_of(reach);
  if (found >= request.nodes) {
    return reach;
  }
  std::vector<std::string> absent;
  for (const GroupIndex group : missing.groups) {
    for (const HostIndex index : missing.only.empty() ? board.map.groups()[group].hosts : missing.only) {
      if (absent.size() == kMostNamed) {
        break;
      }
      const Host& host = board.hosts[index];
      absent.push_back(fmt::format("{} is {}", host.name,
                                   !host.up         ? host.trouble.value_or("down")
                                   : host.kept_bank ? "kept for bank " + *host.kept_bank
                                                    : "draining"));
    }
  }
  if (request.bound_for) {
    return fail("node {}", absent.front());
  }
  const int64_t more = board.map.size_of(missing) - std::ssize(absent);
  return fail("it needs {}, and finds {} in service: {}{}", counted(request.nodes, "node"), found,
              fmt::join(absent, ", "), more > 0 ? fmt::format(", and {} more are out", more) : "");
}

Result<Pool> within_limits(const Board& board, const JobRequest& request, Reach reach) {
  Pool pool{std::move(reach)};
  if (!board.tally.has_limits()) {
    return pool;
  }
  const bool outlasts = board.outlasts_promises(request);
  if (board.tally.allowance(pool.reach.domain, request, outlasts) < request.nodes) {
    return fail("{}", board.tally.limit_on(pool.reach.domain, request, outlasts));
  }
  std::map<ZoneIndex, int64_t> sizes;
  for (const GroupIndex group : pool.reach.groups) {
    sizes[board.map.groups()[group].address.region] += std::ssize(board.map.groups()[group].hosts);
  }
  int64_t usable = 0;
  for (const auto& [region, size] : sizes) {
    const int64_t allowed = board.tally.allowance(region, request, outlasts);
    usable += std::min(allowed, size);
    if (allowed < std::min(request.nodes, size)) {
      pool.allowance.resize(board.map.zone_count(), kUnlimitedCount);
      pool.allowance[region] = allowed;
      pool.limit = pool.limit.empty() ? board.tally.limit_on(region, request, outlasts) : pool.limit;
    }
  }
  if (usable < request.nodes) {
    return fail("{}", pool.limit);
  }
  std::erase_if(pool.reach.groups, [&](GroupIndex group) {
    return !pool.allowance.empty() && pool.allowance[board.map.groups()[group].address.region] == 0;
  });
  return pool;
}

Result<std::vector<Pool>> pools_for(const Board& board, const JobRequest& request, bool in_service_only) {
  std::vector<Pool> pools;
  std::vector<std::string> reasons;
  for (Reach& reach : TRY(board.map.reach_of(request))) {
    auto pool = (in_service_only ? in_service(board, request, std::move(reach)) : std::move(reach))
                    .and_then([&](Reach&& left) -> Result<Pool> {
                      TRY(check_totals(board, request, left, !in_service_only));
                      return within_limits(board, request, std::move(left));
                    });
    pool ? pools.push_back(*std::move(pool)) : reasons.push_back(std::move(pool.error().message));
  }
  if (pools.empty()) {
    return fail("{}", fmt::join(reasons, "; "));
  }
  return pools;
}

Result<std::vector<Pool>> own_nodes(const Board& board, size_t index) {
  Reach reach{.only = board.placed[index]};
  for (const std::string& name : board.requests[index].placed) {
    const auto host = board.map.names().find(name);
    if (!host || !board.hosts[*host].up) {
      return fail("node {} is down", name);
    }
    if (std::ranges::count(reach.groups, board.map.group_of(*host)) == 0) {
      reach.groups.push_back(board.map.group_of(*host));
    }
  }
  return std::vector{Pool{std::move(reach)}};
}

std::optional<std::pair<const Reservation*, Time>> reservation_in_the_way(const Board& board,
                                                                          GroupIndex group,
                                                                          const JobRequest& request,
                                                                          Time start) {
  for (const Reservation* reservation : board.map.groups()[group].reservations) {
    if (const auto window =
            window_in_the_way(board.situation.settings.reservations, *reservation, request, start);
        window && !board.admits(*reservation, request)) {
      return std::pair(reservation, *window);
    }
  }
  return std::nullopt;
}

Status leave_reserved_nodes(const Board& board, const JobRequest& request, Reach& reach) {
  const Time now = board.situation.now;
  std::optional<std::pair<const Reservation*, Time>> first;
  std::erase_if(reach.groups, [&](GroupIndex group) {
    const auto obstacle = reservation_in_the_way(board, group, request, now);
    first = first ? first : obstacle;
    return obstacle.has_value();
  });
  if (!first || board.map.size_of(reach) >= request.nodes) {
    return {};
  }
  const auto [reservation, window] = *first;
  if (window <= now) {
    return fail("reservation {} has nodes that it needs until {}", reservation->name,
                format_local_time(window + reservation->length));
  }
  return fail("reservation {} has nodes that it needs from {}, and {}", reservation->name,
              format_local_time(window),
              request.duration == Duration::max() ? "it has no --wall-time" : "it would not end by then");
}

HostList pack(const Board& board, const std::vector<Load>& loads, const JobRequest& request, const Pool& pool,
              const std::vector<bool>& barred) {
  const auto suits = [&](HostIndex host) {
    return loads[host].fits(request) && board.keeps_promise(host, request) &&
           (barred.empty() || !barred[host]) && !board.totals.obstacle(request, host);
  };
  if (const HostList& only = pool.reach.only; !only.empty()) {
    return board.map.size_of(pool.reach) >= request.nodes && std::ranges::all_of(only, suits) ? only
                                                                                              : HostList();
  }
  const int64_t least_memory = request.gang || request.demand.memory.count == 0
                                   ? std::numeric_limits<int64_t>::min()
                                   : request.demand.memory.count;
  HostList chosen;
  Headcount count(board, pool);
  for (auto candidates = candidates_for(board, request, pool.reach); !candidates.empty();) {
    const auto best = std::ranges::min_element(candidates, {}, &Candidates::demerit);
    for (auto entry = best->bucket->lower_bound({least_memory, 0});
         entry != best->bucket->end() && count.would_count(entry->second); ++entry) {
      if (suits(entry->second)) {
        count.add(chosen.emplace_back(entry->second));
      }
      if (count.total() == request.nodes) {
        std::sort(chosen.begin(), chosen.end());
        return chosen;
      }
    }
    candidates.erase(best);
  }
  return {};
}

std::string shortage(const Board& board, const std::vector<Load>& loads, const JobRequest& request,
                     const Pool& pool) {
  Headcount found(board, pool);
  unsigned lacking = 0;
  for (const HostIndex host : board.map.hosts_in(pool.reach)) {
    lacking |= loads[host].lacks(request);
    if (loads[host].fits(request) && !board.totals.obstacle(request, host)) {
      found.add(host);
    }
  }
  if (found.total() >= request.nodes) {
    return "";
  }
  std::vector<std::string> needs;
  if ((lacking & Load::kGangSlots) != 0) {
    needs.push_back(counted(request.demand.slots, "slot") +
                    " that gangs may share (cpu_oversubscription in [gang])");
  } else if (request.node_choice.exclusive) {
    needs.emplace_back("no other job (--exclusive)");
  } else if ((lacking & Load::kSlots) != 0 || lacking == 0) {
    needs.push_back(counted(request.demand.slots, "free slot"));
  }
  if ((lacking & Load::kCores) != 0) {
    needs.push_back(fmt::format("no other job pinned to its --cores {}", format_cores(request.cores)));
  }
  if ((lacking & Load::kMemory) != 0) {
    needs.push_back(format_size(request.demand.memory) + " of free memory");
  }
  if ((lacking & Load::kGpus) != 0) {
    needs.push_back(counted(request.demand.gpus, "free GPU"));
  }
  if (request.bound_for && pool.reach.only.size() == 1) {
    return fmt::format("it needs {} on node {}", fmt::join(needs, " and "),
                       board.hosts[pool.reach.only.front()].name);
  }
  return fmt::format("it needs {} with {}, and finds {}{}{}", counted(request.nodes, "node"),
                     fmt::join(needs, " and "), found.total(), pool.limit.empty() ? "" : ", and ",
                     pool.limit);
}

}  // namespace bridle::placing
