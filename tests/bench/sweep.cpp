// Times one sweep of 5,000 sleeping processes by each sampler, beside a bare read of /proc. Needs root.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "bpf/proc_files.h"
#include "bpf/sampler.h"
#include "common/base/files.h"
#include "tests/support/checked.h"
#include "tests/support/sandbox.h"
#include "tests/support/test_cgroup.h"

namespace bridle::test {
namespace {

constexpr size_t kProcesses = 5000;
constexpr size_t kRounds = 21;

class Timings {
 public:
  void time(const std::function<void()>& work) {
    const Instant start = instant_now();
    work();
    milliseconds_.push_back(to_seconds(instant_now() - start) * std::milli::den);
    std::ranges::sort(milliseconds_);
  }

  [[nodiscard]] double median() const { return milliseconds_[milliseconds_.size() / 2]; }

  [[nodiscard]] std::string json() const {
    return fmt::format(R"({{"median_ms": {:.3f}, "min_ms": {:.3f}, "max_ms": {:.3f}}})", median(),
                       milliseconds_.front(), milliseconds_.back());
  }

 private:
  std::vector<double> milliseconds_;
};

// The least that a sampler could do: one read of each file, and no parsing.
void read_proc(const std::set<pid_t>& pids) {
  std::array<char, 4096> buffer;
  for (const pid_t pid : pids) {
    for (const char* name : {"stat", "statm", "io"}) {
      const Fd file = checked(open_file(fmt::format("/proc/{}/{}", pid, name), O_RDONLY));
      checked(static_cast<int>(read(file.get(), buffer.data(), buffer.size())), "read");
    }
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

void compare(Sampler& bpf) {
  const auto proc = open_proc_sampler();
  const TestCgroup cgroup;
  checked(bpf.watch(cgroup.job()));
  checked(proc->watch(cgroup.job()));
  Child leader(fork_sleepers);
  cgroup.add(leader.pid());
  leader.start();
  std::set<pid_t> pids;
  if (!eventually([&] { return (pids = list_processes(cgroup.job().directory)).size() == kProcesses; })) {
    throw std::runtime_error(fmt::format("could start only {} processes", pids.size()));
  }

  // They take turns, so that each meets the same load, and caches that the others have filled.
  Timings by_bpf;
  Timings by_files;
  Timings by_proc;
  for (size_t round = 0; round < kRounds; ++round) {
    by_bpf.time([&] { sweep(bpf, cgroup.group()); });
    by_files.time([&] { read_proc(pids); });
    by_proc.time([&] { sweep(*proc, cgroup.group()); });
  }
  fmt::print(R"({{"processes": {}, "rounds": {}, "bpf": {}, "proc_files": {}, "proc_sampler": {}, )"
             R"("proc_files_over_bpf": {:.1f}}}{})",
             kProcesses, kRounds, by_bpf.json(), by_files.json(), by_proc.json(),
             by_files.median() / by_bpf.median(), '\n');
}

int run_benchmark() {
  const Sandbox sandbox;
  const PinPlace place{.instance = fmt::format("bench-{}", getpid()),
                       .private_mount = sandbox.root() / "bpf"};
  int status = 0;
  try {
    compare(*checked(open_bpf_sampler(place)));
  } catch (const std::exception& error) {
    fmt::print(stderr, "bench_sweep: {}\n", error.what());
    status = 1;
  }
  remove_bpf_pins(place);
  return status;
}

}  // namespace
}  // namespace bridle::test

int main() { return bridle::test::run_benchmark(); }
