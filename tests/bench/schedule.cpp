#include "controller/schedule/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "tests/bench/rows.h"

namespace bridle::test {
namespace {

using namespace std::chrono_literals;

// Ten waiting jobs for each node, from a user for each five nodes, in banks of twenty users with limits.
class LargeSite {
 public:
  explicit LargeSite(int64_t nodes) : users_(nodes / 5) {
    Reservation nightly{
        .name = "nightly", .start = now_ + 6h, .length = 2h, .every = 24h, .banks = {"bank0"}};
    for (int64_t node = 0; node < nodes; ++node) {
      const Resources size{Cpus::whole(64), mebibytes(node % 10 == 0 ? 512 << 10 : 256 << 10),
                           node >= nodes * 9 / 10 ? 4 : 0};
      hosts_.push_back(
          {.name = fmt::format("node{}", node), .offer = size, .size = size, .up = pick(0, 199) > 0});
      if (node < nodes / 10) {
        nightly.nodes.push_back(hosts_.back().name);
      }
    }
    accounts_.reservations = {nightly};
    for (int64_t user = 0; user < users_; ++user) {
      const std::string name = fmt::format("bank{}", user / 20);
      const std::string member = fmt::format("user{}", user);
      accounts_.banks
          .try_emplace(name, Bank{name, "root", pick(1, 100), 10'000h, {}, {{Cap::kRunning, "*", 40}}})
          .first->second.members.push_back({member});
      accounts_.balances[{name, member}] = {name, member, static_cast<double>(pick(0, 100'000'000)), now_};
    }
    fill_queue();
  }

  [[nodiscard]] std::vector<Decision> plan() const {
    return schedule({settings_, hosts_, requests_, accounts_, now_});
  }

  // Starts what fits, and then ends one running job in twenty, so that a pass has room to give and to
  // backfill.
  void run_for_a_while() {
    for (Decision& decision : plan()) {
      if (JobRequest& request = requests_[decision.request]; decision.kind == Decision::Kind::kStart) {
        request.standing = Standing::kRunning;
        request.placed = std::move(decision.nodes);
      }
    }
    std::erase_if(requests_, [this](const JobRequest& request) {
      return request.standing == Standing::kRunning && pick(0, 19) == 0;
    });
    fill_queue();
  }

 private:
  int64_t pick(int64_t least, int64_t most) { return std::uniform_int_distribution(least, most)(random_); }

  void fill_queue() {
    for (auto waiting = std::ranges::count(requests_, Standing::kQueued, &JobRequest::standing);
         waiting < 10 * std::ssize(hosts_); ++waiting) {
      const int64_t user = pick(0, users_ - 1);
      const bool is_wide = pick(0, 4) == 0;
      const int64_t slots = is_wide ? 64 : int64_t{1} << pick(0, 6);
      requests_.push_back({.id = {fmt::format("c{}", requests_.size())},
                           .owner = {static_cast<uid_t>(user), fmt::format("user{}", user), {"users"}},
                           .nodes = is_wide ? int64_t{1} << pick(1, 6) : 1,
                           .demand = {Cpus::whole(slots), mebibytes(slots * 512 * pick(1, 8)),
                                      !is_wide && pick(0, 19) == 0 ? pick(1, 4) : 0},
                           .duration = std::chrono::minutes(pick(10, 1440)),
                           .grace = 10s,
                           .bank = fmt::format("bank{}", user / 20),
                           .aging_since = now_ - std::chrono::minutes(pick(0, 3000))});
    }
  }

  std::mt19937 random_{1};
  Time now_ = time_now();
  int64_t users_;
  PlacementSettings settings_;
  std::vector<Host> hosts_;
  std::vector<JobRequest> requests_;
  Accounts accounts_;
};

double time_pass(const LargeSite& site) {
  return milliseconds_for([&] {
    const std::vector<Decision> decisions = site.plan();
    if (std::ranges::count(decisions, Decision::Kind::kStart, &Decision::kind) == 0) {
      throw std::runtime_error("the pass started no job");
    }
  });
}

}  // namespace

Figures bench_schedule() {
  constexpr int kRuns = 11;
  LargeSite large(10'000);
  LargeSite small(1'000);
  Figures figures;
  for (const char* state : {"empty", "busy"}) {
    Figure pass{fmt::format("a pass over 100,000 waiting jobs on 10,000 {} nodes", state),
                "ms",
                {},
                Goal{Goal::kMedianAtMost, 200},
                "a tenth the size"};
    Figure growth{"that over a tenth the size", "x", {}, Goal{Goal::kMedianAtMost, 15}};
    for (int run = 0; run < kRuns; ++run) {
      growth.samples.push_back(pass.samples.emplace_back(time_pass(large)) /
                               pass.floor.emplace_back(time_pass(small)));
    }
    figures.insert(figures.end(), {pass, growth});
    large.run_for_a_while();
    small.run_for_a_while();
  }
  return figures;
}

}  // namespace bridle::test
