#include "tools/compat/slurm/allocation.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "common/text/file_patterns.h"
#include "common/text/record_text.h"
#include "common/util/files.h"
#include "tools/bridle/caught_signals.h"
#include "tools/bridle/script_options.h"
#include "tools/bridle/steps/shell_job.h"
#include "tools/bridle/waiting_for_jobs.h"
#include "tools/compat/dialects/slurm.h"
#include "tools/compat/programs/program.h"
#include "tools/stream/session.h"

namespace bridle::compat::slurm {
namespace {

// A byte from its parent is the job's exit status.
Status keep_allocation(const JobRecord& job, const std::string& token, int parent) {
  stream::Session session = TRY(stream::Session::open({token, false, {job.nodes.front()}}));
  stream::Peer& step = session.peers.front();
  step.send(stream::StartStep{.needs_caller = true, .holds_allocation = true});
  for (bool is_released = false;
       !step.is_gone && step.silence < std::chrono::minutes(is_released ? 1 : 15);) {
    std::vector<pollfd> watched{{is_released ? -1 : parent, POLLIN}};
    TRY(session.turn(watched));
    while (step.receive()) {
    }
    if (unsigned char status = 0; watched.front().revents != 0) {
      step.send(stream::StepEnded{read(parent, &status, 1) == 1 ? W_EXITCODE(status, 0) : SIGHUP});
      is_released = true;
    }
  }
  return {};
}

Result<Fd> start_keeper(const JobRecord& job, const std::string& token) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot make a socket");
  }
  Fd ours(ends[0]);
  const Fd its(ends[1]);
  const pid_t keeper = fork();
  if (keeper == 0) {
    ours.reset();
    setsid();
    // Whoever reads our output waits for all who hold it.
    const Fd nowhere = open_file("/dev/null", O_RDWR).value_or(Fd());
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
      dup2(nowhere.get(), stream);
    }
    for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGPIPE}) {
      std::signal(signal, SIG_IGN);
    }
    _exit(keep_allocation(job, token, its.get()) ? 0 : 1);
  }
  return keeper < 0 ? Result<Fd>(fail_errno("cannot start a process")) : std::move(ours);
}

Result<JobRecord> await_allocation(const JobId& id, const Given& given, bool announces) {
  const auto immediate = given.value("--immediate");
  if (immediate) {
    cli::catch_signals({SIGALRM});
    alarm(static_cast<unsigned>(TRY(parse_whole(immediate->empty() ? "1" : *immediate))));
  }
  const bool is_quiet = given.has("--quiet");
  bool has_waited = false;
  auto started = cli::await_start(id, [&] {
    has_waited = true;
    if (!is_quiet && announces) {
      remark("Pending job allocation " + number_of(id));
    }
    if (!is_quiet) {
      remark(fmt::format("job {} queued and waiting for resources", number_of(id)));
    }
  });
  alarm(0);
  const auto signal = cli::take_caught_signal();
  if (signal && signal->number == SIGALRM) {
    const auto reason = cli::why_it_waits(id);
    TRY(cli::act_on_jobs({&id.text, 1}, KillRequest{}));
    return fail("Unable to allocate resources: {}", reason.value_or("the job did not start at once"));
  }
  if (signal) {
    cli::cancel_and_die(id, signal->number);
  }
  if (started && started->is_at_rest()) {
    const Event* end = end_event(*started);
    return fail("Job allocation {} has been revoked: {}", number_of(id),
                end != nullptr ? end->message : "it ended before it began");
  }
  if (started && has_waited && !is_quiet) {
    remark(fmt::format("job {} has been allocated resources", number_of(id)));
  }
  return started;
}

}  // namespace

Result<Allocation> Allocation::obtain(Draft& draft, bool announces) {
  const Dialect dialect{.finish = finish_allocation};
  SubmitRequest& request = draft.request;
  const auto immediate = draft.given.value("--immediate").value_or("");
  TRY(immediate.empty() ? 0 : parse_whole(immediate));
  TRY(cli::make_shell_job(request));
  const auto accepted = cli::submit_draft(draft, dialect, remark);
  if (!accepted) {
    return fail("Unable to allocate resources: {}", accepted.error().message);
  }
  Allocation allocation;
  allocation.job_ = TRY(await_allocation(accepted->id, draft.given, announces));
  allocation.keeper_ = TRY(start_keeper(allocation.job_, request.stream->token));
  allocation.step_locks_ = Fd(memfd_create("steps", MFD_CLOEXEC));
  // Here a launcher has no host file of ours, and goes by Slurm's variables and through srun.
  std::erase_if(request.variables,
                [](const std::string& variable) { return variable.find("SLURM") > variable.find('='); });
  request.variables.push_back(
      fmt::format("{}=/proc/{}/fd/{}", kStepLocksVariable, getpid(), allocation.step_locks_.get()));
  allocation.environment_ = with_defaults(
      merge_environment(without_defaults(request.environment), std::vector<std::string>{kStepLocksVariable}),
      expand_variables(request.variables, values_of(allocation.job_)));
  return allocation;
}

Result<JobRecord> Allocation::release(int exit_status) {
  const auto status = static_cast<unsigned char>(exit_status);
  send(keeper_.get(), &status, 1, MSG_NOSIGNAL);
  return cli::wait_or_cancel(job_.id);
}

}  // namespace bridle::compat::slurm
