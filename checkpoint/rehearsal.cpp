#include <grp.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "checkpoint/images/image_store.h"
#include "checkpoint/isolation/isolation.h"
#include "checkpoint/survey/survey.h"
#include "checkpoint/tasks.h"
#include "common/util/files.h"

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

Status go_round(Operation& operation, Outcome& outcome) {
  operation.order.init = TRY(start_idle_job(operation.order));
  operation.order.vacate = false;
  operation.order.job.submitted_at = time_now();
  operation.order.leader = survey(operation.order.init).back().pid.outer;
  TRY(save(operation, outcome));
  // Not by its cgroup: on some kernels, a child that is cloned into one that was killed dies at once.
  kill(operation.order.init, SIGKILL);
  waitpid(operation.order.init, nullptr, 0);
  operation.order.generation = outcome.generation;
  outcome = {};
  return restore(operation, outcome);
}

}  // namespace

Status rehearse(Operation& operation, Outcome& outcome) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Status rehearsed = go_round(operation, outcome);
  kill_job(operation.order);
  while (waitpid(-1, nullptr, 0) > 0) {
  }
  std::ignore = ImageStore(operation).remove(0);
  return rehearsed;
}

}  // namespace bridle::checkpoint
