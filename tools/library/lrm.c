// LCRM's calls, for C and for Fortran. The static functions return 0 or a number from pcserrno.h, which is
// also what the Fortran forms return.
#include <errno.h>
#include <liblrm.h>
#include <limits.h>
#include <math.h>
#include <pcserrno.h>
#include <signal.h>
#include <stdatomic.h>

#include "exchange.h"
#include "requests.h"

#define ALIAS(name, original) extern __typeof__(original)(name) __attribute__((alias(#original)))

static int error_number(int result) {
  switch (-result) {
    case 0:
      return 0;
    case EINVAL:
      return PCS_EINVAL;
    case ESRCH:
      return PCS_ENOSID;
    case ECONNREFUSED:
      return socket_folder_exists() ? PCS_ENOTOPEN : PCS_ENOHOST;
    case EMFILE:
    case ENFILE:
    case ENAMETOOLONG:
      return PCS_ENOTOPEN;
    case EPIPE:
      return PCS_EWRITEERR;
    case ETIMEDOUT:
      return PCS_ESELERR;
    case ECONNRESET:
    case EPROTO:
      return PCS_EREADERR;
    case EACCES:
    case EPERM:
      return PCS_EUIDRANGE;
    default:
      return PCS_ERETRY;
  }
}

static int report(int error, int* status) {
  if (status != NULL) {
    *status = error;
  }
  return error == 0 ? 0 : -1;
}

// Rounded down, and -1 for what is unlimited or unknown.
static long whole(double value) { return isfinite(value) ? (long)value : -1; }

// Fortran's default INTEGER, and what libyogrt keeps of the time left.
static int narrow(long value) { return value < INT_MAX ? (int)value : INT_MAX; }

struct Resources {
  long used;
  long maxtime;
  long avail;
  long stoptime;
  long left;  // avail, or less if the stop time comes first
  double kilobyte_seconds;
};

// LCRM's only time limit was on CPU time. A wall limit ends a job just as surely, so it bounds `avail` too.
static int get_resources(bool with_memory, struct Resources* resources) {
  struct bridle_status job;
  const int error = error_number(request_status(with_memory, &job));
  if (error == 0) {
    *resources = (struct Resources){
        .used = whole(job.cpu_seconds),
        .maxtime = whole(job.cpu_seconds_limit),
        .avail = whole(job.cpu_seconds_left < job.wall_seconds_left ? job.cpu_seconds_left
                                                                    : job.wall_seconds_left),
        .stoptime = isfinite(job.stop_at) ? whole(job.stop_at) : 0,
        .left = whole(job.seconds_left),
        .kilobyte_seconds = isnan(job.memory_byte_seconds) ? -1 : job.memory_byte_seconds / 1024};
  }
  return error;
}

int pcsgetresource(time_t* total, time_t* used, time_t* maxtime, time_t* avail, time_t* stoptime, long* arus,
                   long* maxarus, double* memint, double* maxmemint, int* status) {
  if (!total || !used || !maxtime || !avail || !stoptime || !arus || !maxarus || !memint || !maxmemint) {
    return report(PCS_EINVAL, status);
  }
  struct Resources resources;
  const int error = get_resources(true, &resources);
  if (error == 0) {
    *total = *used = resources.used;
    *maxtime = resources.maxtime;
    *avail = resources.avail;
    *stoptime = resources.stoptime;
    // LCRM never defined its "aggregate resource units".
    *arus = 0;
    *maxarus = -1;
    *memint = resources.kilobyte_seconds;
    *maxmemint = -1;
  }
  return report(error, status);
}

int lrmgetresource(time_t* total, time_t* used, time_t* maxtime, time_t* avail, time_t* stoptime, long* arus,
                   long* maxarus, long* memint, long* maxmemint, int* status) {
  if (!memint || !maxmemint) {
    return report(PCS_EINVAL, status);
  }
  double integral = 0;
  double most = 0;
  if (pcsgetresource(total, used, maxtime, avail, stoptime, arus, maxarus, &integral, &most, status) != 0) {
    return -1;
  }
  *memint = integral < 0 ? -1 : whole(integral / 1024 / 3600);
  *maxmemint = whole(most);
  return 0;
}

int lrmgettime(long* total, long* used, long* maxtime, long* avail, int* status) {
  struct Resources resources;
  const int error = total && used && maxtime && avail ? get_resources(false, &resources) : PCS_EINVAL;
  if (error == 0) {
    *total = *used = resources.used;
    *maxtime = resources.maxtime;
    *avail = narrow(resources.left);
  }
  return report(error, status) == 0;
}
ALIAS(pcsgettime, lrmgettime);

static int register_signal(int signal, time_t mintime) {
  if (!can_be_caught(signal) || mintime < 0) {
    return -EINVAL;
  }
  return request_warning((struct Registration){"lrm", signal, -1, (double)mintime, BRIDLE_NO_MEMORY});
}

