// Drives the agent's life cycle and scheduler without root. Jobs are real processes, but have no cgroups.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/core/event_log.h"
#include "agent/core/processes.h"
#include "agent/core/records.h"
#include "agent/lifecycle/recovery.h"
#include "agent/scheduling/scheduler.h"
#include "common/util/pidfd.h"
#include "tests/support/checked.h"

namespace bridle::agent {
namespace {

using namespace std::chrono_literals;
using test::checked;
using testing::ElementsAre;

struct NoCheckpoints final : Checkpointer {
  void restore_or_launch(const JobPtr& /*job*/, const Done& launch) override { launch(); }
  void resume_saves(const JobPtr& /*job*/) override {}
  void save(const JobPtr& /*job*/, const Verdict& /*verdict*/) override { ADD_FAILURE(); }
  void follow_order(const JobPtr& /*job*/) override { ADD_FAILURE(); }
  void judge_exit(const JobPtr& /*job*/, const Done& done) override { done(); }
  void retire_images(const JobPtr& /*job*/, const Done& done) override { done(); }
};

struct TestAgent {
  explicit TestAgent(const std::string& directory)
      : core{.instance = {.state_directory = directory},
             .log = Log(false),
             .layout = checked(cgroup::Layout::discover()),
             .own_position = checked(checked(cgroup::Layout::discover()).position_of(getpid())),
             .store = checked(NodeStore::open(directory + "/jobs.db")),
             .loop = checked(EventLoop::create())} {
    core.settings.node = {.cpus = Cpus::whole(1), .when_full = WhenFull::kWait};
    lifecycle.checkpointer = &checkpoints;
    start_scheduling(scheduler);
    checked(recover(lifecycle));
  }

  void run_until(const std::function<bool()>& condition) {
    for (const Instant deadline = instant_now() + 30s; !condition() || core.workers.busy();) {
      ASSERT_LT(instant_now(), deadline);
      const Watch turn = core.loop.after(1ms, [&] { core.loop.quit(); });
      checked(core.loop.run());
    }
  }

  Core core;
  Launcher launcher{core};
  Accounting accounting{core, open_proc_sampler()};
  Status allocation;
  Lifecycle lifecycle{core, launcher, accounting, [this](const AllocationOrder& order) {
                        return Prepared{.leader = *order.leader, .status = allocation};
                      }};
  NoCheckpoints checkpoints;
  Scheduler scheduler{core, lifecycle};
};

class LifeCycle : public testing::Test {
 protected:
  LifeCycle() { agent.emplace(mkdtemp(directory.data())); }

  ~LifeCycle() override {
    for (const Fd& child : children) {
      kill_and_reap(child.get());
    }
    agent.reset();
    std::filesystem::remove_all(directory);
  }

  JobPtr submit(Limits limits = {}, JobClass job_class = JobClass::kNormal) {
    const pid_t pid = checked(fork(), "fork");
    if (pid == 0) {
      execl("/bin/sleep", "sleep", "60", nullptr);
      _exit(1);
    }
    children.push_back(checked(open_pidfd(pid)));
    limits.slots = Cpus::whole(1);
    const auto job = std::make_shared<Job>();
    job->record = {{.command = {"sleep"}, .limits = limits, .sharing = {.job_class = job_class}}};
    job->runtime = {.origin = {.guest = true}, .attempt = {.leader = checked(facts_of(pid)).ref}};
    job->runtime.was_queued = true;
    job->leader = checked(open_pidfd(pid));
    checked(agent->core.store.add(job->record, "", std::nullopt, [&] {
      job->runtime.position = {fmt::format("/none/job-{}", job->record.id.text),
                               std::vector<std::string>(cgroup::kControllers.size(), "/none")};
      return encode(job->runtime);
    }));
    agent->core.jobs.add(job);
    enter_phase(agent->lifecycle, job);
    return job;
  }

  void await_phase(const JobPtr& job, Phase phase) {
    agent->run_until([&] { return job->phase() == phase; });
  }

  JobRecord await_end(const JobId& id) {
    agent->run_until([&] { return !agent->core.jobs.find(id); });
    return checked(stored_record(agent->core, id));
  }

  static std::vector<Open<EventKind>> kinds_in(const JobRecord& record) {
    std::vector<Open<EventKind>> kinds(record.events.size());
    std::ranges::transform(record.events, kinds.begin(), &Event::action);
    return kinds;
  }

  std::string directory = "/tmp/bridle-unit.XXXXXX";
  std::vector<Fd> children;
  std::optional<TestAgent> agent;
};

TEST_F(LifeCycle, AJobAtItsTimeLimitIsEndedAndTheNextStarts) {
  const JobPtr first = submit({.wall_time = 20ms});
  const JobPtr second = submit();
  const JobRecord record = await_end(first->record.id);
  EXPECT_EQ(record.reason, EndReason::kWallTime);
  EXPECT_THAT(kinds_in(record), ElementsAre(EventKind::kStart, EventKind::kEnd, EventKind::kFinish));
  EXPECT_TRUE(has_exited(children.front().get()));
  await_phase(second, Phase::kRunning);
  EXPECT_GE(second->record.started_at, record.started_at.value() + 20ms);
}

TEST_F(LifeCycle, AHigherClassSuspendsAJobUntilItHasEnded) {
  const JobPtr normal = submit();
  await_phase(normal, Phase::kRunning);
  const JobPtr urgent = submit({}, JobClass::kExpedite);
  await_phase(urgent, Phase::kRunning);
  EXPECT_THAT(normal->record.suspended_by, ElementsAre(SuspendReason::kPreemption));
  carry_out(agent->lifecycle, {.job = urgent->record.id, .action = Action::kEnd});
  agent->run_until([&] { return normal->record.state == JobState::kRunning; });
  EXPECT_EQ(await_end(urgent->record.id).reason, EndReason::kCancelled);
}

TEST_F(LifeCycle, AStartThatFailsIsTheNodesFaultOrTheJobs) {
  agent->allocation = fail_with_code(EINVAL, "its limit");
  EXPECT_EQ(await_end(submit()->record.id).reason, EndReason::kLaunchFailed);
  EXPECT_TRUE(agent->launcher.health.is_well());

  agent->allocation = fail_with_code(EIO, "the disk");
  const JobPtr job = submit();
  agent->run_until([&] { return job->start.failures == 1 && job->phase() == Phase::kQueued; });
  EXPECT_TRUE(agent->launcher.health.has(HealthCheck::kStart));
  agent->allocation = {};
  agent->launcher.health.check_afresh();
  await_phase(job, Phase::kRunning);
}

TEST_F(LifeCycle, TheNextAgentKeepsADeadline) {
  JobPtr job = submit({.wall_time = 1h});
  await_phase(job, Phase::kRunning);
  job->record.limits.wall_time = 1ms;
  checked(save(agent->core, *job));
  const JobId id = std::exchange(job, nullptr)->record.id;
  agent.emplace(directory);
  EXPECT_EQ(await_end(id).reason, EndReason::kWallTime);
}

}  // namespace
}  // namespace bridle::agent
