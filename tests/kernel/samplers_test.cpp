// What both samplers promise, and what the /proc sampler leaves out.
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "common/util/files.h"
#include "tests/kernel/sampler_fixture.h"

namespace bridle::test {
namespace {

using namespace std::chrono_literals;

class EitherSampler : public testing::WithParamInterface<const char*>, public SamplerFixture {
 protected:
  EitherSampler() : SamplerFixture(GetParam()) {}
};

INSTANTIATE_TEST_SUITE_P(Samplers, EitherSampler, testing::Values("bpf", "proc"),
                         [](const auto& kind) { return kind.param; });

// Leaves `then` to a second thread, which starts on it once the main thread is a zombie.
void outlive_main_thread(void (*then)()) {
  std::thread([then] {
    while (checked(read_file("/proc/self/stat")).find(") Z ") == std::string::npos) {
      std::this_thread::sleep_for(1ms);
    }
    then();
  }).detach();
  syscall(SYS_exit, 3);
}

TEST_P(EitherSampler, ReportsTheLeadersStatusAndNotAChilds) {
  EXPECT_EQ(run(Args{"sh", "-c", "(exit 5); exit 42"}).leader_exit.value().wait_status, W_EXITCODE(42, 0));
}

TEST_P(EitherSampler, ReportsDeathBySignal) {
  EXPECT_EQ(run(payload({"raise", "TERM"})).leader_exit.value().wait_status, SIGTERM);
}

TEST_P(EitherSampler, ReportsTheStatusOfAThreadThatOutlivesTheMainOne) {
  const Measurement end = run([] { outlive_main_thread([] { _exit(9); }); });
  EXPECT_EQ(end.leader_exit.value().wait_status, W_EXITCODE(9, 0));
  EXPECT_EQ(end.usage.processes, 1);
}

TEST_P(EitherSampler, FollowsAThreadThatCallsExec) {
  const Measurement end = run([] { outlive_main_thread([] { execute({"sh", "-c", "exit 11"}); }); });
  EXPECT_EQ(end.leader_exit.value().wait_status, W_EXITCODE(11, 0));
  EXPECT_EQ(end.usage.processes, 1);
}

TEST_P(EitherSampler, HasTheStatusOfALeaderThatEndedBeforeItWasMarked) {
  Child leader(payload({"exit", "7"}));
  cgroup.add(leader.pid());
  leader.start();
  leader.await_exit();
  checked(sampler->mark_leader(cgroup.group(), leader.pidfd()));
  EXPECT_EQ(finish(leader, cgroup).leader_exit.value().wait_status, W_EXITCODE(7, 0));
}

TEST_P(EitherSampler, DescribesLiveProcessesWithoutZombies) {
  const std::string ready = sandbox.path("ready");
  Child leader([&] {
    if (fork() == 0) {
      _exit(0);
    }
    execute(
        payload({"name", "a) R (b", "threads", "3", "spin", "0.3", "touch", "40", "mark", ready, "hold"}));
  });
  lead(leader, cgroup);
  await_file(ready);
  Measurement now;
  ASSERT_TRUE(eventually([&] {
    now = measure(cgroup);
    return now.live_processes.size() == 1 && now.live_processes[0].state == "S";
  }));
  const ProcessUsage& process = now.live_processes[0];
  EXPECT_EQ(process.pid, leader.pid());
  EXPECT_EQ(process.parent_pid, getpid());
  EXPECT_EQ(process.name, "a) R (b");
  EXPECT_EQ(process.threads, 1);
  EXPECT_GE(process.cpu, 280ms) << "threads that have ended still count";
  EXPECT_NEAR(in_mebibytes(process.memory), 42, 4);
  EXPECT_GT(process.counters.minor_faults, 0);
  EXPECT_EQ(now.usage.busiest_process.value().pid, leader.pid());
  EXPECT_EQ(now.usage.largest_process.value().pid, leader.pid());
  EXPECT_FALSE(now.leader_exit);

  kill(leader.pid(), SIGSTOP);
  EXPECT_TRUE(eventually([&] { return measure(cgroup).live_processes.at(0).state == "T"; }));
}

TEST_P(EitherSampler, CountsTheFaultsAndWritesOfBriefChildren) {
  Child leader(payload({"brief", "200", "fork", "1", "write", sandbox.path("file"), "8"}));
  lead(leader, cgroup);
  while (!cgroup.is_empty()) {
    sampler->poll();
  }
  const Counters counters = finish(leader, cgroup).usage.counters;
  rusage expected{};
  leader.reap(&expected);
  EXPECT_EQ(counters.minor_faults, expected.ru_minflt);
  EXPECT_EQ(counters.major_faults, expected.ru_majflt);
  EXPECT_EQ(counters.written.value().count, expected.ru_oublock * 512);
  EXPECT_GE(counters.written, mebibytes(8));
}

TEST_P(EitherSampler, AddsANestedJobToTheOneAroundIt) {
  const TestCgroup nested(&cgroup);
  checked(sampler->watch(nested.job()));
  Child outer(payload({"touch", "30", "mark", sandbox.path("outer"), "hold"}));
  Child inner(payload({"share", "50", "mark", sandbox.path("inner"), "hold"}));
  lead(outer, cgroup);
  lead(inner, nested);
  await_file("outer");
  await_file("inner");
  EXPECT_TRUE(eventually([&] { return measure(cgroup).usage.peak_memory > mebibytes(78); }));
  const auto both = checked(sampler->measure(std::array{cgroup.group(), nested.group()}));
  EXPECT_EQ(both.at(cgroup.group()).live_processes.size(), 2);
  EXPECT_EQ(both.at(cgroup.group()).usage.processes, 2);
  EXPECT_NEAR(in_mebibytes(both.at(cgroup.group()).usage.peak_memory), 80, 4);
  EXPECT_EQ(both.at(nested.group()).live_processes.size(), 1);
  EXPECT_NEAR(in_mebibytes(both.at(nested.group()).usage.peak_memory), 50, 3);
}

TEST_P(EitherSampler, NamesTheProcessThatTheOomKillerChose) {
  cgroup.limit_memory(mebibytes(64), Bytes{});
  cgroup.kill_all_on_oom();
  Child hog(payload({"name", "hog", "touch", "200"}));
  Child leader(payload({"touch", "8", "mark", sandbox.path("ready"), "hold"}));
  lead(leader, cgroup);
  await_file("ready");
  cgroup.add(hog.pid());
  sampler->poll();
  hog.start();
  EXPECT_EQ(hog.reap(), SIGKILL);
  kill(leader.pid(), SIGKILL);
  const ProcessUsage victim = finish(leader, cgroup).usage.oom_victim.value();
  EXPECT_EQ(victim.pid, hog.pid());
  EXPECT_EQ(victim.name, "hog");
}

TEST_P(EitherSampler, HasNoPeakForAJobThatWasNotSampledThroughout) {
  checked(sampler->set_peak_sampling(false));
  checked(sampler->set_peak_sampling(true));
  const TestCgroup later;
  checked(sampler->watch(later.job()));
  Child first(payload({"touch", "20", "mark", sandbox.path("first"), "hold"}));
  Child second(payload({"touch", "20", "hold"}));
  lead(first, cgroup);
  lead(second, later);
  await_file("first");
  EXPECT_TRUE(eventually([&] { return measure(later).usage.peak_memory > mebibytes(19); }));
  const SampledUsage usage = measure(cgroup).usage;
  EXPECT_FALSE(usage.peak_memory);
  EXPECT_FALSE(usage.memory_byte_seconds);
  EXPECT_EQ(usage.processes, 1);
}

TEST_P(EitherSampler, ForgetsAllButTheJobsNamed) {
  const TestCgroup other;
  checked(sampler->watch(other.job()));
  sampler->forget_all_but({other.group()});
  EXPECT_FALSE(sampler->finish(cgroup.group()));
  EXPECT_EQ(checked(sampler->measure(std::array{cgroup.group(), other.group()})).size(), 1);
  sampler->forget(other.group());
  EXPECT_FALSE(sampler->finish(other.group()));
}

class ProcSampler : public SamplerFixture {
 protected:
  ProcSampler() : SamplerFixture("proc") {}
};

TEST_F(ProcSampler, KnowsNothingOfAJobThatCameAndWentUnseen) {
  Child leader(payload({"touch", "20", "exit", "3"}));
  lead(leader, cgroup);
  leader.reap();
  const Measurement end = checked(sampler->finish(cgroup.group()));
  EXPECT_FALSE(end.leader_exit);
  EXPECT_FALSE(end.usage.processes);
  EXPECT_FALSE(end.usage.peak_memory);
  EXPECT_FALSE(end.usage.counters.minor_faults);
  EXPECT_FALSE(end.usage.counters.written);
}

}  // namespace
}  // namespace bridle::test
