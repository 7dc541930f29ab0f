// How fast trivial jobs go through Bridle and through Slurm. The same shell code times both.
#include <fmt/format.h>

#include <algorithm>

#include "common/util/files.h"
#include "tests/bench/rows.h"
#include "tests/bench/slurm.h"
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

constexpr int kTrivialJobs = 200;
constexpr int kRateRounds = 3;

// This Slurm neither limits nor measures its jobs. It does less than Bridle, so the goals are not set against
// it.
const Args kBareSlurm{"ProctrackType=proctrack/linuxproc", "TaskPlugin=task/none",
                      "JobAcctGatherType=jobacct_gather/none"};

// Prints how many microseconds each run of `commands` took.
std::string timing_script(std::string_view commands, int runs = 1, std::string_view pause = ":") {
  return fmt::format(R"(set -e
    for _ in {{1..{}}}; do
      {}
      began=${{EPOCHREALTIME/./}}
      {{ {}
      }} >/dev/null
      echo $((${{EPOCHREALTIME/./}} - began))
    done)",
                     runs, pause, commands);
}

void add_milliseconds(const std::string& microseconds, Samples& samples) {
  for (const std::string_view word : split(microseconds)) {
    samples.push_back(static_cast<double>(to_number(word).value()) / 1000);
  }
}

double jobs_a_second(const std::string& microseconds) { return kTrivialJobs * 1e6 / std::stod(microseconds); }

std::string four_at_a_time(std::string_view command) {
  return fmt::format("seq {} | xargs -P 4 -I % {}", kTrivialJobs, command);
}

void expect_all_succeeded(const std::vector<Json>& records) {
  if (std::ranges::count_if(records, [](const Json& job) { return job["exit_code"] == 0; }) != kTrivialJobs) {
    throw std::runtime_error("not every job succeeded");
  }
}

double rate_without_a_manager() {
  return jobs_a_second(output_of(Sandbox().shell(timing_script(four_at_a_time("env true")))));
}

double rate_on_a_node() {
  const Agent agent;
  const double rate =
      jobs_a_second(output_of(agent.shell(timing_script(four_at_a_time("bridle run --mem 100M -- true")))));
  expect_all_succeeded(agent.json({"ls", "--all"}));
  return rate;
}

double rate_in_a_cluster() {
  const Lab lab({.nodes = 1});
  const double rate = jobs_a_second(output_of(lab.shell(
      timing_script(four_at_a_time("bridle submit --slots 0.015 --mem 100M --output /dev/null -- true") +
                    "\nwhile bridle ls --quiet | grep -q .; do sleep 0.01; done"))));
  expect_all_succeeded(lab.json({"ls", "--all"}));
  return rate;
}

Samples rates_in_slurm(const std::string& submission, const Args& settings = {}) {
  const std::string script = timing_script(
      fmt::format("{}\nuntil (($(grep -cs JobState=COMPLETED completed) + 0 >= {})); do sleep 0.01; done",
                  submission, kTrivialJobs));
  return repeat(kRateRounds, [&] { return jobs_a_second(Slurm(settings).shell(script)); });
}

}  // namespace

// A person's launches come apart, and the kernel then makes the move into the job's cgroups wait.
Figures bench_launch() {
  constexpr int kRounds = 10;
  constexpr int kRunsInARound = 10;
  const std::string run = "bridle run --mem 100M -- true";
  const Agent agent;
  Slurm slurm;
  Slurm bare_slurm(kBareSlurm);
  const auto time_ours = [&](const std::string& command, std::string_view pause, Samples& samples) {
    add_milliseconds(
        output_of(agent.shell(timing_script(command, kRunsInARound, pause), {.user = User{kOwner}})),
        samples);
  };
  const auto last_round = [](const Samples& all) { return median({all.end() - kRunsInARound, all.end()}); };
  Figures figures;
  for (const auto& [when, pause] :
       {std::pair("after a pause of 50 ms", "sleep 0.05"), {"back to back", ":"}}) {
    Figure ours{.what = fmt::format("{}, {}", run, when), .unit = "ms", .floor_what = "env true"};
    Figure detached{.what = "The same with --detach", .unit = "ms"};
    Figure theirs{.what = "srun true", .unit = "ms"};
    Figure bare{.what = "The same with no limits or accounting", .unit = "ms"};
    Figure ratio{.what = "srun's time over Bridle's", .unit = "x", .goal = Goal{Goal::kMedianAtLeast, 5}};
    for (int round = 0; round < kRounds; ++round) {
      time_ours(run, pause, ours.samples);
      time_ours("bridle run --detach --mem 100M -o /dev/null -- true", pause, detached.samples);
      time_ours(ours.floor_what, pause, ours.floor);
      add_milliseconds(slurm.shell(timing_script(theirs.what, kRunsInARound, pause)), theirs.samples);
      add_milliseconds(bare_slurm.shell(timing_script(theirs.what, kRunsInARound, pause)), bare.samples);
      ratio.samples.push_back(last_round(theirs.samples) / last_round(ours.samples));
    }
    figures.insert(figures.end(), {ours, detached, theirs, bare, ratio});
  }
  return figures;
}

Figures bench_rate() {
  constexpr Goal kGoal{Goal::kMedianAtLeast, 8};
  const std::string options = "--quiet --partition crowded --mem 100M";
  const std::string batch = "sbatch " + options + " --output /dev/null --wrap true";
  const std::string array = fmt::format("{} --array 1-{}", batch, kTrivialJobs);
  Figures figures{{"In Slurm, by sbatch", "/s", rates_in_slurm(four_at_a_time(batch))},
                  {"In Slurm, by srun", "/s", rates_in_slurm(four_at_a_time("srun " + options + " true"))},
                  {"In Slurm, as one job array", "/s", rates_in_slurm(array)}};
  double best = 0;
  for (const Figure& way : figures) {
    best = std::max(best, median(way.samples));
  }
  figures.push_back({"The same with no limits or accounting", "/s", rates_in_slurm(array, kBareSlurm)});
  const Samples node = repeat(kRateRounds, rate_on_a_node);
  const Samples cluster = repeat(kRateRounds, rate_in_a_cluster);
  const Samples slurm(kRateRounds, best);
  figures.insert(figures.end(),
                 {{"By bridle run", "/s", node, {}, "env true", repeat(kRateRounds, rate_without_a_manager)},
                  {"That over Slurm's best", "x", ratios(node, slurm), kGoal},
                  {"By bridle submit", "/s", cluster},
                  {"That over Slurm's best", "x", ratios(cluster, slurm), kGoal}});
  return figures;
}

}  // namespace bridle::test
