#include <grp.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "checkpoint/isolation.h"
#include "checkpoint/shelf.h"
#include "checkpoint/survey.h"
#include "common/base/files.h"

namespace bridle::checkpoint {
namespace {

// The init runs twice, and the second stands for the command.
Status become_idle_job(const Credentials& owner) {
  setsid();
  TRY(copy_mounts());
  TRY(isolate());
  TRY(take_streams({}));
  if (setgroups(owner.groups.size(), owner.groups.data()) != 0 ||
      setresgid(owner.gid, owner.gid, owner.gid) != 0 || setresuid(owner.uid, owner.uid, owner.uid) != 0 ||
      fork() < 0) {
    return fail_errno("cannot start a job as user {}", owner.uid);
  }
  return Failure(become_init(kInitPid + 1));
}

Result<pid_t> start_idle_job(const Order& order) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return fail_errno("cannot make a pipe");
  }
  const Fd complaints(ends[0]);
  Fd theirs(ends[1]);
  const Fd cgroup = TRY(open_file(order.cgroup, O_RDONLY | O_DIRECTORY));
  clone_args arguments{.flags = CLONE_NEWPID | CLONE_INTO_CGROUP,
                       .exit_signal = SIGCHLD,
                       .cgroup = static_cast<uint64_t>(cgroup.get())};
  const auto pid = static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof(arguments)));
  if (pid < 0) {
    return fail_errno("cannot make a PID namespace");
  }
  if (pid == 0) {
    std::ignore = write_all(theirs.get(), become_idle_job(order.owner).error().message);
    _exit(1);
  }
  theirs.reset();
  const std::string complaint = TRY(read_all(complaints.get()));
  return complaint.empty() ? Result<pid_t>(pid) : fail("{}", complaint);
}

Status go_round(Errand& errand, Outcome& outcome) {
  errand.order.init = TRY(start_idle_job(errand.order));
  errand.order.vacate = false;
  errand.order.job.submitted_at = time_now();
  errand.order.leader = survey(errand.order.init).back().pid.outer;
  TRY(save(errand, outcome));
  // Not by its cgroup: on some kernels, a child that is cloned into one that was killed dies at once.
  kill(errand.order.init, SIGKILL);
  waitpid(errand.order.init, nullptr, 0);
  errand.order.generation = outcome.generation;
  outcome = {};
  return restore(errand, outcome);
}

}  // namespace

Status rehearse(Errand& errand, Outcome& outcome) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Status rehearsed = go_round(errand, outcome);
  kill_job(errand.order);
  while (waitpid(-1, nullptr, 0) > 0) {
  }
  std::ignore = Shelf(errand).remove(0);
  return rehearsed;
}

}  // namespace bridle::checkpoint
