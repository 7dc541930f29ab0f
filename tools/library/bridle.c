#include <bridle.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "requests.h"

int bridle_time_left(double* seconds) {
  struct bridle_status status;
  const int result = seconds == NULL ? -EINVAL : request_status(false, &status);
  if (result == 0) {
    *seconds = status.seconds_left;
  }
  return result;
}

int bridle_get_status(struct bridle_status* status, size_t size) {
  struct bridle_status known;
  const int result = status == NULL || size < sizeof(known.id) ? -EINVAL : request_status(true, &known);
  if (result == 0) {
    // All ones is both BRIDLE_UNKNOWN and a NaN.
    memset(status, 0xff, size);
    memcpy(status, &known, size < sizeof(known) ? size : sizeof(known));
  }
  return result;
}

static bool is_a_condition(double lead_seconds, int memory_percent) {
  const bool has_memory = memory_percent >= 1 && memory_percent <= 100;
  if (lead_seconds == BRIDLE_NO_LEAD) {
    return has_memory;
  }
  return lead_seconds >= 0 && (has_memory || memory_percent == BRIDLE_NO_MEMORY);
}

int bridle_warn_signal(int signal_number, double lead_seconds, int memory_percent) {
  if (!can_be_caught(signal_number) || !is_a_condition(lead_seconds, memory_percent)) {
    return -EINVAL;
  }
  return request_warning((struct Registration){"signal", signal_number, -1, lead_seconds, memory_percent});
}

int bridle_cancel_signal(void) { return request_cancellation("signal"); }

static int reopen_for_both(int descriptor) {
  static const char kFolder[] = "/proc/self/fd/";
  char path[sizeof(kFolder) + sizeof("2147483647")] = {0};
  char* start = &path[sizeof(path) - 1];
  do {
    *--start = (char)('0' + descriptor % 10);
    descriptor /= 10;
  } while (descriptor > 0);
  start -= sizeof(kFolder) - 1;
  memcpy(start, kFolder, sizeof(kFolder) - 1);
  return open(start, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

// One descriptor that is both ends of a pipe never polls as hung up, whether or not the agent is running.
// The agent keeps no end: it opens one through /proc when the time comes.
static int make_pipe(void) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) {
    return -errno;
  }
  const int both = reopen_for_both(ends[0]);
  const int result = both < 0 ? -errno : both;
  close(ends[0]);
  close(ends[1]);
  return result;
}

int bridle_warn_descriptor(double lead_seconds, int memory_percent) {
  if (!is_a_condition(lead_seconds, memory_percent)) {
    return -EINVAL;
  }
  const int saved = errno;
  int result = make_pipe();
  if (result >= 0) {
    const int asked = request_warning((struct Registration){"pipe", 0, result, lead_seconds, memory_percent});
    if (asked < 0) {
      close(result);
      result = asked;
    }
  }
  errno = saved;
  return result;
}

int bridle_cancel_descriptor(void) { return request_cancellation("pipe"); }

int bridle_read_cause(int descriptor) {
  const int saved = errno;
  unsigned char cause = BRIDLE_CAUSE_NONE;
  const int result = read(descriptor, &cause, 1) < 0 && errno != EAGAIN ? -errno : cause;
  errno = saved;
  return result;
}

static bool is_memory_due(const struct bridle_status* status, int percent) {
  return percent != BRIDLE_NO_MEMORY && status->memory_bytes_limit != BRIDLE_UNLIMITED &&
         (double)status->memory_bytes >= (double)status->memory_bytes_limit * percent / 100;
}

int bridle_warning_due(double lead_seconds, int memory_percent) {
  if (!is_a_condition(lead_seconds, memory_percent)) {
    return -EINVAL;
  }
  struct bridle_status status;
  const int result = request_status(memory_percent != BRIDLE_NO_MEMORY, &status);
  if (result < 0) {
    return result;
  }
  if (isfinite(status.seconds_left) && status.seconds_left <= lead_seconds) {
    const bool stop_is_first = status.stop_cause != BRIDLE_CAUSE_NONE &&
                               status.seconds_left < status.cpu_seconds_left &&
                               status.seconds_left < status.wall_seconds_left;
    return stop_is_first ? (int)status.stop_cause : BRIDLE_CAUSE_TIME;
  }
  return is_memory_due(&status, memory_percent) ? BRIDLE_CAUSE_MEMORY : BRIDLE_CAUSE_NONE;
}

int bridle_checkpoint(int vacate) { return request_checkpoint(vacate != 0, false); }

int bridle_checkpoint_done(void) { return request_checkpoint(false, true); }

const char* bridle_cause_name(int cause) {
  switch (cause) {
    case BRIDLE_CAUSE_NONE:
      return "none";
    case BRIDLE_CAUSE_TIME:
      return "time";
    case BRIDLE_CAUSE_MEMORY:
      return "memory";
    case BRIDLE_CAUSE_PREEMPTION:
      return "preemption";
    case BRIDLE_CAUSE_DRAIN:
      return "drain";
    default:
      return "unknown";
  }
}

const char* bridle_strerror(int result) {
  switch (result) {
    case -ESRCH:
      return "this process is not in a Bridle job";
    case -ECONNREFUSED:
      return "no Bridle agent is running";
    case -ETIMEDOUT:
      return "the Bridle agent did not answer";
    case -EAGAIN:
      return "the Bridle agent is too busy";
    case -ECONNRESET:
    case -EPIPE:
      return "the Bridle agent hung up";
    case -EPROTO:
      return "the Bridle agent's answer made no sense";
    case -ENOTSUP:
      return "the job was not started with a --checkpoint that allows this";
    case -EREMOTEIO:
      return "the Bridle agent refused the request";
    default: {
      // Unlike strerror, this takes no lock for a translation.
      const char* text = strerrordesc_np((int)(0U - (unsigned)result));
      return text != NULL ? text : "unknown error";
    }
  }
}
