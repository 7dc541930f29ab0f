// Two Open MPI programs that each want every core, and meet at a barrier all the time.
#include <fmt/format.h>

#include "tests/bench/rows.h"

namespace bridle::test {
namespace {

constexpr int kMpiRounds = 3;
constexpr double kProgramMilliseconds = 2500;

// The ranks talk through shared memory, and mpirun over loopback.
Args mpirun(int64_t barriers) {
  return {"mpirun",
          "--allow-run-as-root",
          "--use-hwthread-cpus",
          "--mca",
          "plm",
          "isolated",
          "--mca",
          "pml",
          "ob1",
          "--mca",
          "btl",
          "self,vader",
          "--mca",
          "oob_tcp_if_include",
          "lo",
          "-np",
          std::to_string(core_count()),
          "./barrier",
          std::to_string(barriers)};
}

int64_t barriers_for_one_program(const Agent& agent) {
  constexpr int64_t kTrial = 20'000;
  const double seconds = std::stod(output_of(agent.run(mpirun(kTrial))));
  return static_cast<int64_t>(kTrial * kProgramMilliseconds / std::milli::den / seconds);
}

}  // namespace

Figures bench_mpi() {
  const Agent agent({.settings = gang_settings(100)});
  output_of(agent.run({"mpicc", "-O2", "-o", "barrier", bench_file("barrier.c")}));
  const Args program = mpirun(barriers_for_one_program(agent));
  Figures figures{{.what = "Two MPI programs as gangs", .unit = "s"},
                  {.what = "One after the other, without Bridle", .unit = "s"},
                  {.what = "Both at once, without Bridle", .unit = "s"}};
  const auto seconds_for = [](const auto& work) { return milliseconds_for(work) / std::milli::den; };
  for (int round = 0; round < kMpiRounds; ++round) {
    figures[0].samples.push_back(seconds_for([&] { run_two_gangs(agent, program); }));
    figures[1].samples.push_back(seconds_for([&] {
      output_of(agent.run(program));
      output_of(agent.run(program));
    }));
    figures[2].samples.push_back(seconds_for([&] {
      Process first = agent.background(program, {.timeout = Seconds(600)});
      Process second = agent.background(program);
      output_of(first.wait());
      output_of(second.wait());
    }));
  }
  return figures;
}

}  // namespace bridle::test
