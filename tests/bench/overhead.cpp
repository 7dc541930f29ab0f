// What Bridle and Slurm take from a host while jobs run.
#include <fmt/format.h>

#include <thread>

#include "tests/bench/daemon_use.h"
#include "tests/bench/rows.h"
#include "tests/bench/slurm.h"
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

constexpr size_t kSleepingJobs = 50;
constexpr Seconds kWatchedFor{30};

// Slurm's own intervals cost it less than the short ones that make it fast.
const Args kQuietSlurm{"SchedulerParameters=batch_sched_delay=0"};

struct Daemons {
  std::vector<pid_t> pids;
  double cpu_milliseconds = 0;
  double mebibytes = 0;
};

void watch_daemons(const std::vector<Daemons*>& sets) {
  for (Daemons* set : sets) {
    set->cpu_milliseconds = -1000 * sum_over(set->pids, cpu_seconds);
  }
  std::this_thread::sleep_for(kWatchedFor);
  for (Daemons* set : sets) {
    set->cpu_milliseconds += 1000 * sum_over(set->pids, cpu_seconds);
    set->mebibytes = sum_over(set->pids, pss_kibibytes) / 1024;
  }
}

const Args kSleepingJob{"--mem", "100M", "--wall-time", "1h", "--output", "/dev/null", "--", "sleep", "600"};

Daemons lone_agent_with_sleepers() {
  const Agent agent;
  for (size_t count = 0; count < kSleepingJobs; ++count) {
    agent.detach(kSleepingJob);
  }
  Daemons daemons{{agent.pid()}};
  watch_daemons({&daemons});
  return daemons;
}

// All the daemons, and those of the compute node alone.
std::pair<Daemons, Daemons> cluster_with_sleepers() {
  const Lab lab({.nodes = 1});
  for (size_t count = 0; count < kSleepingJobs; ++count) {
    lab.running_job(join({"--slots", "0.015"}, kSleepingJob));
  }
  const auto pid = [&](const std::string& name) { return lab.await_pid(lab.file(name + ".pid")); };
  Daemons all{{pid("node1"), pid("controller"), pid("broker")}};
  Daemons node{{pid("node1")}};
  watch_daemons({&all, &node});
  return {all, node};
}

std::pair<Daemons, Daemons> slurm_with_sleepers() {
  Slurm slurm(kQuietSlurm);
  slurm.shell(
      fmt::format("sbatch --partition crowded --mem 100M --time 60 --output /dev/null --array 1-{} --wrap "
                  "'exec sleep 600'",
                  kSleepingJobs));
  if (!eventually([&] { return slurm.processes({"sleep"}).size() == kSleepingJobs; }, Seconds(120))) {
    throw std::runtime_error("Slurm did not start every job");
  }
  const Args on_a_node{"slurmd", "slurmstepd", "munged"};
  Daemons all{slurm.processes(join(on_a_node, {"slurmctld", "slurmscriptd"}))};
  Daemons node{slurm.processes(on_a_node)};
  watch_daemons({&all, &node});
  return {all, node};
}

void compare_daemons(std::string_view whose, const Daemons& ours, const Daemons& slurm, Figures& figures,
                     double cpu_goal = 0.2) {
  for (const auto& [what, unit, use] : {std::tuple("PSS", "MiB", &Daemons::mebibytes),
                                        std::tuple("CPU time", "ms", &Daemons::cpu_milliseconds)}) {
    figures.push_back({fmt::format("{} of {}", what, whose), unit, {ours.*use}, {}, "Slurm", {slurm.*use}});
    const double goal = use == &Daemons::cpu_milliseconds ? cpu_goal : 0.2;
    figures.push_back({"That over Slurm's", "x", {ours.*use / slurm.*use}, Goal{Goal::kEveryAtMost, goal}});
  }
}

}  // namespace

// One after another, since programs that run at once would share the PSS of their libraries.
Figures bench_daemons() {
  const auto [slurm, slurm_node] = slurm_with_sleepers();
  const auto [cluster, cluster_node] = cluster_with_sleepers();
  Figures figures;
  compare_daemons("the agent of a lone host", lone_agent_with_sleepers(), slurm, figures);
  compare_daemons("a cluster's compute node", cluster_node, slurm_node, figures, 0.1);
  compare_daemons("agent, controller and broker", cluster, slurm, figures);
  return figures;
}

Figures bench_slowdown() {
  constexpr int kRounds = 15;
  constexpr int kMillionSteps = 600;
  const std::string work =
      fmt::format("{} compute {} {}", bench_file("witness"), core_count(), kMillionSteps);
  const std::string limited = "bridle run --mem 100M --cpu-time 1h --wall-time 1h -- " + work;
  const std::string by_srun =
      fmt::format("srun --mem 100M --time 60 --cpus-per-task {} {}", core_count(), work);
  Samples bare;
  Samples ours;
  Samples slurm;
  // Each has the host to itself, since a daemon's hooks cost other processes too.
  const std::vector<std::function<void()>> ways{
      [&] { bare.push_back(std::stod(output_of(Sandbox().shell(work))) / 1000); },
      [&] { ours.push_back(std::stod(output_of(Agent().shell(limited))) / 1000); },
      [&] { slurm.push_back(std::stod(Slurm(kQuietSlurm).shell(by_srun)) / 1000); }};
  for (size_t round = 0; round < kRounds; ++round) {
    for (size_t turn = 0; turn < ways.size(); ++turn) {
      ways[(round + turn) % ways.size()]();
    }
  }
  return {{"Fixed arithmetic on every core, as a job", "ms", ours, {}, "no agent", bare},
          {"How much slower that is", "%", percent_over(ours, bare), Goal{Goal::kMedianAtMost, 0.5}, "Slurm",
           percent_over(slurm, bare)}};
}

}  // namespace bridle::test
