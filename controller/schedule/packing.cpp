#include "controller/schedule/packing.h"

#include <fmt/format.h>

#include "common/base/unit_text.h"
#include "controller/schedule/gates.h"

namespace bridle::placing {
namespace {

// Lower is better, and the low half is the node. A job avoids, in this order: an overflow node, making gangs
// take turns, breaking into an idle node, standing in the way of GPUs, and a loose fit.
uint64_t demerit(const Board& board, const Load& load, const Claim& claim, HostIndex host) {
  constexpr int kSpareBits = 28;
  const int64_t spare = load.spare_slots() - claim.demand.slots.milli;
  const uint64_t flaws = (board.map.address(host).overflow ? 8U : 0U) | (spare < 0 ? 4U : 0U) |
                         (load.is_idle() ? 2U : 0U) |
                         (claim.demand.gpus == 0 && load.has_free_gpus() ? 1U : 0U);
  const auto looseness = static_cast<uint64_t>(std::min<int64_t>(std::abs(spare), (1 << kSpareBits) - 1));
  return (flaws << kSpareBits | looseness) << 32 | host;
}

}  // namespace

Result<Reach> in_service(const Board& board, const Claim& claim, Reach reach) {
  constexpr size_t kMostNamed = 3;
  const auto out =
      std::partition(reach.hosts.begin(), reach.hosts.end(),
                     [flags = board.out_of_service.data()](HostIndex host) { return flags[host] == 0; });
  HostList missing(out, reach.hosts.end());
  reach.hosts.erase(out, reach.hosts.end());
  if (std::ssize(reach.hosts) >= claim.nodes) {
    return reach;
  }
  std::sort(missing.begin(), missing.end());
  const size_t lost = missing.size();
  std::vector<std::string> absent;
  for (const HostIndex host : std::span(missing).first(std::min(lost, kMostNamed))) {
    absent.push_back(
        fmt::format("{} is {}", board.hosts[host].name, board.hosts[host].up ? "draining" : "down"));
  }
  if (claim.bound_for) {
    return fail("node {}", absent.front());
  }
  return fail("it needs {}, and finds {} in service: {}{}", counted(claim.nodes, "node"), reach.hosts.size(),
              fmt::join(absent, ", "),
              lost > kMostNamed ? fmt::format(", and {} more are out", lost - kMostNamed) : "");
}

Result<Pool> within_limits(const Board& board, const Claim& claim, const Reach& reach) {
  if (board.tally.allowance(reach.domain, claim) < claim.nodes) {
    return fail("{}", board.tally.limit_on(reach.domain, claim));
  }
  Pool pool{.hosts = reach.hosts};
  for (ZoneIndex zone = 0; zone < board.map.zone_count(); ++zone) {
    pool.allowance.push_back(board.tally.allowance(zone, claim));
  }
  if (*std::min_element(pool.allowance.begin(), pool.allowance.end()) >= claim.nodes) {
    return pool;
  }
  Headcount count(board, pool);
  std::erase_if(pool.hosts, [&](HostIndex host) {
    const ZoneIndex region = board.map.address(host).region;
    if (pool.limit.empty() && pool.allowance[region] < claim.nodes && !count.would_count(host)) {
      pool.limit = board.tally.limit_on(region, claim);
    }
    count.add(host);
    return pool.allowance[region] == 0;
  });
  if (count.total() < claim.nodes) {
    return fail("{}", pool.limit);
  }
  return pool;
}

HostList pack(const Board& board, const std::vector<Load>& loads, const Claim& claim, const Pool& pool) {
  std::vector<uint64_t> offers;
  for (const HostIndex host : pool.hosts) {
    if (!loads[host].fits(claim)) {
      continue;
    }
    const uint64_t offer = demerit(board, loads[host], claim, host);
    if (claim.nodes > 1 || offers.empty()) {
      offers.push_back(offer);
    } else {
      offers.front() = std::min(offers.front(), offer);
    }
  }
  std::make_heap(offers.begin(), offers.end(), std::greater());
  HostList chosen;
  for (Headcount count(board, pool); count.total() < claim.nodes; offers.pop_back()) {
    if (count.total() + std::ssize(offers) < claim.nodes) {
      return {};
    }
    std::pop_heap(offers.begin(), offers.end(), std::greater());
    if (const auto host = static_cast<HostIndex>(offers.back()); count.would_count(host)) {
      count.add(host);
      chosen.push_back(host);
    }
  }
  std::sort(chosen.begin(), chosen.end());
  return chosen;
}

std::string shortage(const Board& board, const std::vector<Load>& loads, const Claim& claim,
                     const Pool& pool) {
  Headcount found(board, pool);
  unsigned lacking = 0;
  for (const HostIndex host : pool.hosts) {
    lacking |= loads[host].lacks(claim);
    if (loads[host].fits(claim)) {
      found.add(host);
    }
  }
  std::vector<std::string> needs;
  if ((lacking & Load::kGangSlots) != 0) {
    needs.push_back(counted(claim.demand.slots, "slot") +
                    " that gangs may share (cpu_oversubscription in [gang])");
  } else if ((lacking & Load::kSlots) != 0 || lacking == 0) {
    needs.push_back(counted(claim.demand.slots, "free slot"));
  }
  if ((lacking & Load::kMemory) != 0) {
    needs.push_back(format_size(claim.demand.memory) + " of free memory");
  }
  if ((lacking & Load::kGpus) != 0) {
    needs.push_back(counted(claim.demand.gpus, "free GPU"));
  }
  if (claim.bound_for && pool.hosts.size() == 1) {
    return fmt::format("it needs {} on node {}", fmt::join(needs, " and "),
                       board.hosts[pool.hosts.front()].name);
  }
  return fmt::format("it needs {} with {}, and finds {}{}{}", counted(claim.nodes, "node"),
                     fmt::join(needs, " and "), found.total(), pool.limit.empty() ? "" : ", and ",
                     pool.limit);
}

}  // namespace bridle::placing
