// What an array costs to submit, and how fast its tasks run.
#include "tests/bench/daemon_use.h"
#include "tests/bench/rows.h"
#include "tests/bench/slurm.h"
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

constexpr int kTasks = 2000;
constexpr int kArrayRounds = 3;

Figures huge_array() {
  const Lab lab({.nodes = 1});
  const pid_t controller = lab.await_pid(lab.file("controller.pid"));
  // So that its code is in memory, and the node is full.
  lab.running_job({"--array", "1-2", "--slots", "2", "--", "payload", "hold"});
  Figure time{
      .what = "Submitting an array of a million tasks", .unit = "ms", .goal = Goal{Goal::kEveryAtMost, 100}};
  Figure memory{
      .what = "What that adds to the controller", .unit = "KiB", .goal = Goal{Goal::kEveryAtMost, 1024}};
  for (int round = 0; round < 10; ++round) {
    const double before = anonymous_kibibytes(controller);
    std::string id;
    time.samples.push_back(milliseconds_for([&] {
      id = lab.submit({"--array", "1-1000000", "--", "true"});
    }));
    lab.must({"why", id});
    memory.samples.push_back(anonymous_kibibytes(controller) - before);
  }
  return {time, memory};
}

// Both may run 64 tasks at once on each core.
double tasks_a_second_here() {
  const Lab lab({.nodes = 1});
  return kTasks * 1000 / milliseconds_for([&] {
           lab.must({"submit", "--wait", "--array", fmt::format("1-{}", kTasks), "--slots", "0.015", "--mem",
                     "100M", "--output", "/dev/null", "--", "true"},
                    {.timeout = Seconds(600)});
         });
}

double tasks_a_second_in_slurm() {
  Slurm slurm({fmt::format("MaxArraySize={}", kTasks + 1)});
  return kTasks * 1000 / milliseconds_for([&] {
           slurm.shell(fmt::format(
               "sbatch --quiet --partition crowded --mem 100M --output /dev/null --array 1-{0} --wrap true\n"
               "until (($(grep -cs JobState=COMPLETED completed) + 0 >= {0})); do sleep 0.1; done",
               kTasks));
         });
}

}  // namespace

Figures bench_arrays() {
  Figures figures = huge_array();
  const double theirs = tasks_a_second_in_slurm();
  const Samples ours = repeat(kArrayRounds, tasks_a_second_here);
  figures.insert(figures.end(),
                 {{"An array of 2,000 trivial tasks", "/s", ours},
                  {"The same in Slurm", "/s", {theirs}},
                  {"Bridle's rate over Slurm's", "x", ratios(ours, Samples(kArrayRounds, theirs)),
                   Goal{Goal::kMedianAtLeast, 10}}});
  return figures;
}

}  // namespace bridle::test
