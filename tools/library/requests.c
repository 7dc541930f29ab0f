#include "requests.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>

#include "exchange.h"

// A century: as good as any longer lead, and far from overflowing a count of microseconds.
static const double kLongestLeadSeconds = 100 * 365 * 86400.0;

// An optional field of a message, or `absent`.
#define FIELD(message, name, absent) ((message)->has_##name ? (message)->name : (absent))
#define FIGURE(message, name) FIELD(message, name, BRIDLE_UNKNOWN)
#define LIMIT(message, name) FIELD(message, name, BRIDLE_UNLIMITED)

static double scaled(int64_t count, double per_unit) {
  if (count == BRIDLE_UNLIMITED) {
    return INFINITY;
  }
  return count == BRIDLE_UNKNOWN ? NAN : (double)count / per_unit;
}

static double seconds(int64_t usec) { return scaled(usec, 1e6); }

static double seconds_left(int64_t usec) { return usec < 0 ? 0 : seconds(usec); }

static int cause_of_stop(const Bridle__JobStatus* job) {
  if (!job->has_stop_at_usec) {
    return BRIDLE_CAUSE_NONE;
  }
  const char* cause = job->stop_cause != NULL ? job->stop_cause : "";
  if (strcmp(cause, "drain") == 0) {
    return BRIDLE_CAUSE_DRAIN;
  }
  return strcmp(cause, "preemption") == 0 ? BRIDLE_CAUSE_PREEMPTION : BRIDLE_CAUSE_TIME;
}

static void copy_usage(const Bridle__Usage* usage, struct bridle_status* status) {
  static const Bridle__SampledUsage kNoSamples = BRIDLE__SAMPLED_USAGE__INIT;
  static const Bridle__Counters kNoCounters = BRIDLE__COUNTERS__INIT;
  const Bridle__SampledUsage* sampled = usage->sampled != NULL ? usage->sampled : &kNoSamples;
  const Bridle__Counters* counters = sampled->counters != NULL ? sampled->counters : &kNoCounters;
  status->cpu_seconds = seconds(FIGURE(usage, cpu_usec));
  status->user_seconds = seconds(FIGURE(usage, user_usec));
  status->system_seconds = seconds(FIGURE(usage, system_usec));
  status->wall_seconds = seconds(FIGURE(usage, wall_usec));
  status->suspended_seconds = seconds(FIGURE(usage, suspended_usec));
  status->memory_bytes = FIGURE(usage, memory_bytes);
  status->peak_memory_bytes = FIGURE(sampled, peak_memory_bytes);
  status->swap_bytes = FIGURE(usage, swap_bytes);
  status->memory_byte_seconds = FIELD(sampled, memory_byte_seconds, NAN);
  status->read_bytes = FIGURE(counters, read_bytes);
  status->write_bytes = FIGURE(counters, written_bytes);
}

static void copy_limits(const Bridle__Limits* limits, struct bridle_status* status) {
  status->cpu_seconds_limit = seconds(LIMIT(limits, cpu_time_usec));
  status->wall_seconds_limit = seconds(LIMIT(limits, wall_time_usec));
  status->grace_seconds = seconds(FIGURE(limits, grace_usec));
  status->cpus_limit = scaled(LIMIT(limits, cpus_milli), 1e3);
  status->memory_bytes_limit = LIMIT(limits, memory_bytes);
  status->swap_bytes_limit = LIMIT(limits, swap_bytes);
  status->pids_limit = LIMIT(limits, pids);
  status->io_rate_bytes_limit = LIMIT(limits, io_rate_bytes);
}

