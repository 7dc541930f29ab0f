#include "agent/lifecycle/init_process.h"

#include <csignal>

#include "agent/core/processes.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "common/util/process_stat.h"

namespace bridle::agent {

Status find_leader_under_init(Accounting& accounting, Job& job) {
  const pid_t init = job.runtime.attempt.leader.value_or(ProcessRef()).pid;
  const std::string children = read_file(fmt::format("/proc/{0}/task/{0}/children", init)).value_or("");
  // The oldest.
  const auto pids = split(children);
  if (pids.empty()) {
    return fail("its command did not start");
  }
  return take_leader(accounting, job, std::optional(job.runtime.attempt.leader),
                     TRY(facts_of(to_number<pid_t>(pids.front()).value_or(0))).ref);
}

void release_leader(Job& job) {
  Attempt& attempt = job.runtime.attempt;
  if (!attempt.wait_status && job.leader && pid_of(job.leader.get())) {
    if (const auto stat = ProcessStat::of(job.record.pid.value_or(0))) {
      attempt.wait_status = static_cast<int>(stat->number(ProcessStat::kExitCode));
    }
  }
  std::ignore = signal_process(job.init.get(), SIGTERM);
}

Status take_leader(Accounting& accounting, Job& job, const std::optional<ProcessRef>& init,
                   const std::optional<ProcessRef>& leader) {
  Fd process = leader ? reopen(*leader) : Fd();
  if (!init || !process) {
    return fail("its first process is not there");
  }
  TRY(accounting.sampler->mark_leader(job.group->id(), process.get()));
  job.init = reopen(*init);
  job.leader = std::move(process);
  job.runtime.attempt.init = init;
  job.runtime.attempt.leader = leader;
  job.record.pid = leader->pid;
  return {};
}

}  // namespace bridle::agent
