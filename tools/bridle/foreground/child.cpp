#include "tools/bridle/foreground/child.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>

#include "common/proto/framing.h"
#include "common/text/record_text.h"
#include "common/text/rlimits.h"
#include "common/util/pidfd.h"

namespace bridle::cli {
namespace {

template <typename Message>
std::optional<Message> receive(int channel) {
  const auto frame = receive_frame(channel, kMaxReplySize);
  if (!frame) {
    return std::nullopt;
  }
  const auto reply = decode<Reply>(frame->bytes);
  const Message* message = reply ? std::get_if<Message>(&*reply) : nullptr;
  return message != nullptr ? std::optional(*message) : std::nullopt;
}

Status prepare(const Launch& launch, const Accepted& accepted) {
  TRY(launch.files.redirect());
  if (launch.directory && chdir(launch.directory->c_str()) != 0) {
    return fail_errno("--chdir: cannot enter '{}'", *launch.directory);
  }
  return apply_rlimits(accepted.rlimits);
}

Refusal exec_job(const Launch& launch, const Accepted& accepted, const SignalState& signals) {
  const auto environment = with_defaults(merge_environment(launch.environment, accepted.environment),
                                         accepted.default_environment);
  if (const Status prepared = prepare(launch, accepted); !prepared) {
    return {prepared.error().message, kExitRefused};
  }
  sigaction(SIGCHLD, &signals.on_child, nullptr);
  sigprocmask(SIG_SETMASK, &signals.mask, nullptr);
  const Error error = exec_program(launch.program, launch.command, environment);
  return {error.message, launch_exit_status(error)};
}

// Leaves by exec or _exit, so that no destructor of the parent's runs here.
[[noreturn]] void be_child(int channel, const Launch& launch, const SignalState& signals) noexcept {
  const auto accepted = receive<Accepted>(channel);
  if (!accepted) {
    _exit(kExitRefused);
  }
  const Refusal failure = exec_job(launch, *accepted, signals);
  if (send_frame(channel, encode(Reply(failure)))) {
    // The parent closes the channel once the agent knows that this exit is not the job's own.
    receive<Done>(channel);
  }
  _exit(failure.exit_status);
}

}  // namespace

Result<Child> Child::fork_for(const Launch& launch, const SignalState& signals) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail("{}", fail_errno("cannot start the job").value().message);
  }
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  const pid_t pid = fork();
  if (pid < 0) {
    return fail("{}; end some processes, or raise the limit on them",
                fail_errno("cannot start the job").value().message);
  }
  if (pid == 0) {
    ours.reset();
    be_child(theirs.get(), launch, signals);
  }
  Child child(pid, std::move(ours));
  child.pidfd_ = TRY(open_pidfd(pid));
  return child;
}

Child::~Child() {
  if (!pidfd_) {
    return;
  }
  if (!released_) {
    kill(pid_, SIGKILL);
  }
  waitpid(pid_, nullptr, released_ ? WNOHANG : 0);
}

void Child::release(const Accepted& accepted) {
  released_ = true;
  // If it has died meanwhile, that is the end of the job like any other.
  std::ignore = send_frame(channel_.get(), encode(Reply(accepted)));
}

std::optional<std::string> Child::exec_failure() {
  const auto failure = receive<Refusal>(channel_.get());
  return failure ? std::optional(failure->message) : std::nullopt;
}

std::optional<siginfo_t> Child::change(int kinds) const {
  siginfo_t info{};
  if (waitid(P_PID, pid_, &info, kinds | WNOHANG) != 0 || info.si_pid == 0) {
    return std::nullopt;
  }
  return info;
}

std::optional<int> Child::new_stop() const {
  const auto info = change(WSTOPPED);
  return info ? std::optional(info->si_status) : std::nullopt;
}

std::optional<int> Child::exit_status() const {
  const auto info = change(WEXITED | WNOWAIT);
  if (!info) {
    return std::nullopt;
  }
  return info->si_code == CLD_EXITED ? info->si_status : kExitSignalBase + info->si_status;
}

std::optional<int> Child::fatal_signal() const {
  const auto info = change(WEXITED | WNOWAIT);
  return info && info->si_code != CLD_EXITED ? std::optional(info->si_status) : std::nullopt;
}

}  // namespace bridle::cli
