// Makes the job library's calls on request. It reads a command and its numbers from each line of input, and
// answers with a line of JSON:
//
//   lrmsig_register 10 60
//   {"result":0,"status":0,"errno_kept":true,"answer":1}
#include <bridle.h>
#include <err.h>
#include <errno.h>
#include <libpcs.h>
#include <malloc.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

enum { kLifetimeSeconds = 600, kUnset = -99, kStormThreads = 3, kSignalStackSize = 64 << 10 };

static atomic_int caught[NSIG];
static atomic_long avail_in_handler = kUnset;
static atomic_int failures;
static bool sends_late;
static int warning = kUnset;
static time_t stop_time = kUnset;

// The linker puts this in front of the library's sendmsg, to decide a race.
ssize_t __real_sendmsg(int socket, const struct msghdr* message, int flags);   // NOLINT
ssize_t __wrap_sendmsg(int socket, const struct msghdr* message, int flags) {  // NOLINT
  if (sends_late) {
    poll(&(struct pollfd){.fd = socket}, 1, -1);
  }
  return __real_sendmsg(socket, message, flags);
}

static void put(const char* name, double value) {
  if (isfinite(value)) {
    printf("\"%s\":%.17g,", name, value);
  } else {
    printf("\"%s\":%s,", name, isnan(value) ? "null" : "\"infinite\"");
  }
}

#define PUT(value) put(#value, (double)(value))
#define PUT_FIELD(name) put(#name, (double)job.name)

// `growth` is how much larger this program's struct is than the library's.
static void status(int growth) {
  struct {
    struct bridle_status known;
    int64_t later;
  } space = {.known.io_rate_bytes_limit = kUnset, .later = kUnset};
  put("result", bridle_get_status(&space.known, sizeof(space.known) + growth));
  const struct bridle_status job = space.known;
  printf("\"id\":\"%s\",", job.id);
  PUT_FIELD(restarts), PUT_FIELD(seconds_left), PUT_FIELD(cpu_seconds_left), PUT_FIELD(wall_seconds_left);
  PUT_FIELD(stop_at), PUT_FIELD(stop_cause), PUT_FIELD(cpu_seconds), PUT_FIELD(user_seconds);
  PUT_FIELD(system_seconds), PUT_FIELD(wall_seconds), PUT_FIELD(suspended_seconds), PUT_FIELD(memory_bytes);
  PUT_FIELD(peak_memory_bytes), PUT_FIELD(swap_bytes), PUT_FIELD(memory_byte_seconds), PUT_FIELD(read_bytes);
  PUT_FIELD(write_bytes), PUT_FIELD(cpu_seconds_limit), PUT_FIELD(wall_seconds_limit);
  PUT_FIELD(grace_seconds), PUT_FIELD(cpus_limit), PUT_FIELD(memory_bytes_limit), PUT_FIELD(swap_bytes_limit);
  PUT_FIELD(pids_limit), PUT_FIELD(io_rate_bytes_limit);
  put("later", (double)space.later);
}

static void put_cause(int result) {
  PUT(result);
  printf("\"cause\":\"%s\",", bridle_cause_name(result));
}

static bool call_bridle(const char* verb, const double* args) {
  if (strcmp(verb, "time_left") == 0) {
    double seconds = kUnset;
    const int result = bridle_time_left(&seconds);
    PUT(result), PUT(seconds);
    printf("\"error\":\"%s\",", result < 0 ? bridle_strerror(result) : "");
  } else if (strcmp(verb, "status") == 0) {
    status((int)args[0]);
  } else if (strcmp(verb, "warn_signal") == 0) {
    put("result", bridle_warn_signal((int)args[0], args[1], (int)args[2]));
  } else if (strcmp(verb, "warn_descriptor") == 0) {
    put("result", bridle_warn_descriptor(args[0], (int)args[1]));
  } else if (strcmp(verb, "cancel_signal") == 0) {
    put("result", bridle_cancel_signal());
  } else if (strcmp(verb, "cancel_descriptor") == 0) {
    put("result", bridle_cancel_descriptor());
  } else if (strcmp(verb, "read_cause") == 0) {
    put_cause(bridle_read_cause((int)args[0]));
  } else if (strcmp(verb, "warning_due") == 0) {
    put_cause(bridle_warning_due(args[0], (int)args[1]));
  } else {
    return false;
  }
  return true;
}