static int copy_status(const Bridle__Reply* reply, struct bridle_status* status) {
  static const Bridle__Usage kNoUsage = BRIDLE__USAGE__INIT;
  static const Bridle__Limits kNoLimits = BRIDLE__LIMITS__INIT;
  if (reply->kind_case != BRIDLE__REPLY__KIND_STATUS || reply->status->id == NULL) {
    return -EPROTO;
  }
  const Bridle__JobStatus* job = reply->status;
  *status = (struct bridle_status){.restarts = job->restarts,
                                   .seconds_left = seconds_left(LIMIT(job, time_left_usec)),
                                   .cpu_seconds_left = seconds_left(LIMIT(job, cpu_left_usec)),
                                   .wall_seconds_left = seconds_left(LIMIT(job, wall_left_usec)),
                                   .stop_at = seconds(LIMIT(job, stop_at_usec)),
                                   .stop_cause = cause_of_stop(job)};
  memcpy(status->id, job->id, strnlen(job->id, sizeof(status->id) - 1));
  copy_usage(job->usage != NULL ? job->usage : &kNoUsage, status);
  copy_limits(job->limits != NULL ? job->limits : &kNoLimits, status);
  return 0;
}

int request_status(bool with_memory, struct bridle_status* status) {
  Bridle__StatusRequest question = BRIDLE__STATUS_REQUEST__INIT;
  question.has_with_memory = question.with_memory = with_memory;
  Bridle__Request request = BRIDLE__REQUEST__INIT;
  request.kind_case = BRIDLE__REQUEST__KIND_STATUS;
  request.status = &question;

  struct Arena arena = {0};
  const Bridle__Reply* reply = NULL;
  int result = exchange(&request, -1, &arena, &reply);
  if (result == 0) {
    result = copy_status(reply, status);
  }
  arena_clear(&arena);
  return result;
}

static int ask_for_done(const Bridle__Request* request, int descriptor) {
  struct Arena arena = {0};
  const Bridle__Reply* reply = NULL;
  int result = exchange(request, descriptor, &arena, &reply);
  if (result == 0 && reply->kind_case != BRIDLE__REPLY__KIND_DONE) {
    result = -EPROTO;
  }
  arena_clear(&arena);
  return result;
}

static int send_registration(Bridle__RegisterRequest* registration, int descriptor) {
  Bridle__Request request = BRIDLE__REQUEST__INIT;
  request.kind_case = BRIDLE__REQUEST__KIND_REGISTER_WARNING;
  request.register_warning = registration;
  return ask_for_done(&request, descriptor);
}

int request_checkpoint(bool vacate, bool confirm) {
  Bridle__CheckpointRequest checkpoint = BRIDLE__CHECKPOINT_REQUEST__INIT;
  checkpoint.has_vacate = checkpoint.vacate = vacate;
  checkpoint.has_confirm = checkpoint.confirm = confirm;
  Bridle__Request request = BRIDLE__REQUEST__INIT;
  request.kind_case = BRIDLE__REQUEST__KIND_CHECKPOINT;
  request.checkpoint = &checkpoint;
  return ask_for_done(&request, -1);
}

int request_warning(struct Registration registration) {
  const double lead =
      registration.lead_seconds < kLongestLeadSeconds ? registration.lead_seconds : kLongestLeadSeconds;
  Bridle__RegisterRequest request = BRIDLE__REGISTER_REQUEST__INIT;
  request.channel = (char*)registration.channel;
  request.has_signal = registration.signal != 0;
  request.signal = registration.signal;
  request.has_descriptor = registration.descriptor >= 0;
  request.descriptor = registration.descriptor;
  request.has_lead_usec = lead >= 0;
  request.lead_usec = lead >= 0 ? (int64_t)(lead * 1e6) : 0;
  request.has_memory_percent = registration.memory_percent != 0;
  request.memory_percent = registration.memory_percent;
  return send_registration(&request, registration.descriptor);
}

int request_cancellation(const char* channel) {
  Bridle__RegisterRequest request = BRIDLE__REGISTER_REQUEST__INIT;
  request.channel = (char*)channel;
  request.has_cancel = request.cancel = true;
  return send_registration(&request, -1);
}

// The C library keeps the signals between the classic ones and SIGRTMIN for itself.
bool can_be_caught(int signal) {
  const bool exists = (signal > 0 && signal <= SIGSYS) || (signal >= SIGRTMIN && signal <= SIGRTMAX);
  return exists && signal != SIGKILL && signal != SIGSTOP;
}
