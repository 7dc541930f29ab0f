#include <arpa/inet.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "agent/helper/steps.h"
#include "checkpoint/isolation/isolation.h"
#include "common/proto/framing.h"
#include "common/text/rlimits.h"
#include "common/util/affinity.h"
#include "common/util/files.h"
#include "enforce/cgroup/launch_claim.h"

namespace bridle {
namespace {

Status join_cgroups(const LaunchPlan& plan) {
  for (const auto& directory : plan.v1_cgroups) {
    // A thread that moves itself does not wait for the kernel, as a move by pid does.
    TRY(write_control(directory + "/tasks", "0"));
  }
  const Fd directory = TRY(open_file(plan.cgroup, O_RDONLY | O_DIRECTORY));
  if (!TRY(cgroup::claim_launch(directory.get()))) {
    return fail("the agent has given up this start");
  }
  return {};
}

Status take_rlimit(const Rlimit& wanted) {
  const auto resource = static_cast<__rlimit_resource>(wanted.resource);
  const auto amount = [](int64_t value) {
    return value == kUnlimitedCount ? RLIM_INFINITY : static_cast<rlim_t>(value);
  };
  rlimit limit{.rlim_cur = amount(wanted.soft), .rlim_max = amount(wanted.hard)};
  if (setrlimit(resource, &limit) == 0) {
    return {};
  }
  // Without CAP_SYS_RESOURCE, the agent's own hard limit is the most that a job can have.
  rlimit own{};
  getrlimit(resource, &own);
  limit = {.rlim_cur = std::min(limit.rlim_cur, own.rlim_max),
           .rlim_max = std::min(limit.rlim_max, own.rlim_max)};
  return setrlimit(resource, &limit) == 0
             ? Status()
             : fail_errno("cannot set the limit {}", rlimit_name(wanted.resource));
}

Status bound_capabilities(uint64_t bound) {
  for (int capability = 0, held = 0; (held = prctl(PR_CAPBSET_READ, capability)) >= 0; ++capability) {
    if (held == 1 && (bound >> capability & 1) == 0 && prctl(PR_CAPBSET_DROP, capability) != 0) {
      return fail_errno("cannot give up capability {}", capability);
    }
  }
  return {};
}

Status take_surroundings(const Surroundings& caller) {
  setsid();
  umask(caller.umask);
  const sched_param no_priority{};
  if (sched_setscheduler(0, caller.scheduling_policy, &no_priority) != 0 ||
      setpriority(PRIO_PROCESS, 0, caller.nice) != 0) {
    return fail_errno("cannot take the caller's priority");
  }
  // This fails only for lowering it without CAP_SYS_RESOURCE, which leaves the job no better off.
  std::ignore = write_control("/proc/self/oom_score_adj", std::to_string(caller.oom_score_adj));
  narrow_affinity(0, caller.affinity);
  for (const auto& limit : caller.rlimits) {
    TRY(take_rlimit(limit));
  }
  return bound_capabilities(caller.capability_bound);
}

// It listens before any node's command runs, so no step can come too early.
Result<Fd> listen_for_steps() {
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(kStepServerPort)};
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return fail_errno("cannot listen for the job's steps");
  }
  return listener;
}

Status prepare(const LaunchPlan& plan, Fd& listener) {
  // Before the launch is claimed: from then on it must succeed whether or not the agent lives.
  const std::vector<Fd> namespaces = TRY(open_namespaces(plan.owner));
  TRY(join_cgroups(plan));
  TRY(take_surroundings(plan.surroundings));
  TRY(enter_namespaces(namespaces));
  const Credentials& owner = plan.owner.credentials;
  if (plan.isolated || !plan.streams.empty()) {
    // Before /proc becomes the job's own, which does not show the caller.
    const auto streams = TRY(checkpoint::open_streams(owner, plan.streams));
    TRY(plan.isolated
            ? checkpoint::isolate().and_then([&] { return checkpoint::give_next_process(plan.first_pid); })
            : Status());
    TRY(checkpoint::take_streams(streams));
  }
  listener = TRY(plan.step_server ? listen_for_steps() : Fd());
  TRY(become(owner));
  if (chdir(plan.directory.c_str()) != 0) {
    return fail("{}; choose another directory with --chdir",
                fail_errno("cannot work in {}", plan.directory).value().message);
  }
  return {};
}

Status take_files(JobFiles& files, const LaunchPlan& plan) {
  TRY(files.redirect());
  TRY(apply_rlimits(plan.rlimits));
  if (plan.has_run_before) {
    files.keep_contents();
    return {};
  }
  return files.keep();
}

Error exec_step(const Fd& program, const LaunchPlan& plan) {
  std::vector<std::string> command = plan.command;
  command.insert(command.begin(), "bridle-step");
  return exec_open_program(program.get(), command, plan.environment);
}

// By its path, since CRIU cannot save a program that was opened outside the job's mounts.
Error exec_step_server(Fd listener, const LaunchPlan& plan) {
  checkpoint::Streams streams;
  streams.front() = std::move(listener);
  const Status taken = checkpoint::take_streams(streams);
  return taken ? exec_program(*plan.step_server, std::vector<std::string>{"bridle-step", "--serve"},
                              plan.environment)
               : taken.error();
}

// Returns only in the first process, or if it fails. That is the init's oldest child.
Status go_on_under_init(const LaunchPlan& plan, Fd& listener) {
  const pid_t leader = fork();
  if (leader == 0) {
    return {};
  }
  const pid_t server = leader > 0 && listener && !plan.command.empty() ? fork() : 1;
  if (leader < 0 || server < 0) {
    return fail_errno("cannot start the command beside the job's init");
  }
  return Failure(server == 0 ? exec_step_server(std::move(listener), plan) : checkpoint::become_init(leader));
}

Refusal cannot_run(const Error& error) {
  return {.message = error.message, .exit_status = error.code == ENOENT ? kExitNotFound : kExitCannotRun};
}

}  // namespace

Refusal become_job(const LaunchPlan& plan) {
  // As root, since the owner may be unable to reach its directory.
  const auto step = plan.step_program ? open_file(*plan.step_program, O_PATH) : Fd();
  Fd listener;
  if (const auto prepared = step ? prepare(plan, listener) : Failure(step.error()); !prepared) {
    return {.message = prepared.error().message};
  }
  const auto program = plan.script || plan.step_program || plan.command.empty()
                           ? std::string()
                           : find_program(plan.command.front(), plan.directory, plan.environment);
  if (!program) {
    return cannot_run(program.error());
  }
  auto files = JobFiles::open(plan.paths);
  if (const auto taken = files ? take_files(*files, plan) : Failure(files.error()); !taken) {
    return {.message = taken.error().message};
  }
  if (const Status forked = plan.isolated ? go_on_under_init(plan, listener) : Status(); !forked) {
    return {.message = forked.error().message};
  }
  if (plan.pause_before_exec && send_frame(kHelperSocket, encode(Reply(Done{})))) {
    std::ignore = read_all(kHelperSocket);
  }
  const Error error = plan.command.empty() ? exec_step_server(std::move(listener), plan)
                      : plan.step_program  ? exec_step(*step, plan)
                      : plan.script        ? exec_script(plan)
                                           : exec_program(*program, plan.command, plan.environment);
  if (plan.pause_before_exec) {
    std::ignore = write_all(STDERR_FILENO, fmt::format("bridle: {}\n", error.message));
  }
  return cannot_run(error);
}

}  // namespace bridle
