// Our sbatch and squeue, beside Slurm's own.
#include "common/util/files.h"
#include "tests/bench/rows.h"
#include "tests/bench/slurm.h"
#include "tests/cluster/compat_lab.h"

namespace bridle::test {
namespace {

// Prints the microseconds that each of some commands took: first sbatch's, and then squeue's. A job that
// takes the whole node keeps the others waiting.
constexpr std::string_view kTimedCommands = R"sh(
  timed() { local start=${EPOCHREALTIME/./}; "$@" >printed; echo $((${EPOCHREALTIME/./} - start)); }
  printf '#!/bin/sh\n#SBATCH --time=10 --mem=100M --output=/dev/null\ntrue\n' >job.sh
  sbatch -Q --exclusive --wrap 'sleep 3000'
  for _ in {1..100}; do timed sbatch job.sh; done | xargs
  seq 9899 | xargs -P4 -I{} sbatch -Q job.sh
  sleep 5
  for _ in {1..21}; do timed squeue; done | xargs
  test "$(wc -l <printed)" = 10001
  scancel --me)sh";

std::vector<Samples> milliseconds_in(const std::string& printed) {
  std::vector<Samples> lines;
  for (const std::string_view line : split(printed, "\n")) {
    lines.emplace_back();
    for (const std::string_view word : split(line)) {
      lines.back().push_back(std::stod(std::string(word)) / 1000);
    }
  }
  return lines;
}

}  // namespace

Figures bench_compat() {
  const auto theirs = milliseconds_in(Slurm({"MaxJobCount=20000"}).shell(std::string(kTimedCommands)));
  const auto ours =
      milliseconds_in(CompatLab({.nodes = 1, .settings = {{"controller", "[quota]\nlive_jobs = 20000\n"}}})
                          .says(std::string(kTimedCommands), Seconds(900)));
  Figures figures;
  for (const auto& [line, what] : {std::pair(0, "sbatch"), {1, "squeue of 10,000 jobs"}}) {
    figures.insert(figures.end(), {{fmt::format("Our {}", what), "ms", ours.at(line)},
                                   {"Slurm's", "ms", theirs.at(line)},
                                   {"Our time over Slurm's", "x", ratios(ours.at(line), theirs.at(line)),
                                    Goal{Goal::kMedianAtMost, 1}}});
  }
  return figures;
}

}  // namespace bridle::test
