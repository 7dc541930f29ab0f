#include "checkpoint/criu/sleeping_calls.h"

#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <thread>

#include "common/util/files.h"
#include "common/util/units.h"

namespace bridle::checkpoint {
namespace {

#ifdef __x86_64__

// The kernel's own codes, in the result register: resume by the restart block, or begin again unless a
// handler runs.
constexpr int64_t kRestartByBlock = -516;
constexpr int64_t kRestartUnlessHandled = -514;
constexpr uint64_t kLowestAddress = 4096;
constexpr Duration kStopPatience = std::chrono::seconds(1);

// After an earlier freeze the call's number is that of restart_syscall, but its arguments are still there.
uint64_t original_call(const user_regs_struct& thread) {
  if (thread.orig_rax != SYS_restart_syscall) {
    return thread.orig_rax;
  }
  const auto operation = static_cast<int>(thread.rsi) & FUTEX_CMD_MASK;
  if (thread.rdi < kLowestAddress && thread.rsi == 0 && (thread.rdx >> 32) >= 0x100 &&
      (thread.rdx >> 47) == 0) {
    return SYS_clock_nanosleep;
  }
  if (thread.rsi >= (uint64_t{1} << 22)) {
    return SYS_nanosleep;
  }
  const bool may_be_futex = thread.rdi != 0 && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
  return may_be_futex ? SYS_futex : SYS_poll;
}

// How long it has waited is unknown, so it waits its whole time once more. The deadline goes in the half of
// the register that the kernel ignores, behind the top bit, so that the next save does not put it off again.
void restart_poll(user_regs_struct& thread) {
  constexpr uint64_t kMarked = uint64_t{2} << 62;
  constexpr uint64_t kClockMask = (uint64_t{1} << 30) - 1;
  constexpr uint64_t kTick = 4;  // milliseconds, so that any timeout fits
  const uint64_t now =
      std::chrono::duration_cast<std::chrono::milliseconds>(time_now().time_since_epoch()).count() / kTick;
  const auto timeout = static_cast<int32_t>(thread.rdx);
  thread.orig_rax = SYS_poll;
  if (timeout < 0) {
    return;
  }
  const uint64_t ticks = timeout / kTick + 1;
  const bool is_marked = thread.rdx >> 62 == kMarked >> 62;
  const uint64_t deadline = (is_marked ? thread.rdx >> 32 : now + ticks) & kClockMask;
  const uint64_t left = (deadline - now) & kClockMask;
  thread.rdx = kMarked | deadline << 32 | (left > ticks ? 0 : std::min<uint64_t>(left * kTick, timeout));
}

// The kernel has written what is left to `remainder`, if the caller gave one. If not, an empty poll sleeps as
// well.
bool restart_sleep(pid_t id, user_regs_struct& thread, unsigned long long& request, uint64_t remainder) {
  if (remainder != 0) {
    request = remainder;
    return true;
  }
  errno = 0;
  const long seconds = ptrace(PTRACE_PEEKDATA, id, request, nullptr);
  const long nanoseconds = ptrace(PTRACE_PEEKDATA, id, request + sizeof(long), nullptr);
  if (errno != 0 || seconds >= INT32_MAX / 1000) {
    return errno == 0;
  }
  thread.rdi = thread.rsi = 0;
  thread.rdx = seconds * 1000 + (nanoseconds + 999'999) / 1'000'000;
  restart_poll(thread);
  return true;
}

// Whoever waits on a futex tries again by itself.
void rewrite_call(pid_t id) {
  user_regs_struct thread{};
  if (ptrace(PTRACE_GETREGS, id, nullptr, &thread) != 0 ||
      static_cast<int64_t>(thread.rax) != kRestartByBlock || static_cast<int64_t>(thread.orig_rax) < 0) {
    return;
  }
  const uint64_t call = thread.orig_rax = original_call(thread);
  if (call == SYS_poll) {
    restart_poll(thread);
  } else if (!(call == SYS_nanosleep && restart_sleep(id, thread, thread.rdi, thread.rsi)) &&
             !(call == SYS_clock_nanosleep && restart_sleep(id, thread, thread.rdx, thread.r10))) {
    return;
  }
  thread.rax = kRestartUnlessHandled;
  ptrace(PTRACE_SETREGS, id, nullptr, &thread);
}

bool is_in_such_a_call(pid_t id) {
  const std::string call = read_file(fmt::format("/proc/{}/syscall", id)).value_or("");
  const auto number = to_number<long>(call.substr(0, call.find(' ')));
  return std::ranges::count(std::array{SYS_poll, SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall},
                            number.value_or(-1)) > 0;
}

void make_restartable(pid_t id) {
  if (!is_in_such_a_call(id) || ptrace(PTRACE_SEIZE, id, nullptr, nullptr) != 0) {
    return;
  }
  ptrace(PTRACE_INTERRUPT, id, nullptr, nullptr);
  int status = 0;
  for (const Instant deadline = instant_now() + kStopPatience;
       waitpid(id, &status, __WALL | WNOHANG) == 0 && instant_now() < deadline;) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  rewrite_call(id);
  // It may have stopped for a signal, which it must still get.
  ptrace(PTRACE_DETACH, id, nullptr, WIFSTOPPED(status) && status >> 16 == 0 ? WSTOPSIG(status) : 0);
}

#else

void make_restartable(pid_t /*id*/) {}

#endif

}  // namespace

void make_sleeps_restartable(const std::string& cgroup) {
  const std::string threads = read_file(cgroup + "/cgroup.threads").value_or("");
  for (const auto id : split(threads)) {
    make_restartable(to_number<pid_t>(id).value_or(0));
  }
}

}  // namespace bridle::checkpoint
