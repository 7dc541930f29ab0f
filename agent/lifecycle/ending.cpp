#include "agent/lifecycle/ending.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "agent/core/processes.h"
#include "agent/launch/side_cgroups.h"
#include "agent/launch/virtual_node.h"
#include "agent/lifecycle/init_process.h"
#include "agent/lifecycle/running.h"
#include "agent/lifecycle/shortages.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "enforce/cgroup/members.h"

namespace bridle::agent {
namespace {

using cgroup::Reach;

constexpr Duration kFirstLook = std::chrono::microseconds(200);
constexpr Duration kLongestLook = std::chrono::seconds(2);
constexpr Duration kStuckAfter = std::chrono::seconds(5);
constexpr size_t kMostNamed = 5;

// Reading a process's name takes none of its locks.
std::string name_processes(const std::vector<pid_t>& pids) {
  std::vector<std::string> names;
  for (size_t index = 0; index < std::min(pids.size(), kMostNamed); ++index) {
    const std::string name = read_file(fmt::format("/proc/{}/comm", pids[index])).value_or("?");
    names.push_back(fmt::format("{} (pid {})", trim(name), pids[index]));
  }
  const std::string more =
      pids.size() > kMostNamed ? fmt::format(" and {} more", pids.size() - kMostNamed) : "";
  return fmt::format("{}{}", fmt::join(names, ", "), more);
}

std::vector<pid_t> members(const Job& job) {
  return job.group ? cgroup::processes(*job.group, Reach::kNestedJobsToo) : std::vector<pid_t>();
}

bool is_empty(const Job& job) {
  return job.nested.empty() && job.runtime.attempt.leader_gone && !is_being_dumped(job) &&
         !job.saving.confirming && !(job.group && cgroup::is_populated(*job.group));
}

void count_leftovers(Core& core, Job& job) {
  auto leftovers = members(job);
  std::erase(leftovers, job.record.pid.value_or(0));
  std::erase(leftovers, job.runtime.attempt.init.value_or(ProcessRef()).pid);
  for (const pid_t server :
       is_virtual_node(job) ? processes_named(job, kStepServerName) : std::vector<pid_t>()) {
    std::erase(leftovers, server);
  }
  job.record.usage.leftover_processes = std::ssize(leftovers);
  if (!leftovers.empty() && !job.runtime.attempt.end_reason && !job.runtime.vacated &&
      !(job.record.image && paging_fault(core, job.runtime.position))) {
    note(core, job,
         {.action = EventKind::kCleanUp,
          .rule = Rule::kLeftovers,
          .message =
              fmt::format("its first process left {} behind, which will be ended: {}",
                          leftovers.size() == 1 ? "1 process" : fmt::format("{} processes", leftovers.size()),
                          name_processes(leftovers)),
          .advice = "to let them finish, have the command wait for them",
          .evidence = {fact("leftover_processes", std::ssize(leftovers))}});
  }
}

Verdict end_with(const Job& outer, const Job& nested) {
  return {.job = nested.record.id,
          .action = Action::kEnd,
          .rule = Rule::kParent,
          .message = fmt::format("job {}, which it ran inside, ended", outer.record.id.text),
          .evidence = {fact("parent", outer.record.id.text)},
          .reason = EndReason::kCancelled,
          .grace = std::max(outer.runtime.attempt.kill_at.value_or(Instant()) - instant_now(), Duration(0))};
}

// Before any signal goes, or they would seem to have ended by themselves.
void decide_nested_ends(Core& core, const Job& job) {
  for (const auto& nested : core.jobs.nested_in(job)) {
    if (nested->is_active()) {
      decide_end(core, *nested, end_with(job, *nested));
      decide_nested_ends(core, *nested);
    }
  }
}

void end_nested_jobs(Lifecycle& lifecycle, const Job& job) {
  for (const auto& nested : lifecycle.core.jobs.nested_in(job)) {
    carry_out(lifecycle, end_with(job, *nested));
  }
}

void kill_everything(Core& core, const Job& job) {
  if (job.group && cgroup::is_populated(*job.group)) {
    core.log.warn_if(cgroup::kill_all(*job.group));
  }
  // Without BPF, nothing brings back a leader that was moved out of the job.
  if (job.leader) {
    std::ignore = signal_process(job.leader.get(), SIGKILL);
  }
}

void note_if_stuck(Lifecycle& lifecycle, const JobPtr& job) {
  const auto stuck = job->runtime.attempt.noted_stuck ? std::nullopt : stuck_processes(*job);
  if (stuck) {
    job->runtime.attempt.noted_stuck = true;
    carry_out(lifecycle,
              {.job = job->record.id,
               .rule = Rule::kStuck,
               .message = *stuck,
               .advice = "look for a file system or device that does not answer; the job ends when it does"});
    notify_observers(*job);
  }
}

// The kernel's alarm can come 10 ms late, which is long for a brief job, so the first looks are ours.
void keep_looking(Lifecycle& lifecycle, const JobPtr& job, Duration delay) {
  job->watches.retry =
      lifecycle.core.loop.after(delay, while_alive(job, [&lifecycle, delay](const JobPtr& due) {
                                  keep_looking(lifecycle, due, std::min(delay * 2, kLongestLook));
                                  if (due->phase() == Phase::kKilling && delay == kLongestLook) {
                                    kill_everything(lifecycle.core, *due);
                                    note_if_stuck(lifecycle, due);
                                  }
                                  look_at_ending(lifecycle, due);
                                }));
}

void await_emptiness(Lifecycle& lifecycle, const JobPtr& job) {
  end_nested_jobs(lifecycle, *job);
  if (!job->is_active()) {
    return;
  }
  job->watches.stop_time = {};
  watch_processes(lifecycle, job);
  if (job->group && !job->watches.emptied) {
    job->watches.emptied =
        watch_alarm(lifecycle.core, cgroup::state_alarm(*job->group),
                    while_alive(job, [&lifecycle](const JobPtr& due) { look_at_ending(lifecycle, due); }));
  }
  keep_looking(lifecycle, job, kFirstLook);
  if (job->leader) {
    look_at_ending(lifecycle, job);
  } else {
    on_leader_exit(lifecycle, job);
  }
}

// What a login leaves behind, such as tmux or a launcher's daemon, runs on for as long as its job does.
bool outlives_its_leader(Lifecycle& lifecycle, const JobPtr& job) {
  if (!job->runtime.origin.is_login || job->phase() != Phase::kRunning || !job->group) {
    return false;
  }
  if (!job->watches.emptied) {
    job->watches.emptied = watch_alarm(lifecycle.core, cgroup::state_alarm(*job->group),
                                       while_alive(job, [&lifecycle](const JobPtr& due) {
                                         if (!cgroup::is_populated(*due->group)) {
                                           on_leader_exit(lifecycle, due);
                                         }
                                       }));
  }
  return job->watches.emptied && cgroup::is_populated(*job->group);
}

}  // namespace

void stop_job(Lifecycle& lifecycle, const JobPtr& job) {
  decide_nested_ends(lifecycle.core, *job);
  transition(lifecycle, job, job->runtime.attempt.kill_at <= instant_now() ? Trigger::kKill : Trigger::kStop);
}

void on_leader_exit(Lifecycle& lifecycle, const JobPtr& job) {
  job->watches.leader = {};
  if (outlives_its_leader(lifecycle, job)) {
    return;
  }
  Attempt& attempt = job->runtime.attempt;
  const bool is_news = !attempt.leader_gone;
  attempt.leader_gone = attempt.leader_gone.value_or(instant_now());
  // Only the dump's outcome can say what this means. A death by CRIU's harm is not the job's own.
  if (is_being_dumped(*job) || (attempt.is_harmed && job->phase() == Phase::kRunning)) {
    return;
  }
  if (is_news) {
    count_leftovers(lifecycle.core, *job);
  }
  if (attempt.init) {
    release_leader(*job);
  }
  judge_shortages(lifecycle, job);
  if (job->phase() == Phase::kRunning && !is_empty(*job)) {
    attempt.kill_at = instant_now() + job->record.limits.grace.value_or(Duration(0));
    stop_job(lifecycle, job);
  } else {
    look_at_ending(lifecycle, job);
  }
}

void look_at_ending(Lifecycle& lifecycle, const JobPtr& job) {
  if (!job->is_active()) {
    return;
  }
  if (is_empty(*job)) {
    judge_shortages(lifecycle, job);
    transition(lifecycle, job, Trigger::kEmptied);
  } else if (job->phase() == Phase::kEnding) {
    const Instant kill_at = job->runtime.attempt.kill_at.value_or(Instant());
    if (kill_at > instant_now()) {
      job->watches.deadline = lifecycle.core.loop.at(
          kill_at, while_alive(job, [&lifecycle](const JobPtr& due) { look_at_ending(lifecycle, due); }));
      return;
    }
    note(lifecycle.core, *job,
         {.action = EventKind::kKill,
          .rule = Rule::kGrace,
          .message =
              fmt::format("its grace period ran out, so SIGKILL went to {}", name_processes(members(*job))),
          .advice = "to give it longer to stop, raise --grace"});
    transition(lifecycle, job, Trigger::kKill);
  }
}

void enter_ending(Lifecycle& lifecycle, const JobPtr& job) {
  if (job->group && !job->runtime.attempt.terminated) {
    // SIGCONT, since a stopped process handles no signal.
    if (const auto sent = cgroup::signal_all(*job->group, Reach::kOwnProcesses, {SIGTERM, SIGCONT}); !sent) {
      lifecycle.core.log.warn(sent.error().message);
    }
    job->runtime.attempt.terminated = true;
    save_eventually(lifecycle.core, *job);
  }
  await_emptiness(lifecycle, job);
}

void enter_killing(Lifecycle& lifecycle, const JobPtr& job) {
  job->watches.deadline = {};
  kill_everything(lifecycle.core, *job);
  await_emptiness(lifecycle, job);
}

std::optional<std::string> stuck_processes(const Job& job) {
  const Duration waited = instant_now() - job.runtime.attempt.kill_at.value_or(Instant());
  const auto pids =
      job.phase() == Phase::kKilling && waited >= kStuckAfter ? members(job) : std::vector<pid_t>();
  if (pids.empty()) {
    return std::nullopt;
  }
  return fmt::format("stuck in the kernel {} after SIGKILL: {}",
                     format_duration(std::chrono::floor<std::chrono::seconds>(waited)), name_processes(pids));
}

void continue_foreground(const Job& job) {
  const auto& foreground = job.runtime.origin.foreground;
  const auto facts = foreground ? facts_of(foreground->pid) : fail("no foreground command");
  if (facts && facts->state == 'T') {
    std::ignore = signal_process(reopen(*foreground).get(), SIGCONT);
  }
}

}  // namespace bridle::agent
