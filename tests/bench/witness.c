// A busy job that notes, by its own reading of the clock, what was done to it. Times are in microseconds.
//
//   witness stretches N SECONDS   N processes each run for SECONDS, and then print "START END" for every
//                                 stretch in which they ran without a break
//   witness signal N              keeps N cores busy, and prints the time at which SIGUSR1 came
//   witness compute N MILLIONS    N processes each take that many steps; prints how long they all took
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { kLifetimeSeconds = 120, kBreakMicroseconds = 200, kMostStretches = 1 << 16, kMillion = 1000000 };

static long long microseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (long long)now.tv_sec * kMillion + now.tv_nsec / 1000;
}

// Returns whether the caller is now one of the children.
static int fork_children(long count) {
  for (; count > 0; --count) {
    const pid_t child = fork();
    if (child < 0) {
      err(1, "fork");
    }
    if (child == 0) {
      alarm(kLifetimeSeconds);
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      return 1;
    }
  }
  return 0;
}

static void note_stretches(long long wanted) {
  static struct { long long start, end; } stretches[kMostStretches];
  int count = 0;
  for (long long ran = 0, last = 0; ran < wanted;) {
    const long long now = microseconds(CLOCK_MONOTONIC);
    if (now - last <= kBreakMicroseconds) {
      ran += now - last;
    } else if (count < kMostStretches) {
      stretches[count++].start = now;
    } else {
      errx(1, "too many breaks");
    }
    stretches[count - 1].end = last = now;
  }
  for (int index = 0; index < count; ++index) {
    dprintf(STDOUT_FILENO, "%lld %lld\n", stretches[index].start, stretches[index].end);
  }
}

static int any_child_failed(void) {
  int failed = 0;
  for (int status = 0; wait(&status) > 0;) {
    failed |= status != 0;
  }
  return failed;
}

static int report_stretches(long processes, long seconds) {
  if (fork_children(processes)) {
    note_stretches((long long)seconds * kMillion);
  }
  return any_child_failed();
}

// Each step needs the one before, so that the time depends little on what shares the core.
static int time_computing(long processes, long millions) {
  const long long began = microseconds(CLOCK_MONOTONIC);
  if (fork_children(processes)) {
    unsigned long long state = began;
    for (long long step = 0; step < (long long)millions * kMillion; ++step) {
      state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9;
    }
    _exit(state == 0);
  }
  const int failed = any_child_failed();
  printf("%lld\n", microseconds(CLOCK_MONOTONIC) - began);
  return failed;
}

static void print_time_and_exit(int signal) {
  (void)signal;
  // It interrupts only the empty loop below.
  // NOLINTNEXTLINE(*-signal-handler,cert-*)
  _exit(dprintf(STDOUT_FILENO, "%lld\n", microseconds(CLOCK_REALTIME)) < 0);
}

int main(int argc, char** argv) {
  alarm(kLifetimeSeconds);
  if (argc == 4 && strcmp(argv[1], "stretches") == 0) {
    return report_stretches(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
  }
  if (argc == 4 && strcmp(argv[1], "compute") == 0) {
    return time_computing(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
  }
  if (argc != 3 || strcmp(argv[1], "signal") != 0) {
    errx(2, "usage: witness stretches N SECONDS, witness signal N, or witness compute N MILLIONS");
  }
  signal(SIGUSR1, print_time_and_exit);
  fork_children(strtol(argv[2], NULL, 10) - 1);
  for (;;) {
  }
}
