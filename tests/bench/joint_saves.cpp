// What it costs to make a job on several nodes checkpointable, and to save it.
#include "common/util/files.h"
#include "tests/bench/rows.h"
#include "tests/cluster/joint_lab.h"

namespace bridle::test {
namespace {

constexpr int kJointRounds = 11;
constexpr int kSaveRounds = 11;
constexpr int kSavingNodes = 3;

// With one job for all nodes or one on each, whose saves share the disk and the cores in the same way.
double milliseconds_to_save(const JointLab& lab, bool is_joint, bool vacates) {
  output_of(lab.shell("rm -f ready; sync"));
  Args ids;
  while (std::ssize(ids) < (is_joint ? 1 : kSavingNodes)) {
    ids.push_back(lab.start_job(
        is_joint ? kSavingNodes : 1,
        fmt::format("{} payload touch 1024 mark ready hold", is_joint ? "bridle launch -n 3" : ""),
        {"--slots", "2"}));
  }
  if (!eventually([&] { return lab.lines("ready").size() == kSavingNodes; })) {
    throw std::runtime_error("the jobs did not fill their memory");
  }
  const std::string each = fmt::format("echo {} | xargs -n 1 -P 0 bridle ", fmt::join(ids, " "));
  const double taken = milliseconds_for([&] {
    output_of(lab.shell(each + (vacates ? "checkpoint --vacate" : "checkpoint"), {.timeout = Seconds(600)}));
  });
  output_of(lab.shell(vacates ? "true" : each + "kill"));
  // The agents may still be clearing up there.
  output_of(lab.shell(each + "checkpoints rm; until rm -rf ../lab/checkpoints/*; do :; done"));
  return taken;
}

Figures compare_saves(const JointLab& lab, bool vacates) {
  Figure save{.what = fmt::format("{} a job of 1 GiB on each of 3 nodes", vacates ? "Vacating" : "Saving"),
              .unit = "ms",
              .floor_what = "the slowest of 3 jobs"};
  // The time to fill the page cache varies twofold between runs, so there are many, and each kind goes first
  // in turn.
  for (int run = 0; run < 2 * kSaveRounds; ++run) {
    const bool is_joint = run % 4 == 1 || run % 4 == 2;
    (is_joint ? save.samples : save.floor).push_back(milliseconds_to_save(lab, is_joint, vacates));
  }
  return {save,
          {"That, against the slowest node's own", "x", ratios(save.samples, save.floor),
           Goal{Goal::kMedianAtMost, 1.25}}};
}

// Microseconds, and megabytes a second.
std::pair<double, double> ping_pong(const JointLab& lab, const Args& options) {
  // Each rank may have either core, since both nodes would choose the same.
  lab.await_end(lab.submit(
      join(options, {"--nodes", "2", "--slots", "2", "-o", "figures", "--", "env",
                     "OMPI_MCA_mpi_yield_when_idle=0", "bridle", "launch", "-n", "2", "./ping_pong"})));
  const std::string text = lab.read("figures");
  const auto words = split(text);
  return {std::stod(std::string(words.at(0))), std::stod(std::string(words.at(1)))};
}

Figures compare_networks(const JointLab& lab, const std::string& link) {
  Figure latency{.what = "MPI latency, " + link, .unit = "us", .floor_what = "the host's network"};
  Figure bandwidth{.what = "MPI bandwidth, " + link, .unit = "MB/s", .floor_what = "the host's network"};
  for (int round = 0; round < kJointRounds; ++round) {
    std::tie(latency.floor.emplace_back(), bandwidth.floor.emplace_back()) = ping_pong(lab, {});
    std::tie(latency.samples.emplace_back(), bandwidth.samples.emplace_back()) =
        ping_pong(lab, {"--checkpoint", "criu"});
  }
  return {latency,
          bandwidth,
          {"That bandwidth, against the host's", "x", ratios(bandwidth.samples, bandwidth.floor),
           Goal{Goal::kMedianAtLeast, 0.8}}};
}

}  // namespace

Figures bench_joint_save() {
  const JointLab lab(kSavingNodes);
  Figures figures = compare_saves(lab, false);
  std::ranges::move(compare_saves(lab, true), std::back_inserter(figures));
  return figures;
}

Figures bench_private_network() {
  const JointLab lab(2);
  output_of(lab.run({"mpicc.openmpi", "-O2", "-o", "ping_pong", bench_file("ping_pong.c")}));
  Figures figures = compare_networks(lab, "bare veth");
  for (const char* node : {"node1", "node2"}) {
    output_of(lab.run(lab.inside(node, {"/usr/sbin/tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate",
                                        "10gbit", "burst", "256k", "latency", "20ms"})));
  }
  std::ranges::move(compare_networks(lab, "10 Gbit/s"), std::back_inserter(figures));
  return figures;
}

}  // namespace bridle::test
