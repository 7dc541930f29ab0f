// A program in LCRM's style: it works until 30 seconds are left or a stop time is announced.
//
//   cc lrmwarn.c -llrm -o lrmwarn
//   bridle run --cpu-time 35s -- ./lrmwarn
#include <liblrm.h>
#include <lrmerrno.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

int main(void) {
  static int warn;
  static time_t stoptime;
  int status = 0;
  if (lrmwarn(SIGUSR1, 30, &warn, &stoptime, &status) != 0) {
    fprintf(stderr, "no warning will come: %s (%d)\n", status == LRM_ENOSID ? "not in a job" : "error",
            status);
    return 1;
  }
  // A signal handler sets the two, which the compiler cannot know.
  while (!*(volatile int*)&warn && !*(volatile time_t*)&stoptime) {
    // One step of the work goes here.
  }
  printf("warned of: %s\n", warn ? "time" : "a stop");
  return 0;
}
