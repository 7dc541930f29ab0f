#pragma once

#include <algorithm>
#include <set>

#include "common/proto/cluster_messages.h"
#include "controller/schedule/books.h"

namespace bridle::controller {

// One node's share of a job's present attempt.
struct Part {
  std::string node;
  std::string instance;  // of that node, when it was given the part
  int64_t serial = 0;
  std::optional<JobRecord> record;  // as last reported, without its events
  Time heard_until;                 // the latest of those

  [[nodiscard]] bool is_over() const { return record && record->is_at_rest(); }
  [[nodiscard]] bool has_begun() const {
    return record && record->started_at && record->state != JobState::kQueued;
  }
  static void fields(auto& self, auto&& field) {
    field("node", self.node);
    field("instance", self.instance);
    field("serial", self.serial);
    field("record", self.record);
    field("heard_until_usec", self.heard_until);
  }
};

// The latest `bridle migrate` of a job, and where that found it.
struct AskedMove {
  std::string token;
  int64_t attempt = 0;
  std::string from;

  static void fields(auto& self, auto&& field) {
    field("token", self.token);
    field("attempt", self.attempt);
    field("from", self.from);
  }
};

// What the controller stores beside a live job's record.
struct Course {
  Principal owner;
  int64_t nodes = 1;
  bool each_node = false;
  bool interactive = false;
  std::vector<std::string> features;
  std::vector<Dependency> after;  // those not met yet
  std::optional<Time> begin;
  std::optional<Time> aging_since;
  Terms terms;
  std::vector<Part> parts;  // none unless it is placed
  Time placed_at;
  std::optional<std::string> decided_on;  // the node whose part ended the attempt
  bool requeue = false;                   // once the attempt is over
  std::optional<Usage> earlier_runs;
  std::optional<std::string> bound_for;
  std::optional<std::string> saved_on;
  std::vector<std::string> cpu_features;  // of the node where its processes began
  Usage charged;                          // what its earlier attempts used
  Time attempt_began;
  Cpus most_slots;  // that this attempt has had on a node
  std::optional<AskedMove> asked_move;
  std::optional<std::string> submitted_on;  // the node that has its receipt
  Limits imposed;                           // by an operator
  std::vector<std::string> failed_on;       // healthy nodes that could not start it
  std::string revived_by;                   // the token of its latest `restore` or `requeue`
  bool restores_by_force = false;           // until it runs again
  Time heard_until_saved;  // on `saved_on`, whose part has all its old events if it is thawed

  static void fields(auto& self, auto&& field) {
    field("owner", self.owner);
    field("nodes", self.nodes);
    field("each_node", self.each_node);
    field("interactive", self.interactive);
    field("features", self.features);
    field("after", self.after);
    field("begin_usec", self.begin);
    field("aging_since_usec", self.aging_since);
    field("terms", self.terms);
    field("parts", self.parts);
    field("placed_at_usec", self.placed_at);
    field("decided_on", self.decided_on);
    field("requeue", self.requeue);
    field("earlier_runs", self.earlier_runs);
    field("bound_for", self.bound_for);
    field("saved_on", self.saved_on);
    field("cpu_features", self.cpu_features);
    field("charged", self.charged);
    field("attempt_began_usec", self.attempt_began);
    field("most_slots", self.most_slots);
    field("asked_move", self.asked_move);
    field("submitted_on", self.submitted_on);
    field("imposed", self.imposed);
    field("failed_on", self.failed_on);
    field("revived_by", self.revived_by);
    field("restores_by_force", self.restores_by_force);
    field("heard_until_saved_usec", self.heard_until_saved);
  }
};

struct KnownNode {
  std::string name;
  Offer offer;
  int64_t last_receipt = 0;
  bool is_dead = false;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("offer", self.offer);
    field("last_receipt", self.last_receipt);
    field("is_dead", self.is_dead);
  }
};

// A job that this many healthy nodes could not start is held.
constexpr size_t kMostFailedStarts = 3;

// The starts that nodes have declined since a job last ran.
struct Declines {
  std::set<std::string> nodes;
  int repeats = 0;
  Instant retry_at;
  Instant yields_until;  // it lets other waiting jobs go first, in case it is what makes the node fail
};

struct ClusterJob {
  JobRecord record;  // its events are only those not stored yet
  Course course;
  std::vector<std::string> waiting_for;  // as of the last plan, like the next three
  std::optional<Priority> priority;
  std::optional<int64_t> position;
  std::optional<Time> estimated_start;
  std::optional<AccountKey> queued_in;  // where it is counted as waiting
  Declines declines;
  std::optional<JobId> blocker;  // the job whose end cancelled it
  // Each is called after each change until it returns true.
  std::vector<std::function<bool(const ClusterJob&)>> observers;

  [[nodiscard]] bool is_placed() const { return !course.parts.empty(); }
  [[nodiscard]] std::string bank() const { return record.queueing->bank.value_or(std::string(kRootBank)); }
  // Whether it is suspended for more than the wait for its turn.
  [[nodiscard]] bool is_set_aside() const {
    return std::ranges::any_of(record.suspended_by, [](Hold hold) { return hold != Hold::kGang; });
  }
  [[nodiscard]] bool is_waiting() const {
    return !is_placed() && (record.state == JobState::kQueued || record.comes_back);
  }
};

using ClusterJobPtr = std::shared_ptr<ClusterJob>;

std::string encode(const Course& course);
std::string encode(const KnownNode& node);
std::string encode(const Bank& bank);
std::string encode(const Account& account);
std::string encode(const Reservation& reservation);
Result<Course> decode_course(std::string_view bytes);
Result<KnownNode> decode_known_node(std::string_view bytes);
Result<Bank> decode_bank(std::string_view bytes);
Result<Account> decode_account(std::string_view bytes);
Result<Reservation> decode_reservation(std::string_view bytes);

}  // namespace bridle::controller
