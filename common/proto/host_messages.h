#pragma once

#include "common/model/job_record.h"

// The requests about the host and its users, and their answers.
namespace bridle {

// Answered by EventList, oldest first, a page at a time.
struct EventsRequest {
  static constexpr const char* kName = "events";
  std::optional<Time> since;
  std::optional<std::string> rule;
  std::optional<std::string> user;
  int64_t after = 0;
  bool cluster = false;
  BRIDLE_FIELDS(since, rule, user, after, cluster);
};

// Answered by UserStanding.
struct StandingRequest {
  static constexpr const char* kName = "standing";
  std::string user;
  BRIDLE_FIELDS(user);
};

// Answered by Done once any throttle is off.
struct PardonRequest {
  static constexpr const char* kName = "pardon";
  std::string user;
  BRIDLE_FIELDS(user);
};

// From pam_bridle: whether the user has a job that a login can join. Answered by Done. With `enter`, the
// caller becomes a step of that job, and the answer is Accepted.
struct LoginRequest {
  static constexpr const char* kName = "login";
  uid_t uid = 0;
  bool enter = false;

  BRIDLE_FIELDS(uid, enter);
};

// Answered by Overview.
struct OverviewRequest {
  static constexpr const char* kName = "overview";
  BRIDLE_FIELDS();
};

// Deletes the records of ended jobs, a page at a time. Answered by Purged.
struct PurgeRequest {
  static constexpr const char* kName = "purge";
  std::optional<std::string> user;  // a name or a uid
  std::optional<Time> before;
  int64_t after = 0;
  bool cluster = false;
  BRIDLE_FIELDS(user, before, after, cluster);
};

struct Purged {
  static constexpr const char* kName = "purged";
  int64_t count = 0;
  std::optional<int64_t> next_after;  // present if there may be more
  BRIDLE_FIELDS(count, next_after);
};

struct EventList {
  static constexpr const char* kName = "events";
  std::vector<LoggedEvent> events;
  std::optional<int64_t> next_after;  // present if there may be more
  BRIDLE_FIELDS(events, next_after);
};

// Where a user stands with the login policy.
struct UserStanding {
  static constexpr const char* kName = "standing";
  uid_t uid = 0;
  std::string user;
  bool watched = false;
  bool dry_run = false;
  std::vector<std::string> steps;
  int64_t level = 0;  // how many of them have been taken
  int64_t offences = 0;
  std::optional<Duration> lifts_in;  // with no more excess
  std::optional<Cpus> throttled_cpus;
  std::optional<double> cpus;
  std::optional<Bytes> memory;
  std::optional<Bytes> io_rate;
  Limits limits;
  std::optional<std::string> advice;
  std::vector<LoggedEvent> events;  // the latest few
  bool exempts_jobs = false;

  BRIDLE_FIELDS(uid, user, watched, dry_run, steps, level, offences, lifts_in, throttled_cpus, cpus, memory,
                io_rate, limits, advice, events, exempts_jobs);
};

struct Overview {
  static constexpr const char* kName = "overview";
  std::string host;
  int64_t cpus = 0;
  std::vector<double> load_averages;
  int64_t busy_ticks = 0;
  int64_t all_ticks = 0;
  Bytes memory;
  Bytes available_memory;
  Cpus slots;
  std::optional<std::string> drain;
  std::vector<UserStanding> users;
  std::vector<LoggedEvent> events;  // the latest few
  BRIDLE_FIELDS(host, cpus, load_averages, busy_ticks, all_ticks, memory, available_memory, slots, drain,
                users, events);
};

}  // namespace bridle
