// A job of known behaviour. It carries out its arguments as steps, in order (see kSteps):
//
//   payload fork 4 touch 100 say ready hold
//
// Every process of it ends by itself within ten minutes, whatever becomes of the test.
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { kLifetimeSeconds = 600, kMaxThreads = 256, kMiB = 1 << 20, kPage = 4096 };

struct State {
  int threads;
  char* memory;  // the latest mapping
  size_t memory_bytes;
  double longest_stall;
  double all_stalls;
};

static double number(const char* text) {
  char* end = NULL;
  const double value = strtod(text, &end);
  if (end == text || *end != '\0') {
    errx(2, "not a number: %s", text);
  }
  return value;
}

static int signal_named(const char* name) {
  for (int signal = 1; signal < SIGSYS; ++signal) {
    if (strcmp(sigabbrev_np(signal), name) == 0) {
      return signal;
    }
  }
  errx(2, "not a signal: %s", name);
}

static pid_t try_fork(void) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(kLifetimeSeconds);
  }
  return child;
}

static pid_t must_fork(void) {
  const pid_t child = try_fork();
  if (child < 0) {
    err(1, "fork");
  }
  return child;
}

static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void* spin_until(void* deadline) {
  while (cpu_seconds() < *(const double*)deadline) {
    for (volatile int i = 0; i < 100000; ++i) {
    }
  }
  return NULL;
}

static void spin(struct State* state, char** args) {
  double deadline = cpu_seconds() + number(args[0]);
  pthread_t others[kMaxThreads];
  int started = 0;
  for (; started < state->threads - 1; ++started) {
    if (started == kMaxThreads || pthread_create(&others[started], NULL, spin_until, &deadline) != 0) {
      errx(1, "cannot start a thread");
    }
  }
  spin_until(&deadline);
  while (started > 0) {
    pthread_join(others[--started], NULL);
  }
}

