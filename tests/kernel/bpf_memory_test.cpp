#include <sys/mman.h>

#include <thread>

#include "common/util/files.h"
#include "tests/kernel/sampler_fixture.h"

namespace bridle::test {
namespace {

using namespace std::chrono_literals;

class BpfMemory : public BpfSampler {
 protected:
  [[nodiscard]] double peak_of(const auto& work) const { return in_mebibytes(run(work).usage.peak_memory); }

  // The job's memory as its integral grows.
  [[nodiscard]] double mebibytes_by_integral() const {
    const Instant start = instant_now();
    const double before = checked(sampler->finish(cgroup.group())).usage.memory_byte_seconds.value();
    std::this_thread::sleep_for(200ms);
    const double after = checked(sampler->finish(cgroup.group())).usage.memory_byte_seconds.value();
    return in_mebibytes(Bytes{static_cast<int64_t>((after - before) / to_seconds(instant_now() - start))});
  }

  [[nodiscard]] bool settles_at(double expected) const {
    return eventually([&] { return std::abs(mebibytes_by_integral() - expected) < 2; }, 5s);
  }
};

void spike(int advice) {
  const size_t size = mebibytes(300).count;
  auto* memory =
      static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(memory, size, advice);
  for (size_t offset = 0; offset < size; offset += getpagesize()) {
    memory[offset] = 1;
  }
  munmap(memory, size);
}

TEST_F(BpfMemory, SeesASpikeThatIsFreedAtOnce) {
  EXPECT_NEAR(peak_of([] { spike(MADV_NOHUGEPAGE); }), 300, 15);
}

TEST_F(BpfMemory, SeesASpikeOfHugePages) {
  EXPECT_NEAR(peak_of([] { spike(MADV_HUGEPAGE); }), 300, 15);
}

TEST_F(BpfMemory, SeesASpikeThatEndsInExit) { EXPECT_NEAR(peak_of(payload({"touch", "300"})), 300, 15); }

TEST_F(BpfMemory, SumsProcesses) {
  EXPECT_NEAR(peak_of(Args{"sh", "-c",
                           R"("$0" touch 50 mark "$1" await "$2" & "$0" share 70 mark "$2" await "$1"; wait)",
                           payload({})[0], sandbox.path("a"), sandbox.path("b")}),
              120, 6);
}

TEST_F(BpfMemory, LeavesOutPageCacheAndCountsForkedPagesOnce) {
  const std::string file = sandbox.path("file");
  const SampledUsage usage =
      run(payload({"write", file, "100", "touch", "200", "fork", "8", "read", file})).usage;
  EXPECT_GE(usage.counters.read, mebibytes(100));
  EXPECT_NEAR(in_mebibytes(usage.peak_memory), 200, 10);
}

TEST_F(BpfMemory, LeavesOutAMappedFile) {
  const std::string file = sandbox.path("file");
  ASSERT_EQ(run_command(payload({"write", file, "100"})).status, 0);
  const SampledUsage usage =
      run([&] {
        const Fd fd = checked(open_file(file, O_RDONLY));
        const size_t size = mebibytes(100).count;
        munmap(mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd.get(), 0), size);
      }).usage;
  EXPECT_GT(usage.largest_process.value().memory, mebibytes(95));
  EXPECT_LT(usage.peak_memory.value(), mebibytes(10));
}

TEST_F(BpfMemory, CountsLockedMemory) {
  const double peak = peak_of([] {
    for (int mapping = 0; mapping < 2; ++mapping) {
      const int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_LOCKED;
      std::ignore = mmap(nullptr, mebibytes(20).count, PROT_READ | PROT_WRITE, flags, -1, 0);
    }
  });
  EXPECT_NEAR(peak, 40, 4);
}

TEST_F(BpfMemory, GivesTheBriefestJobASmallPeak) {
  EXPECT_THAT(peak_of(Args{"true"}), testing::AllOf(testing::Gt(0), testing::Lt(8)));
}

TEST_F(BpfMemory, HasNoPeakWithoutAMemoryCgroup) {
  const TestCgroup other;
  checked(sampler->watch({.group = other.group(), .directory = other.job().directory}));
  Child leader(payload({"touch", "10"}));
  lead(leader, other);
  EXPECT_FALSE(finish(leader, other).usage.peak_memory);
}

TEST_F(BpfMemory, IntegratesWhatASleepingJobStillHolds) {
  Child leader(payload({"touch", "20", "touch", "100", "free", "mark", sandbox.path("ready"), "hold"}));
  lead(leader, cgroup);
  await_file("ready");
  EXPECT_TRUE(settles_at(20));

  Child visitor(payload({"touch", "60"}));
  cgroup.add(visitor.pid());
  visitor.start();
  visitor.await_exit();
  EXPECT_TRUE(settles_at(20)) << "a process that has exited holds nothing";
}

TEST_F(BpfMemory, DoesNotSumNestedJobsThatRanOneAfterAnother) {
  Child leader(payload({"touch", "10", "mark", sandbox.path("ready"), "hold"}));
  lead(leader, cgroup);
  await_file("ready");
  for (int round = 0; round < 3; ++round) {
    const TestCgroup nested(&cgroup);
    checked(sampler->watch(nested.job()));
    Child inner(payload({"touch", "50", "sleep", "0.05"}));
    lead(inner, nested);
    EXPECT_NEAR(in_mebibytes(finish(inner, nested).usage.peak_memory), 50, 3);
    sampler->forget(nested.group());
  }
  EXPECT_NEAR(in_mebibytes(measure(cgroup).usage.peak_memory), 60, 3);
  EXPECT_TRUE(settles_at(10));
}

TEST_F(BpfMemory, ReportsSwapApart) {
  if (keyed_number(checked(read_file("/proc/meminfo")), "SwapTotal:") == 0) {
    GTEST_SKIP() << "this host has no swap; the VM has";
  }
  cgroup.limit_memory(mebibytes(40), mebibytes(200));
  const SampledUsage usage = run(payload({"touch", "100"})).usage;
  EXPECT_NEAR(in_mebibytes(usage.peak_memory), 38, 4);
  EXPECT_THAT(in_mebibytes(usage.peak_swap), testing::AllOf(testing::Gt(58), testing::Lt(104)));
}

}  // namespace
}  // namespace bridle::test
