#pragma once

#include <algorithm>
#include <functional>
#include <set>

#include "common/proto/cluster_messages.h"
#include "controller/model/accounts.h"

namespace bridle::controller {

// One node's share of a job's present attempt.
struct Part {
  std::string node;
  std::string instance;  // of that node, when it was given the part
  int64_t generation = 0;
  std::optional<JobRecord> record;  // as last reported, without its events
  Time heard_until;                 // the latest of those
  // Not stored, since every report has them.
  std::optional<JointProgress> joint;
  std::optional<SaveWish> wish;
  bool is_harmed = false;
  std::optional<Stop> own_stop;
  Duration notice{};
  Instant clocked_at = instant_now();  // when the record's wall time was true

  [[nodiscard]] bool is_over() const { return record && record->is_at_rest(); }
  [[nodiscard]] bool has_begun() const {
    return record && record->started_at && record->state != JobState::kQueued;
  }
  BRIDLE_FIELDS(node, instance, generation, record, heard_until);
};

// The latest `bridle migrate` of a job, and where that found it.
struct AskedMove {
  std::string token;
  int64_t attempt = 0;
  std::string from;
  BRIDLE_FIELDS(token, attempt, from);
};

struct ArrayRuntimeState {
  std::vector<JobId> each_of;       // the arrays whose tasks its own wait for, index by index
  IndexSet blocked;                 // the tasks that were cancelled for the way that another job ended
  std::optional<JobId> blocked_by;  // the latest such job
  bool lacks_work = false;          // it was taken back from a receipt that is too short to run
  bool is_cancelled = false;        // as a whole
  bool has_reruns = false;
  int64_t cancelled_count = 0;  // of the tasks that its receipt should name

  BRIDLE_FIELDS(each_of, blocked, blocked_by, lacks_work, is_cancelled, has_reruns, cancelled_count);
};

// What the controller stores beside a live job's record.
struct ClusterRuntimeState {
  Principal owner;
  int64_t nodes = 1;
  bool each_node = false;
  bool interactive = false;
  std::vector<std::string> features;
  std::vector<Dependency> after;  // those not met yet
  std::optional<Time> begin;
  std::optional<Time> aging_since;
  DesiredState desired;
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
  // An ended job's record has the options that its node applied. A rerun starts from these.
  std::optional<JobOptions> asked;
  NodeChoice node_choice;
  std::vector<MailOn> mail;
  bool has_mailed_start = false;
  // From these the record has its files.
  std::optional<std::string> output_pattern;
  std::optional<std::string> error_pattern;
  ArrayRuntimeState array;
  Limits from_queue;            // those that it did not ask for
  bool is_interrupted = false;  // with `requeue`: it was asked to run again, however this attempt ends
  Resources node_size;          // of this attempt's first node
  // Of a job on virtual nodes.
  SaveWish save_cause;  // of `desired.joint`
  DesiredPhase phase_before_vacate = DesiredPhase::kRun;
  std::vector<std::string> moving_to;
  int64_t failed_restores = 0;       // in a row
  std::optional<Time> notice_until;  // it has been warned, and is preempted then if its room is still needed
  BRIDLE_FIELDS(owner, nodes, each_node, interactive, features, after, begin, aging_since, desired, parts,
                placed_at, decided_on, requeue, earlier_runs, bound_for, saved_on, cpu_features, charged,
                attempt_began, most_slots, asked_move, submitted_on, imposed, failed_on, revived_by,
                restores_by_force, heard_until_saved, asked, node_choice, mail, has_mailed_start,
                output_pattern, error_pattern, array, from_queue, is_interrupted, node_size, save_cause,
                phase_before_vacate, moving_to, failed_restores, notice_until);
};

struct KnownNode {
  std::string name;
  Offer offer;
  int64_t last_receipt = 0;
  bool is_dead = false;
  Time last_bill;

  BRIDLE_FIELDS(name, offer, last_receipt, is_dead, last_bill);
};

// What operators have done to a queue.
struct QueueState {
  bool stopped = false;
  bool closed = false;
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

struct QueueLine;

struct ClusterJob {
  JobRecord record;  // its events are only those not stored yet
  ClusterRuntimeState runtime;
  std::vector<std::string> waiting_for;  // as of the last plan, like the next four
  std::optional<WaitReason> planned_reason;
  std::optional<Priority> priority;
  std::optional<int64_t> position;
  std::optional<Time> estimated_start;
  QueueLine* line = nullptr;            // see QueueIndex
  bool is_explained = false;            // by a plan, since it joined that
  std::optional<AccountKey> queued_in;  // where it is counted as waiting
  Declines declines;
  Instant room_needed_at = instant_now();  // by the last plan that would have preempted it
  std::set<std::string> saved_parts;       // the nodes that have saved themselves since the last generation
  int64_t tasks_to_offer = 0;    // of an array, to the next plan. It follows how many the last one started
  std::optional<JobId> blocker;  // the job whose end cancelled it
  // Each is called after each change until it returns true.
  std::vector<std::function<bool(const ClusterJob&)>> observers;

  [[nodiscard]] bool is_placed() const { return !runtime.parts.empty(); }
  [[nodiscard]] std::string bank() const { return record.queueing->bank.value_or(std::string(kRootBank)); }
  // Whether it is suspended for more than the wait for its turn.
  [[nodiscard]] bool is_set_aside() const {
    return std::ranges::any_of(record.suspended_by, [](SuspendReason suspend_reason) {
      return suspend_reason != SuspendReason::kGang;
    });
  }
  [[nodiscard]] bool is_waiting() const {
    return !is_placed() && (record.state == JobState::kQueued || record.comes_back) &&
           !(record.array && record.array->waiting.empty());
  }
};

using ClusterJobPtr = std::shared_ptr<ClusterJob>;

}  // namespace bridle::controller