static void map_and_touch(struct State* state, const char* mebibytes, int sharing) {
  state->memory_bytes = (size_t)(number(mebibytes) * kMiB);
  state->memory = mmap(NULL, state->memory_bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  if (state->memory == MAP_FAILED) {
    err(1, "mmap");
  }
  for (size_t offset = 0; offset < state->memory_bytes; offset += kPage) {
    state->memory[offset] = 1;
    ((size_t*)(state->memory + offset))[1] = offset;
  }
}

static void threads(struct State* state, char** args) { state->threads = (int)number(args[0]); }
static void touch(struct State* state, char** args) { map_and_touch(state, args[0], MAP_PRIVATE); }
static void share(struct State* state, char** args) { map_and_touch(state, args[0], MAP_SHARED); }
static void release(struct State* state, char** args) { munmap(state->memory, state->memory_bytes); }
static void nap(struct State* state, char** args) { usleep((useconds_t)(number(args[0]) * 1e6)); }
static void say(struct State* state, char** args) { dprintf(STDOUT_FILENO, "%s\n", args[0]); }
static void name(struct State* state, char** args) { prctl(PR_SET_NAME, args[0]); }
static void quit(struct State* state, char** args) { _exit((int)number(args[0])); }
static void ignore(struct State* state, char** args) { signal(signal_named(args[0]), SIG_IGN); }
static void send_self(struct State* state, char** args) { raise(signal_named(args[0])); }

static void hold(struct State* state, char** args) {
  for (;;) {
    pause();
  }
}

static void thrash(struct State* state, char** args) {
  for (;;) {
    for (size_t offset = 0; offset < state->memory_bytes; offset += kPage) {
      ++((volatile char*)state->memory)[offset];
    }
  }
}

// A restored job's monotonic clock need not have gone on.
static double real_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Each page holds its place and how often it has been written, so one that a restore has got wrong shows.
static void scribble(struct State* state, char** args) {
  const size_t pages = state->memory_bytes / kPage;
  const size_t each_time = (size_t)(number(args[0]) / 100 / 10 * (double)pages);
  size_t written = 0;
  const double pause = 0.1;
  for (double last = real_seconds(); access(args[1], F_OK) != 0;) {
    for (size_t left = each_time; left > 0; --left) {
      ++state->memory[written++ % pages * kPage];
    }
    usleep((useconds_t)(pause * 1e6));
    const double late = real_seconds() - last - pause;
    last += late + pause;
    state->longest_stall = late > state->longest_stall ? late : state->longest_stall;
    state->all_stalls += late > pause ? late : 0;
  }
  for (size_t page = 0; page < pages; ++page) {
    if (state->memory[page * kPage] != (char)(1 + written / pages + (page < written % pages)) ||
        ((size_t*)(state->memory + page * kPage))[1] != page * kPage) {
      errx(1, "page %zu is out of date", page);
    }
  }
}

static void stalls(struct State* state, char** args) {
  dprintf(STDOUT_FILENO, "%f %f\n", state->longest_stall, state->all_stalls);
}

static void report_and_exit(int signal) {
  static const char kText[] = "trapped\n";
  _exit(write(STDOUT_FILENO, kText, sizeof kText - 1) < 0);
}

static void trap(struct State* state, char** args) { signal(signal_named(args[0]), report_and_exit); }

static int must_open(const char* path, int flags) {
  const int fd = open(path, flags, 0644);
  if (fd < 0) {
    err(1, "%s", path);
  }
  return fd;
}

static void mark(struct State* state, char** args) {
  const int fd = must_open(args[0], O_WRONLY | O_CREAT | O_APPEND);
  dprintf(fd, "%d\n", getpid());
  close(fd);
}

static void await(struct State* state, char** args) {
  while (access(args[0], F_OK) != 0) {
    usleep(10000);
  }
}

static void write_file(struct State* state, char** args) {
  static char block[kMiB];
  const int fd = must_open(args[0], O_WRONLY | O_CREAT | O_TRUNC);
  for (int left = (int)number(args[1]); left > 0; --left) {
    if (write(fd, block, sizeof block) != sizeof block || fdatasync(fd) != 0) {
      err(1, "%s", args[0]);
    }
  }
  posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
  close(fd);
}

static void read_file(struct State* state, char** args) {
  static char block[kMiB];
  const int fd = must_open(args[0], O_RDONLY);
  while (read(fd, block, sizeof block) > 0) {
  }
  close(fd);
}

static void workers(struct State* state, char** args) {
  for (int left = (int)number(args[0]); left > 0; --left) {
    if (must_fork() == 0) {
      return;
    }
  }
  while (wait(NULL) > 0) {
  }
  _exit(0);
}

static void daemonise(struct State* state, char** args) {
  if (must_fork() != 0 || setsid() < 0 || must_fork() != 0) {
    _exit(0);
  }
}

static void brief(struct State* state, char** args) {
  for (int left = (int)number(args[0]); left > 0; --left) {
    if (must_fork() == 0) {
      _exit(0);
    }
    wait(NULL);
  }
}

static void vforks(struct State* state, char** args) {
  const useconds_t pause = (useconds_t)(number(args[0]) * 1e6);
  for (;;) {
    // NOLINTBEGIN(clang-analyzer-*fork): the child only sleeps
    if (vfork() == 0) {
      usleep(pause);
      _exit(0);
    }
    // NOLINTEND(clang-analyzer-*fork)
    wait(NULL);
    usleep(pause / 5);
  }
}

static void storm(struct State* state, char** args) {
  int born = 0;
  for (int left = (int)number(args[0]); left > 0; --left) {
    const pid_t child = try_fork();
    if (child == 0) {
      hold(state, args);
    }
    born += child > 0;
  }
  dprintf(STDOUT_FILENO, "forked %d\n", born);
}

struct Step {
  const char* verb;
  int arguments;
  void (*run)(struct State* state, char** args);
};

static void* churn_one(void* seed) {
  uint64_t* value = seed;
  for (int round = 0; round < 20000; ++round) {
    *value = *value * 6364136223846793005U + 1442695040888963407U;
  }
  return NULL;
}

// Each line depends on all before it, and on the latest mapping.
static void count(struct State* state, char** args) {
  uint64_t values[kMaxThreads] = {0};
  pthread_t workers[kMaxThreads];
  for (int line = 1; line <= (int)number(args[0]); ++line) {
    uint64_t sum = 0;
    for (int index = 0; index < state->threads; ++index) {
      values[index] += (uint64_t)index;
      pthread_create(&workers[index], NULL, churn_one, &values[index]);
    }
    for (int index = 0; index < state->threads; ++index) {
      pthread_join(workers[index], NULL);
      sum ^= values[index];
    }
    if (state->memory != NULL) {
      sum += (unsigned char)++state->memory[sum % 64 * kPage];
    }
    dprintf(STDOUT_FILENO, "%d %016lx\n", line, sum);
    usleep((useconds_t)(number(args[1]) * 1e6));
  }
}

static const struct Step kSteps[] = {
    {"count", 2, count},      // N SECONDS: prints that many numbered lines, that far apart
    {"spin", 1, spin},        // SECONDS: of CPU time, summed over the threads
    {"threads", 1, threads},  // N: how many later spins use
    {"touch", 1, touch},      // MIB: of private memory, kept
    {"share", 1, share},      // MIB: of shared memory, kept
    {"free", 0, release},     // the latest of those
    {"thrash", 0, thrash},    // writes to every page of the latest, again and again
    {"scribble", 2,
     scribble},  // PERCENT FILE: writes so many of its pages each second until that exists, and checks all
    {"stalls", 0, stalls},     // prints the longest delay of that, and the sum of those over 0.1 s
    {"write", 2, write_file},  // FILE MIB: to the disk, leaving none of it in the page cache
    {"read", 1, read_file},    // FILE: through the page cache
    {"sleep", 1, nap},         // SECONDS
    {"hold", 0, hold},         // until a signal ends it
    {"await", 1, await},       // FILE: until it exists
    {"say", 1, say},           // TEXT: as a line of output
    {"mark", 1, mark},         // FILE: appends the process id as a line
    {"name", 1, name},         // NAME: as ps shows it
    {"fork", 1, workers},      // N: children take the remaining steps; the parent waits, and exits 0
    {"daemon", 0, daemonise},  // a grandchild in a new session takes the remaining steps; the parent exits 0
    {"brief", 1, brief},       // N: children, one after another, that exit at once
    {"vforks", 1, vforks},    // SECONDS: for ever, waits that long in a vfork, and then a fifth of it outside
    {"storm", 1, storm},      // N: tries for children that hold, and prints "forked COUNT"
    {"ignore", 1, ignore},    // SIGNAL: such as TERM
    {"trap", 1, trap},        // SIGNAL: on it, prints "trapped" and exits 0
    {"raise", 1, send_self},  // SIGNAL
    {"exit", 1, quit},        // STATUS
};

static const struct Step* step_named(const char* verb) {
  for (size_t i = 0; i < sizeof kSteps / sizeof *kSteps; ++i) {
    if (strcmp(kSteps[i].verb, verb) == 0) {
      return &kSteps[i];
    }
  }
  errx(2, "not a step: %s", verb);
}

int main(int argc, char** argv) {
  alarm(kLifetimeSeconds);
  struct State state = {.threads = 1};
  for (int next = 1; next < argc;) {
    const struct Step* step = step_named(argv[next++]);
    if (next + step->arguments > argc) {
      errx(2, "%s needs %d arguments", step->verb, step->arguments);
    }
    step->run(&state, &argv[next]);
    next += step->arguments;
  }
  return 0;
}
