/* What a job can ask of Bridle: its time left, usage and limits, and a warning before it is stopped. Link
 * with -lbridle. The manual is libbridle(3).
 *
 * Every call is about the innermost job that holds the caller. All are thread-safe and async-signal-safe,
 * leave errno alone, and wait at most 3 seconds for the agent. A failure is a negated errno value:
 *
 *   -ESRCH         the caller is in no job
 *   -ECONNREFUSED  no agent is running
 *   -ETIMEDOUT     the agent did not answer
 *   -EAGAIN        the agent stayed too busy
 *   -EINVAL        a bad argument
 */
#ifndef BRIDLE_H
#define BRIDLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The causes of a warning. */
#define BRIDLE_CAUSE_NONE 0
#define BRIDLE_CAUSE_TIME 't' /* --cpu-time, --wall-time or --stop-at */
#define BRIDLE_CAUSE_MEMORY 'm'
#define BRIDLE_CAUSE_PREEMPTION 'p'
#define BRIDLE_CAUSE_DRAIN 'd'

/* A limit that does not apply is BRIDLE_UNLIMITED, or infinity in a double. A figure that is not known is
 * BRIDLE_UNKNOWN, or NaN in a double. */
#define BRIDLE_UNLIMITED INT64_MAX
#define BRIDLE_UNKNOWN (-1)

/* Later versions add fields only at the end. */
struct bridle_status { /* NOLINT(readability-identifier-naming) */
  char id[64];
  int64_t restarts;

  /* These take in the jobs that this one is nested in. */
  double seconds_left; /* the least of the CPU time, the wall time and the time until stop_at */
  double cpu_seconds_left;
  double wall_seconds_left;
  double stop_at;     /* Unix time: the earliest of --stop-at, a drain and an announced preemption */
  int64_t stop_cause; /* of stop_at */

  double cpu_seconds;
  double user_seconds;
  double system_seconds;
  double wall_seconds;
  double suspended_seconds;
  int64_t memory_bytes; /* anonymous and shared, without page cache */
  int64_t peak_memory_bytes;
  int64_t swap_bytes;
  double memory_byte_seconds;
  int64_t read_bytes;
  int64_t write_bytes;

  double cpu_seconds_limit;
  double wall_seconds_limit;
  double grace_seconds;
  double cpus_limit;
  int64_t memory_bytes_limit;
  int64_t swap_bytes_limit;
  int64_t pids_limit;
  int64_t io_rate_bytes_limit;
};

/* Stores seconds_left, and is cheaper than bridle_get_status. Returns 0. */
int bridle_time_left(double* seconds);

/* `size` is sizeof(*status). Fields that the library is too old to know read as unknown. Returns 0. */
int bridle_get_status(struct bridle_status* status, size_t size);

/* A warning is due `lead_seconds` before a time limit, stop time, drain or preemption, or when the job holds
 * `memory_percent` (1 to 100) of its memory limit. Either may be left out with these values. */
#define BRIDLE_NO_LEAD (-1.0)
#define BRIDLE_NO_MEMORY 0

/* Has the calling process sent a signal, once, when a warning is due; that may be before the call returns.
 * It replaces this process's earlier request for a signal. Returns 0. */
int bridle_warn_signal(int signal_number, double lead_seconds, int memory_percent);
int bridle_cancel_signal(void);

/* Returns a new descriptor, non-blocking and close-on-exec, that becomes readable when a warning is due. It
 * replaces this process's earlier request for one. The caller closes it, also after cancelling. */
int bridle_warn_descriptor(double lead_seconds, int memory_percent);
int bridle_cancel_descriptor(void);

/* Takes the warning from such a descriptor. Returns its cause, or at once BRIDLE_CAUSE_NONE. */
int bridle_read_cause(int descriptor);

/* Returns the cause for which such a warning is due now, or BRIDLE_CAUSE_NONE. */
int bridle_warning_due(double lead_seconds, int memory_percent);

/* Asks for a checkpoint of the job, and with `vacate` for it to stop then. Returns 0 before the checkpoint is
 * made, or -ENOTSUP for a job without --checkpoint. */
int bridle_checkpoint(int vacate);

/* Says that a job with --checkpoint signal has saved itself, so that it can be restored after a crash.
 * Returns 0, or -ENOTSUP. */
int bridle_checkpoint_done(void);

/* "none", "time", "memory", "preemption" or "drain"; "unknown" for anything else. */
const char* bridle_cause_name(int cause);

/* Describes a negative result. */
const char* bridle_strerror(int result);

#ifdef __cplusplus
}
#endif

#endif
