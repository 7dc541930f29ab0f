#pragma once

#include "common/base/job_record.h"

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

  static void fields(auto& self, auto&& field) {
    field("since_usec", self.since);
    field("rule", self.rule);
    field("user", self.user);
    field("after", self.after);
    field("cluster", self.cluster);
  }
};

// Answered by UserStanding.
struct StandingRequest {
  static constexpr const char* kName = "standing";
  std::string user;

  static void fields(auto& self, auto&& field) { field("user", self.user); }
};

// Answered by Done once any throttle is off.
struct PardonRequest {
  static constexpr const char* kName = "pardon";
  std::string user;

  static void fields(auto& self, auto&& field) { field("user", self.user); }
};

// Answered by Overview.
struct OverviewRequest {
  static constexpr const char* kName = "overview";

  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

// Deletes the records of ended jobs, a page at a time. Answered by Purged.
struct PurgeRequest {
  static constexpr const char* kName = "purge";
  std::optional<std::string> user;  // a name or a uid
  std::optional<Time> before;
  int64_t after = 0;
  bool cluster = false;

  static void fields(auto& self, auto&& field) {
    field("user", self.user);
    field("before_usec", self.before);
    field("after", self.after);
    field("cluster", self.cluster);
  }
};

struct Purged {
  static constexpr const char* kName = "purged";
  int64_t count = 0;
  std::optional<int64_t> next_after;  // present if there may be more

  static void fields(auto& self, auto&& field) {
    field("count", self.count);
    field("next_after", self.next_after);
  }
};

struct EventList {
  static constexpr const char* kName = "events";
  std::vector<LoggedEvent> events;
  std::optional<int64_t> next_after;  // present if there may be more

  static void fields(auto& self, auto&& field) {
    field("events", self.events);
    field("next_after", self.next_after);
  }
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

  static void fields(auto& self, auto&& field) {
    field("uid", self.uid);
    field("user", self.user);
    field("watched", self.watched);
    field("dry_run", self.dry_run);
    field("steps", self.steps);
    field("level", self.level);
    field("offences", self.offences);
    field("lifts_in_usec", self.lifts_in);
    field("throttled_millicpus", self.throttled_cpus);
    field("cpus", self.cpus);
    field("memory_bytes", self.memory);
    field("io_rate_bytes", self.io_rate);
    field("limits", self.limits);
    field("advice", self.advice);
    field("events", self.events);
  }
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

  static void fields(auto& self, auto&& field) {
    field("host", self.host);
    field("cpus", self.cpus);
    field("load_averages", self.load_averages);
    field("busy_ticks", self.busy_ticks);
    field("all_ticks", self.all_ticks);
    field("memory_bytes", self.memory);
    field("available_memory_bytes", self.available_memory);
    field("millislots", self.slots);
    field("drain", self.drain);
    field("users", self.users);
    field("events", self.events);
  }
};

}  // namespace bridle
