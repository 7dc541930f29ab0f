#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "common/text/file_patterns.h"
#include "common/util/job_files.h"
#include "tools/bridle/caught_signals.h"
#include "tools/bridle/steps/rank_hub.h"
#include "tools/client/waiting.h"
#include "tools/compat/dialects/environments.h"
#include "tools/compat/dialects/slurm.h"
#include "tools/compat/slurm/allocation.h"
#include "tools/compat/slurm/programs.h"

namespace bridle::compat::slurm {
namespace {

constexpr auto kSallocOptions = std::to_array<OptionRow>({
    {"-I --immediate", "[=SECONDS]", "Gives up unless the job starts within that time, or a second"},
    {"-K --kill-command", "[=SIG]",
     "What the command is sent if the job is ended; the default is SIGHUP for a shell, and else SIGTERM"},
    accepted("--bell --no-bell", "", "salloc rings no bell"),
    accepted("--x11", "[=NODES]", "Bridle does not forward a display"),
    accepted("--get-user-env", "[=TIMEOUT]", "the command has this environment"),
    refused("--no-shell", "",
            "the job ends with salloc; use sbatch --wrap 'sleep infinity', and srun --jobid"),
});

[[noreturn]] void become_command(const std::vector<std::string>& command, const std::string& directory,
                                 const std::vector<std::string>& environment) {
  const auto program = chdir(directory.c_str()) == 0 ? find_program(command.front(), ".", environment)
                                                     : fail_errno("cannot work in {}", directory);
  complain((program ? exec_program(*program, command, environment) : program.error()).message);
  _exit(1);
}

// Ctrl-C reaches the command by itself.
Result<int> attend_command(pid_t command, const Allocation& allocation, int on_revocation) {
  std::vector<pollfd> watched{{cli::caught_signal_fd(), POLLIN}, {allocation.revocation_fd(), POLLIN}};
  int status = 0;
  while (waitpid(command, &status, WNOHANG) == 0) {
    TRY(cli::poll_until(watched, Instant::max()));
    while (const auto signal = cli::take_caught_signal()) {
      kill(command, signal->number == SIGHUP || signal->number == SIGTERM ? signal->number : 0);
    }
    if (watched.back().revents != 0) {
      remark(fmt::format("Job allocation {} has been revoked.", number_of(allocation.job().id)));
      kill(command, on_revocation);
      watched.back() = {-1};
    }
  }
  return cli::exit_status_of(status);
}

Result<int> salloc(const Given& given) {
  Draft draft = TRY(new_draft());
  draft.request.command = given.operands.empty() ? std::vector{own_account().shell} : given.operands;
  draft.request.options.name = "interactive";
  TRY(apply_options(draft, given.uses));
  const std::string signal_name = given.value("--kill-command").value_or("");
  const int on_revocation = !signal_name.empty()     ? TRY(parse_signal(signal_name))
                            : given.operands.empty() ? SIGHUP
                                                     : SIGTERM;
  Allocation allocation = TRY(Allocation::obtain(draft, true));
  const auto announce = [&](std::string_view news) {
    if (!given.has("--quiet")) {
      remark(fmt::format("{} job allocation {}", news, number_of(allocation.job().id)));
    }
  };
  announce("Granted");
  std::signal(SIGCHLD, SIG_DFL);
  cli::catch_signals({SIGCHLD, SIGQUIT});
  const pid_t command = fork();
  if (command == 0) {
    become_command(draft.request.command, draft.request.directory, allocation.environment());
  }
  const int status = command < 0 ? TRY(Result<int>(fail_errno("cannot start a process")))
                                 : TRY(attend_command(command, allocation, on_revocation));
  std::signal(SIGCHLD, SIG_DFL);
  while (cli::take_caught_signal()) {
  }
  announce("Relinquishing");
  TRY(allocation.release(status));
  return status;
}

}  // namespace

Program salloc_program() {
  return {.name = "salloc",
          .operands = "[CMD...]",
          .summary = "Hold a job's nodes while a command or a shell runs here",
          .options = {size_options(), allocation_options(), kSallocOptions},
          .syntax = Syntax::kOptionsFirst,
          .variables =
              "SALLOC_ACCOUNT=--account SALLOC_CONSTRAINT=--constraint SALLOC_EXCLUSIVE=--exclusive "
              "SALLOC_GPUS=--gpus SALLOC_GRES=--gres SALLOC_MEM_PER_CPU=--mem-per-cpu "
              "SALLOC_MEM_PER_NODE=--mem SALLOC_PARTITION=--partition SALLOC_QOS=--qos "
              "SALLOC_RESERVATION=--reservation SALLOC_TIMELIMIT=--time",
          .action = salloc,
          .applies_options = true,
          .misuse_status = 255};
}

}  // namespace bridle::compat::slurm
