libbridle(3)

# NAME

libbridle, liblrm, libpcs - let a job ask how long it has left, and be warned before it is stopped

# SYNOPSIS

```
#include <bridle.h>                       /* -lbridle */

int bridle_time_left(double *seconds);
int bridle_get_status(struct bridle_status *status, size_t size);
int bridle_warn_signal(int signal, double lead, int percent);
int bridle_warn_descriptor(double lead, int percent);
int bridle_read_cause(int descriptor);
int bridle_warning_due(double lead, int percent);
int bridle_cancel_signal(void);
int bridle_cancel_descriptor(void);
int bridle_checkpoint(int vacate);
int bridle_checkpoint_done(void);
const char *bridle_cause_name(int cause);
const char *bridle_strerror(int result);

#include <liblrm.h>                       /* -llrm or -lpcs */
#include <lrmerrno.h>

int lrmgetresource(time_t *total, time_t *used, time_t *maxtime,
        time_t *avail, time_t *stoptime, long *arus, long *maxarus,
        long *memint, long *maxmemint, int *status);
int lrmsig_register(int signal, time_t mintime, int *status);
int lrmwarn(int signal, time_t mintime, int *warn,
        time_t *stoptime, int *status);
int lrmgettime(long *total, long *used, long *maxtime,
        long *avail, int *status);
```

# DESCRIPTION

Every call is about the innermost *bridle*(1) job that holds the caller. All are thread-safe and async-signal-safe, and
leave _errno_ alone. They fail at once outside a job or with no agent, and wait at most 3 seconds for one that does not
answer.

## libbridle

*bridle_time_left* stores the least of the CPU time left, the wall time left and the time to a stop, or infinity.
*bridle_get_status* stores the job's usage and limits too; _size_ is the size of the structure, which bridle.h describes.

A warning is due _lead_ seconds before a time limit, stop time, drain or preemption, or when the job holds _percent_ of
its memory limit. *BRIDLE_NO_LEAD* or *BRIDLE_NO_MEMORY* leaves one of them out. *bridle_warn_signal* has the calling
process signalled then, and *bridle_warn_descriptor* returns a descriptor that becomes readable. A process has one
request of each kind, which a later one replaces. It fires once, at once if it is due, and outlives the agent's restart.

*bridle_read_cause* takes the warning from the descriptor without blocking, and *bridle_warning_due* asks the agent what
is due now. Both return *BRIDLE_CAUSE_TIME*, *BRIDLE_CAUSE_MEMORY*, *BRIDLE_CAUSE_PREEMPTION*, *BRIDLE_CAUSE_DRAIN* or
*BRIDLE_CAUSE_NONE*.

*bridle_checkpoint* asks for a checkpoint of the job, and with a nonzero _vacate_ for it to stop then. It returns before
the checkpoint is made. *bridle_checkpoint_done* says that a job with *--checkpoint signal* has saved itself, so that it
can be restored after a crash. Each returns 0, or *-ENOTSUP* for a job that was not started that way.

Fortran programs compile bridle.f90, which lies beside bridle.h, and *use bridle*.

## liblrm and libpcs

These are the calls of LLNL's LCRM. Each has a twin that starts with *pcs*, and a Fortran function that starts with
*IPCS*, takes 4-byte integers, and returns what C stores in _status_.

*lrmgetresource* stores, in seconds, the CPU time used, its limit, the lesser of the CPU and wall time left (-1 without a
limit), and the Unix time of a coming stop (0 for none). The memory integral is in MiB-hours; *pcsgetresource* gives it
as a double, in KiB-seconds. In *lrmgettime*, _avail_ also counts down to a stop.

*lrmsig_register* has the caller signalled when _mintime_ seconds are left, or as soon as a drain or preemption is
announced. A job has one such registration, and the last caller wins. It is deleted when it fires, and fires at once if
it is due. SIGKILL and SIGSTOP are refused.

*lrmwarn* registers with a handler of its own, which stores _stoptime_, and sets _warn_ to 1 if at most _mintime_ is
available or the agent cannot be asked.

# RETURN VALUE

libbridle's calls fail with a negated errno value: *-ESRCH* outside a job, *-ECONNREFUSED* with no agent, *-ETIMEDOUT*
if it does not answer, *-EAGAIN* if it stays busy, *-EINVAL* for a bad argument.

LCRM's calls return 0, or -1 on failure; but *lrmgettime* returns 1, or 0 on failure. They store 0 or a number from
pcserrno.h in _status_: for the cases above, 5018, 5031, 5036, 5011 and 5001.

# ENVIRONMENT

*BRIDLE_SOCKET*
	The agent's socket, by default /run/bridle/agent.sock. Every job is given it.

# FILES

/usr/share/doc/bridle/examples
	Programs in C, Fortran and Python.

# SEE ALSO

*bridle*(1), *bridled*(8). The manual's library.md lists every figure and error.