int lrmsig_register(int signal_number, time_t mintime, int* status) {
  return report(error_number(register_signal(signal_number, mintime)), status);
}
ALIAS(pcssig_register, lrmsig_register);

// The caller's variables, for lrmwarn's handler. There is one of the two stop times.
struct Watch {
  time_t mintime;
  volatile int* warn;
  volatile time_t* stoptime;
  volatile int* fortran_stoptime;
};

// A handler gets no argument and may take no lock, so a watch is written to a spare slot and then published.
enum { kSlots = 64 };
static struct Watch slots[kSlots];
static atomic_uint next_slot;
static _Atomic(const struct Watch*) current_watch;

static const struct Watch* store_watch(struct Watch watch) {
  struct Watch* slot = NULL;
  do {
    slot = &slots[atomic_fetch_add(&next_slot, 1) % kSlots];
  } while (slot == atomic_load(&current_watch));
  *slot = watch;
  return slot;
}

static void set_variables(const struct Watch* watch, int warn, long stoptime) {
  if (watch->stoptime != NULL) {
    *watch->stoptime = stoptime;
  } else {
    *watch->fortran_stoptime = narrow(stoptime);
  }
  *watch->warn = warn;
}

static void on_warning(int signal) {
  (void)signal;
  const struct Watch* published = atomic_load(&current_watch);
  if (published == NULL) {
    return;
  }
  const struct Watch watch = *published;
  struct Resources resources;
  if (get_resources(false, &resources) == 0) {
    set_variables(&watch, resources.avail >= 0 && resources.avail <= watch.mintime, resources.stoptime);
  } else {
    // No second signal will come, and stopping early loses less than being killed.
    *watch.warn = 1;
  }
}

static int start_watch(int signal, struct Watch watch) {
  if (!watch.warn || (!watch.stoptime && !watch.fortran_stoptime)) {
    return PCS_EINVAL;
  }
  set_variables(&watch, 0, 0);
  if (!can_be_caught(signal)) {
    return PCS_EINVAL;
  }
  const struct Watch* ours = store_watch(watch);
  const struct Watch* earlier = atomic_exchange(&current_watch, ours);
  struct sigaction before;
  sigaction(signal, &(struct sigaction){.sa_handler = on_warning, .sa_flags = SA_RESTART}, &before);

  const int result = register_signal(signal, watch.mintime);
  if (result < 0) {
    atomic_compare_exchange_strong(&current_watch, &ours, earlier);
    // The signal may still come if the agent was only late, and must not be fatal then.
    if (!is_outcome_unknown(result) || before.sa_handler != SIG_DFL) {
      sigaction(signal, &before, NULL);
    }
  }
  return error_number(result);
}

int lrmwarn(int signal_number, time_t mintime, int* warn, time_t* stoptime, int* status) {
  return report(start_watch(signal_number, (struct Watch){mintime, warn, stoptime, NULL}), status);
}
ALIAS(pcswarn, lrmwarn);

// Fortran passes everything by reference, and its compilers add the underscore. LCRM's manual declares no
// type for the last four arguments, so programs give them four bytes; ARUS is then a REAL, whose zero is the
// same as an INTEGER's.
// NOLINTBEGIN(readability-identifier-naming): Fortran's names
int ipcsgetresource_(int* total, int* used, int* maxtime, int* avail, int* stoptime, int* arus, int* maxarus,
                     int* memint, int* maxmemint) {
  struct Resources resources;
  const int error = get_resources(true, &resources);
  if (error == 0) {
    *total = *used = narrow(resources.used);
    *maxtime = narrow(resources.maxtime);
    *avail = narrow(resources.avail);
    *stoptime = narrow(resources.stoptime);
    *arus = 0;
    *memint = narrow(whole(resources.kilobyte_seconds));
    *maxarus = *maxmemint = -1;
  }
  return error;
}

int ipcsgettime_(int* total, int* used, int* maxtime, int* avail) {
  struct Resources resources;
  const int error = get_resources(false, &resources);
  if (error == 0) {
    *total = *used = narrow(resources.used);
    *maxtime = narrow(resources.maxtime);
    *avail = narrow(resources.left);
  }
  return error;
}

int ipcssig_register_(const int* signal, const int* mintime) {
  return error_number(register_signal(*signal, *mintime));
}

int ipcswarn_(const int* signal, const int* mintime, int* warn, int* stoptime) {
  return start_watch(*signal, (struct Watch){*mintime, warn, NULL, stoptime});
}
// NOLINTEND(readability-identifier-naming)

// The manual spells these two both ways.
ALIAS(ipcgetresource_, ipcsgetresource_);
ALIAS(ipcwarn_, ipcswarn_);
