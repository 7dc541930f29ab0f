// What only the BPF sampler can do: exact counts, strays, and going on without the agent.
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <deque>
#include <thread>

#include "bpf/pin_directory.h"
#include "common/util/files.h"
#include "tests/kernel/sampler_fixture.h"

namespace bridle::test {
namespace {

using namespace std::chrono_literals;
using testing::FieldsAre;
using testing::HasSubstr;

bool is_readable(int fd) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  return poll(&wanted, 1, 0) == 1;
}

TEST_F(BpfSampler, CountsEveryBriefProcessOnceWhileBeingRead) {
  Child leader(payload({"fork", "4", "brief", "500"}));
  const Instant before = instant_now();
  lead(leader, cgroup);
  int64_t most_faults = 0;
  while (!cgroup.is_empty()) {
    most_faults = std::max(most_faults, measure(cgroup).usage.counters.minor_faults.value());
  }
  const Measurement end = finish(leader, cgroup);
  rusage expected{};
  leader.reap(&expected);
  EXPECT_EQ(end.usage.processes, 2005);
  EXPECT_EQ(end.usage.counters.minor_faults, expected.ru_minflt);
  EXPECT_LE(most_faults, expected.ru_minflt);
  EXPECT_GT(end.usage.counters.voluntary_switches, 0);
  EXPECT_LE(end.usage.counters.voluntary_switches, expected.ru_nvcsw);
  EXPECT_GT(end.leader_exit.value().time, before);
  EXPECT_LT(end.leader_exit.value().time, instant_now());
}

TEST_F(BpfSampler, SumsThreadsThatDieTogetherForTheBusiestProcess) {
  Child large(payload({"name", "large", "touch", "30", "spin", "0.4"}));
  Child busy(payload({"name", "busy", "threads", "8", "spin", "500"}));
  lead(large, cgroup);
  large.await_exit();
  const Duration to_beat = measure(cgroup).usage.busiest_process.value().cpu.value() + 100ms;
  cgroup.add(busy.pid());
  busy.start();
  ASSERT_TRUE(eventually([&] {
    const ProcessUsage live = measure(cgroup).live_processes.at(0);
    return live.cpu > to_beat && live.threads == 8 && live.state == "R";
  }));
  kill(busy.pid(), SIGKILL);
  const SampledUsage usage = finish(busy, cgroup).usage;
  EXPECT_EQ(usage.processes, 2);
  EXPECT_EQ(usage.busiest_process.value().name, "busy");
  EXPECT_GT(usage.busiest_process.value().cpu, to_beat);
  EXPECT_EQ(usage.largest_process.value().pid, large.pid());
  EXPECT_NEAR(in_mebibytes(usage.largest_process.value().memory), 32, 4);
}

TEST_F(BpfSampler, GoesOnMeasuringWhileNoAgentRuns) {
  Child leader(payload({"await", sandbox.path("go"), "brief", "50", "touch", "60", "free", "exit", "6"}));
  lead(leader, cgroup);
  sampler.reset();
  sandbox.write("go", "");
  rusage expected{};
  leader.reap(&expected);

  open_sampler();
  checked(sampler->watch(cgroup.job()));
  const Measurement end = checked(sampler->finish(cgroup.group()));
  EXPECT_EQ(end.leader_exit.value().wait_status, W_EXITCODE(6, 0));
  EXPECT_EQ(end.usage.processes, 51);
  EXPECT_EQ(end.usage.counters.minor_faults, expected.ru_minflt);
  EXPECT_GT(end.usage.peak_memory, mebibytes(45));
}

TEST_F(BpfSampler, ReplacesPinsOfAnotherLayoutAndAdmitsWhatWasLost) {
  Child leader(payload({"await", sandbox.path("go"), "exit", "6"}));
  lead(leader, cgroup);
  sampler.reset();
  const std::string pins = checked(make_pin_directory(place));
  const std::string current = checked(list_directories(pins)).at(0);
  std::filesystem::rename(pins + "/" + current, pins + "/v0");

  open_sampler();
  EXPECT_THAT(checked(list_directories(pins)), testing::ElementsAre(current));
  checked(sampler->watch(cgroup.job()));
  checked(sampler->mark_leader(cgroup.group(), leader.pidfd()));
  sandbox.write("go", "");
  const Measurement end = finish(leader, cgroup);
  EXPECT_EQ(end.leader_exit.value().wait_status, W_EXITCODE(6, 0));
  EXPECT_FALSE(end.usage.processes);
  EXPECT_FALSE(end.usage.peak_memory);

  sampler->dismantle();
  EXPECT_FALSE(std::filesystem::exists(pins));
  EXPECT_FALSE(std::filesystem::exists(place.private_mount));
}

TEST_F(BpfSampler, CountsAnotherInstancesJobBeneathItsOwn) {
  const PinPlace other_place{.instance = place.instance + "-b", .private_mount = place.private_mount + "-b"};
  const auto other = checked(open_bpf_sampler(other_place));
  const TestCgroup beneath(&cgroup);
  WatchedJob job = beneath.job();
  job.parent.reset();
  checked(other->watch(job));
  Child leader(payload({"brief", "3", "touch", "40", "sleep", "0.1"}));
  cgroup.add(leader.pid());
  beneath.add(leader.pid());
  leader.start();
  for (const SampledUsage& usage : {finish(leader, cgroup).usage, checked(other->finish(job.group)).usage}) {
    EXPECT_EQ(usage.processes, 4);
    EXPECT_NEAR(in_mebibytes(usage.peak_memory), 40, 2);
  }
  EXPECT_FALSE(sampler->had_strays(cgroup.group()));
  other->dismantle();
}

TEST_F(BpfSampler, NestsSixteenDeepAndRefusesMore) {
  std::deque<TestCgroup> nested;
  for (int depth = 2; depth <= 16; ++depth) {
    checked(sampler->watch(nested.emplace_back(nested.empty() ? &cgroup : &nested.back()).job()));
  }
  EXPECT_THAT(sampler->watch(TestCgroup(&nested.back()).job()).error().message, HasSubstr("16 deep"));
  Child leader(payload({"brief", "2"}));
  cgroup.add(leader.pid());
  lead(leader, nested.back());
  EXPECT_EQ(finish(leader, nested.back()).usage.processes, 3);
  EXPECT_EQ(measure(cgroup).usage.processes, 3);
  EXPECT_FALSE(is_readable(sampler->stray_alarm())) << "a move into a nested job is no escape";
  while (!nested.empty()) {
    nested.pop_back();
  }
}

TEST_F(BpfSampler, FindsAStrayAndTheChildrenItForkedWhileNoAgentRan) {
  const TestCgroup elsewhere;
  const TestCgroup nested(&cgroup);
  checked(sampler->watch(nested.job()));
  Child leader(payload({"await", sandbox.path("go"), "fork", "1", "mark", sandbox.path("child"), "hold"}));
  lead(leader, nested);
  EXPECT_FALSE(is_readable(sampler->stray_alarm()));
  EXPECT_THAT(checked(sampler->find_strays()), testing::IsEmpty());
  sampler.reset();
  elsewhere.add(leader.pid());
  sandbox.write("go", "");
  const pid_t child = sandbox.await_pid("child");

  open_sampler();
  EXPECT_TRUE(is_readable(sampler->stray_alarm()));
  EXPECT_TRUE(sampler->had_strays(cgroup.group()));
  EXPECT_THAT(checked(sampler->find_strays()),
              testing::UnorderedElementsAre(FieldsAre(leader.pid(), nested.group()),
                                            FieldsAre(child, nested.group())));
  sampler->acknowledge_strays();
  nested.add(leader.pid());
  nested.add(child);
  EXPECT_FALSE(is_readable(sampler->stray_alarm()));
  EXPECT_THAT(checked(sampler->find_strays()), testing::IsEmpty());
  EXPECT_EQ(measure(nested).usage.processes, 2);

  cgroup.add(child);
  EXPECT_TRUE(is_readable(sampler->stray_alarm()));
  EXPECT_THAT(checked(sampler->find_strays()), testing::ElementsAre(FieldsAre(child, nested.group())));
}

TEST_F(BpfSampler, ReportsPidsAsAnAgentInAPidNamespaceSeesThem) {
  const auto agent = [&] {
    checked(unshare(CLONE_NEWNS), "unshare");
    checked(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "mount");
    checked(mount("proc", "/proc", "proc", 0, nullptr), "mount");
    open_sampler();
    Child leader(payload({"hold"}));
    lead(leader, cgroup);
    const ProcessUsage live = measure(cgroup).live_processes.at(0);
    kill(leader.pid(), SIGTERM);
    const Measurement end = finish(leader, cgroup);
    sandbox.write("seen",
                  fmt::format("{} {} {} {}", live.pid, live.parent_pid.value(),
                              end.usage.busiest_process.value().pid, end.leader_exit.value().wait_status));
  };
  Child outside([&] {
    checked(unshare(CLONE_NEWPID), "unshare");
    Child init(agent);
    init.start();
    init.reap();
  });
  outside.start();
  outside.reap();
  EXPECT_EQ(sandbox.read("seen"), fmt::format("2 1 2 {}", SIGTERM));
}

TEST(BpfLoading, WithoutPrivilegeSaysWhatIsNeededAndLeavesNothing) {
  const Sandbox sandbox;
  const PinPlace place{.instance = fmt::format("test-{}", getpid()), .private_mount = sandbox.path("bpf")};
  Child user([&] {
    checked(setuid(54321), "setuid");
    sandbox.write("error", open_bpf_sampler(place).error().message);
  });
  user.start();
  user.reap();
  EXPECT_THAT(sandbox.read("error"), HasSubstr("root"));
  EXPECT_FALSE(sandbox.exists("bpf"));
}

}  // namespace
}  // namespace bridle::test
