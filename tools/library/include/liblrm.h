/* The calls of LLNL's LCRM (once DPCS), answered by Bridle. -llrm and -lpcs each hold all of them. They are
 * thread-safe and async-signal-safe. The manual is libbridle(3).
 *
 * Each stores 0 or a number from lrmerrno.h in *status. Times are in seconds, and -1 is "unlimited". */
#ifndef BRIDLE_LIBLRM_H
#define BRIDLE_LIBLRM_H

/* Programs written for LCRM call printf and exit with no header but this one. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These return 0, or -1 on failure. */

/* The memory integrals are in megabyte-hours. */
int lrmgetresource(time_t* total, time_t* used, time_t* maxtime, time_t* avail, time_t* stoptime, long* arus,
                   long* maxarus, long* memint, long* maxmemint, int* status);
/* The memory integrals are in kilobyte-seconds. */
int pcsgetresource(time_t* total, time_t* used, time_t* maxtime, time_t* avail, time_t* stoptime, long* arus,
                   long* maxarus, double* memint, double* maxmemint, int* status);

/* Has the caller sent a signal, once, when `mintime` is left or a drain is announced. A job has one such
 * registration, and the last caller wins. */
int lrmsig_register(int signal_number, time_t mintime, int* status);
int pcssig_register(int signal_number, time_t mintime, int* status);

/* The same, with a handler of the library's that sets *warn and *stoptime. They must outlive the wait. */
int lrmwarn(int signal_number, time_t mintime, int* warn, time_t* stoptime, int* status);
int pcswarn(int signal_number, time_t mintime, int* warn, time_t* stoptime, int* status);

/* These return 1, or 0 on FAILURE. Here *avail also counts down to a stop time. */
int lrmgettime(long* total, long* used, long* maxtime, long* avail, int* status);
int pcsgettime(long* total, long* used, long* maxtime, long* avail, int* status);

#ifdef __cplusplus
}
#endif

#endif
