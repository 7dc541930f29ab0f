// A hundred failovers under load. It fails if a job is lost or doubled, or a command does not go on by
// itself.
#include "tests/bench/rows.h"
#include "tests/cluster/failover_lab.h"

namespace bridle::test {

Figures bench_failover() {
  constexpr int kOfEachWay = 25;
  Figures figures;
  for (const char* what : {"From kill -9 of the leader until a new job has run", "From its SIGSTOP",
                           "From its partition", "From PostgreSQL's return after a stop or a crash"}) {
    figures.push_back({.what = what, .unit = "s", .goal = Goal{Goal::kEveryAtMost, 5}});
  }
  FailoverLab lab;
  for (int round = 0; round < kOfEachWay; ++round) {
    auto ways = kFailovers;
    std::ranges::shuffle(ways, lab.random);
    for (const Failover way : ways) {
      figures.at(static_cast<size_t>(way)).samples.push_back(lab.fail_over(way).count());
    }
  }
  figures.push_back(
      {"Jobs accepted meanwhile", "", {static_cast<double>(lab.expect_nothing_lost_or_doubled())}});
  return figures;
}

}  // namespace bridle::test
