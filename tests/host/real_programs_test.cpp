// Real programs run unharmed under limits, and are measured as GNU time measures them.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "tests/support/agent.h"

namespace bridle::test {
namespace {

// Runs `command` under GNU time, inside a job, and compares the two accounts. Returns the record.
Json expect_agreement_with_gnu_time(const Agent& agent, const Args& command) {
  const Outcome outcome = agent.bridle(
      join({"run", "--mem", "1G", "--pids", "200", "time", "-f", "%U %S %R", "-o", "times"}, command));
  EXPECT_EQ(outcome.status, 0) << outcome;
  double user = 0;
  double system = 0;
  double faults = 0;
  std::istringstream(agent.read("times")) >> user >> system >> faults;
  // GNU time cuts each figure down to hundredths, and leaves out its own start, which is slow in the VM.
  const double cpu = user + system + 0.01;
  Json job = agent.last_record();
  EXPECT_GE(cpu, 0.9) << "too brief to compare";
  EXPECT_NEAR(job["cpu_seconds"], cpu, 0.02 * cpu + (in_vm() ? 0.25 : 0));
  EXPECT_GE(job["minor_faults"], faults);
  return job;
}

// Repeats a shell command until it has used enough CPU time for a comparison, however fast the host is.
Args repeated_for_a_while(const std::string& command) {
  const std::string ticks_of_children = "read -ra stat </proc/$$/stat; ((stat[15] + stat[16] >= $0))";
  return {"bash", "-c", fmt::format("until {}; do {} || exit; done", ticks_of_children, command),
          in_vm() ? "600" : "150"};
}

TEST(RealPrograms, AParallelCompile) {
  Agent agent;
  for (const char* unit : {"a", "b", "c"}) {
    agent.write(fmt::format("{}.c", unit),
                fmt::format("#include <stdio.h>\nvoid {0}(void) {{ puts(\"{0}\"); }}\n", unit));
  }
  agent.write("all.c", "void a(void), b(void), c(void);\nint main(void) { a(); b(); c(); }\n");
  agent.write("Makefile", "CFLAGS = -O2\nall: all.o a.o b.o c.o\n");
  const Json job = expect_agreement_with_gnu_time(agent, repeated_for_a_while("make -B -j4"));
  EXPECT_EQ(output_of(agent.run({"./all"})), "a\nb\nc");
  EXPECT_GE(job["processes"], 15);
}

TEST(RealPrograms, XzWithTwoThreads) {
  Agent agent;
  output_of(agent.shell("seq 150000 >data"));
  const Json job =
      expect_agreement_with_gnu_time(agent, repeated_for_a_while("xz -T2 --block-size=256KiB -fk data"));
  EXPECT_EQ(agent.shell("xz -dc data.xz | cmp - data").status, 0);
  EXPECT_EQ(job["busiest_process"]["name"], "xz");
}

TEST(RealPrograms, PythonMultiprocessing) {
  Agent agent;
  agent.write("pool.py", R"(
import multiprocessing, time
def work(number):
    until = time.process_time() + 0.25
    while time.process_time() < until:
        sum(range(10000))
    return number
with multiprocessing.Pool(3) as pool:
    assert sum(pool.map(work, range(6))) == 15
)");
  EXPECT_EQ(expect_agreement_with_gnu_time(agent, {"python3", "pool.py"})["processes"], 5);
}

TEST(RealPrograms, StressNg) {
  Agent agent;
  const Json job = expect_agreement_with_gnu_time(
      agent, repeated_for_a_while("stress-ng -q --cpu 2 --cpu-method int64 --cpu-ops 400 --vm 1 "
                                  "--vm-bytes 32M --vm-populate --vm-method write64 --vm-ops 4"));
  EXPECT_GE(job["peak_memory_bytes"], 32 << 20);

  // It starts its workers again when the kernel kills them, and would never notice the limit.
  EXPECT_EQ(agent
                .bridle({"run", "--mem", "64M", "stress-ng", "--vm", "1", "--vm-bytes", "256M",
                         "--vm-populate", "-t", "600"})
                .status,
            137);
  EXPECT_EQ(agent.last_record()["reason"], "memory");
}

TEST(RealPrograms, AScriptOfBriefProcessesIsCountedInFull) {
  Agent agent;
  const int count = in_vm() ? 200 : 2000;
  const Outcome outcome = agent.bridle(
      {"run", "bash", "-c", fmt::format("for ((i = 0; i < {}; i++)); do /bin/true; done; times", count)});
  double cpu = 0;
  std::istringstream times(output_of(outcome));
  char unit = 0;
  for (double minutes = 0, seconds = 0; times >> minutes >> unit >> seconds >> unit;) {
    cpu += 60 * minutes + seconds;
  }
  const Json job = agent.last_record();
  EXPECT_EQ(job["processes"], count + 1);
  EXPECT_NEAR(job["cpu_seconds"], cpu, 0.02 * cpu);
}

}  // namespace
}  // namespace bridle::test
