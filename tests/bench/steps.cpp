// Steps on another node: a key's echo, bulk data, and the start of ranks.

#include "common/util/files.h"
#include "tests/bench/daemon_use.h"
#include "tests/bench/rows.h"
#include "tests/bench/slurm.h"
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

// It types into a terminal at a typist's pace, and prints how many milliseconds each key took to come back.
constexpr std::string_view kTypist = R"py(
import os, pty, sys, time
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
while b"ready" not in os.read(terminal, 100):
    pass
for _ in range(200):
    time.sleep(0.02)
    began = time.perf_counter()
    os.write(terminal, b"x")
    while b"x" not in os.read(terminal, 100):
        pass
    print((time.perf_counter() - began) * 1000)
)py";

constexpr std::string_view kTimeLaunches = R"(for _ in {{1..40}}; do
  began=${{EPOCHREALTIME/./}}; {} true </dev/null || exit; echo $((${{EPOCHREALTIME/./}} - began))e-3
done)";

Samples numbers_in(const std::string& text) {
  Samples numbers;
  for (const std::string_view word : split(text)) {
    numbers.push_back(std::stod(std::string(word)));
  }
  return numbers;
}

// The command prints the checksum of what came through.
Figures carry_a_gibibyte(const Lab& lab, const std::string& way, const std::string& command) {
  const std::string expected = output_of(lab.shell("cksum <gibibyte"));
  std::vector<pid_t> daemons;
  for (const char* name : {"node1", "node2", "controller", "broker"}) {
    daemons.push_back(lab.await_pid(lab.file(fmt::format("{}.pid", name))));
  }
  Samples before(daemons.size());
  std::ranges::transform(daemons, before.begin(), anonymous_kibibytes);
  Samples growth(daemons.size());
  const double milliseconds = milliseconds_for([&] {
    Process copy = lab.background({"sh", "-c", command}, {.timeout = Seconds(600)});
    const auto sample = [&] {
      for (size_t index = 0; index < daemons.size(); ++index) {
        growth[index] = std::max(growth[index], (anonymous_kibibytes(daemons[index]) - before[index]) / 1024);
      }
      return !copy.running();
    };
    if (!eventually(sample, Seconds(600)) || output_of(copy.wait()) != expected) {
      throw std::runtime_error("the checksum differs");
    }
  });
  return {
      {fmt::format("1 GiB {} a step, with the same checksum", way), "MiB/s", {1024 * 1000 / milliseconds}},
      {"The most that each agent and the controller grew by", "MiB", {growth.begin(), growth.end() - 1}},
      {"The most that the broker grew by", "MiB", {growth.back()}}};
}

}  // namespace

Figures bench_steps() {
  const Lab lab({.settings = {{"nodes", "[node]\ncpus = 4\n"}}});
  const std::string id = lab.running_job({"--node", "node2", "--slots", "4", "--", "payload", "hold"});
  const std::string exec = fmt::format("bridle exec {} --", id);
  Figures figures{
      {"A key, echoed by a program on another node", "ms",
       numbers_in(output_of(lab.run({"python3", "-c", std::string(kTypist), "bridle", "exec", "--pty", id,
                                     "--", "sh", "-c", "stty raw -echo; echo ready; cat"}))),
       Goal{Goal::kMedianAtMost, 5}}};
  output_of(lab.shell("head -c 1G /dev/urandom >gibibyte; sync gibibyte"));
  for (const auto& [way, command] :
       {std::pair("into", exec + " cksum <gibibyte"), {"out of", exec + " cat gibibyte | cksum"}}) {
    std::ranges::move(carry_a_gibibyte(lab, way, command), std::back_inserter(figures));
  }
  const Samples ours = numbers_in(
      lab.must({"exec", id, "--", "bash", "-c", fmt::format(kTimeLaunches, "bridle launch --tasks 4")}));
  Slurm slurm;
  const Samples theirs =
      numbers_in(slurm.shell(fmt::format("salloc --quiet --overcommit --ntasks 4 bash -c '{}'",
                                         fmt::format(kTimeLaunches, "srun --overcommit --ntasks 4"))));
  figures.insert(
      figures.end(),
      {{"bridle launch --tasks 4 true, inside a job", "ms", ours},
       {"srun --ntasks 4 true, inside a job", "ms", theirs},
       {"srun's time over Bridle's", "x", {median(theirs) / median(ours)}, Goal{Goal::kMedianAtLeast, 3}}});
  return figures;
}

}  // namespace bridle::test