// `verb` starts with lrm or pcs. "null" makes each call that takes pointers with none.
static bool call_lrm(const char* verb, const double* args) {
  const bool pcs = strncmp(verb, "pcs", 3) == 0;
  const char* call = pcs || strncmp(verb, "lrm", 3) == 0 ? verb + 3 : "";
  long n[9] = {0};
  double integrals[2] = {0};
  int status = kUnset;
  if (strcmp(call, "getresource") == 0) {
    put("result",
        pcs ? pcsgetresource(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, integrals, integrals + 1, &status)
            : lrmgetresource(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8, &status));
    put("total", n[0]), put("used", n[1]), put("maxtime", n[2]), put("avail", n[3]), put("stoptime", n[4]);
    put("arus", n[5]), put("maxarus", n[6]);
    put("memint", pcs ? integrals[0] : n[7]), put("maxmemint", pcs ? integrals[1] : n[8]);
  } else if (strcmp(call, "gettime") == 0) {
    put("result", (pcs ? pcsgettime : lrmgettime)(n, n + 1, n + 2, n + 3, &status));
    put("total", n[0]), put("used", n[1]), put("maxtime", n[2]), put("avail", n[3]);
  } else if (strcmp(call, "sig_register") == 0) {
    put("result", (pcs ? pcssig_register : lrmsig_register)((int)args[0], (time_t)args[1], &status));
  } else if (strcmp(call, "warn") == 0) {
    put("result", (pcs ? pcswarn : lrmwarn)((int)args[0], (time_t)args[1], &warning, &stop_time, &status));
  } else if (strcmp(call, "null") == 0) {
    put("getresource", lrmgetresource(NULL, NULL, NULL, NULL, NULL, NULL, NULL, n, n, NULL));
    put("gettime", lrmgettime(NULL, NULL, NULL, NULL, NULL));
    put("warn", lrmwarn(SIGUSR1, 1, NULL, NULL, &status));
  } else {
    return false;
  }
  PUT(status);
  return true;
}

// NOLINTBEGIN(bugprone-signal-handler): that the library is safe in a handler is what this tests
static void ask_for_resources(void) {
  long n[7];
  double integrals[2];
  int status = 0;
  errno = EDOM;
  const int result = pcsgetresource(n, n, n, n + 3, n, n, n, integrals, integrals, &status);
  failures += result != 0 || errno != EDOM;
  avail_in_handler = result == 0 ? n[3] : kUnset;
}

static void on_signal(int signal) {
  const int saved = errno;
  ask_for_resources();
  ++caught[signal];
  errno = saved;
}
// NOLINTEND(bugprone-signal-handler)

static void count_signal(int signal) { ++caught[signal]; }

static void catch_on_own_stack(int signal, void (*handler)(int)) {
  static char stack[kSignalStackSize];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
  sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART | SA_ONSTACK}, NULL);
}

static void* churn(void* done) {
  while (!*(atomic_bool*)done) {
    for (int i = 0; i < 2000; ++i) {
      void* volatile block = malloc(4096);
      free(block);
    }
    ask_for_resources();
  }
  return NULL;
}

// Handlers call the library in threads that are inside malloc, or inside the library.
static void storm(int rounds) {
  atomic_bool done = false;
  pthread_t threads[kStormThreads];
  signal(SIGUSR2, on_signal);
  for (int i = 0; i < kStormThreads; ++i) {
    pthread_create(&threads[i], NULL, churn, &done);
  }
  for (int round = 0; round < rounds; ++round) {
    pthread_kill(threads[round % kStormThreads], SIGUSR2);
    while (caught[SIGUSR2] <= round) {
      usleep(200);
    }
  }
  done = true;
  for (int i = 0; i < kStormThreads; ++i) {
    pthread_join(threads[i], NULL);
  }
  PUT(failures);
}

static bool act(const char* verb, const double* args) {
  const int number = (int)args[0];
  if (strcmp(verb, "look") == 0) {
    put("pid", getpid()), put("heap", mallinfo2().arena), put("caught", caught[number]);
    put("warn", warning), put("stoptime", stop_time), PUT(avail_in_handler);
  } else if (strcmp(verb, "catch") == 0) {
    catch_on_own_stack(number, on_signal);
  } else if (strcmp(verb, "count") == 0) {
    catch_on_own_stack(number, count_signal);
  } else if (strcmp(verb, "poll") == 0) {
    struct pollfd watched = {.fd = number, .events = POLLIN};
    poll(&watched, 1, 0);
    put("events", watched.revents);
  } else if (strcmp(verb, "spin") == 0) {
    for (const clock_t start = clock(); (double)(clock() - start) < args[0] * CLOCKS_PER_SEC;) {
    }
  } else if (strcmp(verb, "touch") == 0) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    put("result", mmap(NULL, (size_t)number << 20, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED);
  } else if (strcmp(verb, "tick") == 0) {
    catch_on_own_stack(SIGALRM, count_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{.tv_usec = number}, {.tv_usec = number}}, NULL);
  } else if (strcmp(verb, "send_late") == 0) {
    sends_late = true;
  } else if (strcmp(verb, "storm") == 0) {
    storm(number);
  } else {
    return false;
  }
  return true;
}

int main(void) {
  // With these the program has no heap unless the library makes one.
  static char input[BUFSIZ];
  static char output[BUFSIZ];
  setvbuf(stdin, input, _IOLBF, sizeof(input));
  setvbuf(stdout, output, _IOFBF, sizeof(output));
  alarm(kLifetimeSeconds);

  char line[256];
  for (int answer = 1; fgets(line, sizeof(line), stdin) != NULL; ++answer) {
    char verb[32] = "";
    double args[3] = {0};
    sscanf(line, "%31s %lf %lf %lf", verb, &args[0], &args[1], &args[2]);
    putchar('{');
    errno = EDOM;
    const bool in_library = call_bridle(verb, args) || call_lrm(verb, args);
    const bool errno_kept = errno == EDOM;
    if (!in_library && !act(verb, args)) {
      errx(2, "not a command: %s", verb);
    }
    printf("\"errno_kept\":%s,\"answer\":%d}\n", errno_kept ? "true" : "false", answer);
    fflush(stdout);
  }
  return 0;
}
