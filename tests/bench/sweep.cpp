// Times one sweep of 5,000 sleeping processes by each sampler, beside a bare read of /proc.
#include <fmt/format.h>

#include <array>

#include "bpf/sampler.h"
#include "common/util/cgroup_files.h"
#include "common/util/files.h"
#include "tests/bench/rows.h"
#include "tests/support/checked.h"
#include "tests/support/test_cgroup.h"

namespace bridle::test {
namespace {

constexpr size_t kProcesses = 5000;
constexpr size_t kSweepRounds = 21;

std::vector<std::string> proc_files_of(const std::vector<pid_t>& pids) {
  std::vector<std::string> paths;
  for (const pid_t pid : pids) {
    for (const char* name : {"stat", "statm", "io"}) {
      paths.push_back(fmt::format("/proc/{}/{}", pid, name));
    }
  }
  return paths;
}

// The least that a sampler could do: one read of each file, and no parsing.
void read_proc(const std::vector<std::string>& paths) {
  std::array<char, 4096> buffer;
  for (const std::string& path : paths) {
    const int file = checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open");
    checked(static_cast<int>(read(file, buffer.data(), buffer.size())), "read");
    close(file);
  }
}

void sweep(Sampler& sampler, GroupId group) {
  const size_t seen = checked(sampler.measure(std::array{group})).at(group).live_processes.size();
  if (seen != kProcesses) {
    throw std::runtime_error(fmt::format("the {} sampler saw {} processes", sampler.name(), seen));
  }
}

void fork_sleepers() {
  for (size_t count = 1; count < kProcesses; ++count) {
    if (checked(fork(), "fork") == 0) {
      break;
    }
  }
  constexpr unsigned kLifetimeSeconds = 300;
  sleep(kLifetimeSeconds);
}

Figures compare_sweeps(Sampler& bpf) {
  const auto proc = open_proc_sampler();
  const TestCgroup cgroup;
  checked(bpf.watch(cgroup.job()));
  checked(proc->watch(cgroup.job()));
  Child leader(fork_sleepers);
  cgroup.add(leader.pid());
  leader.start();
  std::vector<pid_t> pids;
  if (!eventually([&] { return (pids = cgroup_processes(cgroup.job().directory)).size() == kProcesses; })) {
    throw std::runtime_error(fmt::format("could start only {} processes", pids.size()));
  }
  const std::vector<std::string> paths = proc_files_of(pids);

  // They take turns, so that each meets the same load, and caches that the others have filled.
  Figure by_bpf{.what = "Sweep of 5,000 processes by BPF", .unit = "ms", .floor_what = "reading /proc"};
  Figure by_proc{.what = "The same by the /proc sampler", .unit = "ms"};
  Figure ratio{
      .what = "Reading /proc over the BPF sweep", .unit = "x", .goal = Goal{Goal::kMedianAtLeast, 30}};
  for (size_t round = 0; round < kSweepRounds; ++round) {
    by_bpf.samples.push_back(milliseconds_for([&] { sweep(bpf, cgroup.group()); }));
    by_bpf.floor.push_back(milliseconds_for([&] { read_proc(paths); }));
    by_proc.samples.push_back(milliseconds_for([&] { sweep(*proc, cgroup.group()); }));
    ratio.samples.push_back(by_bpf.floor.back() / by_bpf.samples.back());
  }
  return {by_bpf, ratio, by_proc};
}

}  // namespace

Figures bench_sweep() {
  const Sandbox sandbox;
  const PinPlace place{.instance = fmt::format("bench-{}", getpid()),
                       .private_mount = sandbox.root() / "bpf"};
  try {
    Figures figures = compare_sweeps(*checked(open_bpf_sampler(place)));
    remove_bpf_pins(place);
    return figures;
  } catch (const std::exception&) {
    remove_bpf_pins(place);
    throw;
  }
}

}  // namespace bridle::test
