// What it costs a job to have its files followed.
#include <fmt/format.h>

#include "tests/bench/rows.h"

namespace bridle::test {
namespace {

// By the job's own clock. One that is followed has been saved first, so that its journal is being written.
double milliseconds_in_a_job(const Agent& agent, const std::string& work, bool followed) {
  output_of(agent.shell("rm -rf job ready go took; mkdir job; sync -f ."));
  const std::string script = fmt::format(
      "payload mark ready await go; cd job; began=$(date +%s%N); {}; echo $(($(date +%s%N) - began)) "
      ">../took",
      work);
  const std::string id = agent.detach(join(followed ? Args{"--checkpoint", "criu"} : Args(),
                                           {"--output", "/dev/null", "bash", "-ec", script}));
  agent.await_pid("ready");
  if (followed) {
    output_of(agent.bridle({"checkpoint", id}));
  }
  agent.write("go", "");
  output_of(agent.bridle({"wait", id}));
  return std::stod(agent.read("took")) / 1e6;
}

Figures compare(const Agent& agent, const std::string& what, const std::string& work) {
  constexpr int kRounds = 21;
  Samples plain;
  Samples followed;
  for (int round = 0; round < 2 * kRounds; ++round) {
    const bool is_followed = round % 4 == 1 || round % 4 == 2;
    (is_followed ? followed : plain).push_back(milliseconds_in_a_job(agent, work, is_followed));
  }
  return {{what + ", in a checkpointable job", "ms", followed, {}, "in a plain job", plain},
          {"How much slower that is", "%", percent_over(followed, plain), Goal{Goal::kMedianAtMost, 3}}};
}

}  // namespace

Figures bench_following() {
  const Agent agent;
  output_of(agent.shell(R"(for unit in $(seq 60); do
      printf '#include <stdio.h>\nint f%d(void) { return puts("%d"); }\n' $unit $unit >u$unit.c
    done
    printf '%s\n' 'VPATH = ..' 'all.a: $(patsubst ../%.c,%.o,$(wildcard ../*.c)); ar rc $@ $^' >Makefile)"));
  Figures figures = compare(agent, "A build of 60 files",
                            fmt::format("make -s -f ../Makefile -j{} CFLAGS=-O2", core_count()));
  for (Figure& figure : compare(agent, "Writing 10,000 small files", R"(python3 -Sc '
for number in range(10000):
    with open(f"result{number}", "w") as file: print(*range(100), file=file)')")) {
    figures.push_back(std::move(figure));
  }
  return figures;
}

}  // namespace bridle::test
