// Works until Bridle warns of a stop 30 seconds ahead, or of memory at 90% of its limit. It takes no signal.
//
//   cc descriptor.c $(pkg-config --cflags --libs bridle) -o descriptor
//   bridle run --wall-time 35s -- ./descriptor
#include <bridle.h>
#include <poll.h>
#include <stdio.h>

int main(void) {
  struct pollfd warning = {.fd = bridle_warn_descriptor(30, 90), .events = POLLIN};
  if (warning.fd < 0) {
    fprintf(stderr, "no warning will come: %s\n", bridle_strerror(warning.fd));
    return 1;
  }
  while (poll(&warning, 1, 100) <= 0) {
    // One step of the work goes here.
  }
  printf("warned of: %s\n", bridle_cause_name(bridle_read_cause(warning.fd)));

  struct bridle_status job;
  if (bridle_get_status(&job, sizeof(job)) == 0) {
    printf("job %s saves its work with %.0f s left\n", job.id, job.seconds_left);
  }
  return 0;
}
