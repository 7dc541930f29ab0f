#pragma once

#include "common/model/totals.h"
#include "common/model/virtual_nodes.h"
#include "common/proto/messages.h"

namespace bridle {

// What agents and the controller say to each other. Each message says what is, or what should be, so one that
// is lost or repeated does no harm.

// Daemons of different protocols do nothing for each other.
constexpr int64_t kProtocol = 2;

constexpr Duration kHeartbeat = std::chrono::seconds(2);
// With what it holds of each part bounded too, no message grows with the number of jobs or events.
constexpr size_t kMostPartsInAMessage = 100;
constexpr size_t kMostEventsOfAPart = 64;
constexpr size_t kMostStepsOfAPart = 32;

// What a job is, whatever its number: a controller whose store was put back may have forgotten that.
inline std::string submission_of(uid_t owner, std::string_view token) {
  return fmt::format("{}/{}", owner, token);
}

// With kPrepare a part is made ready, and stops short of its command.
enum class DesiredPhase { kPrepare, kRun, kSuspend, kVacate, kEnd };
BRIDLE_WORDS(DesiredPhase, "prepare", "run", "suspend", "vacate", "end");

// One start of a job, on the node that is spoken to or of.
struct PartId {
  JobId job;
  int64_t attempt = 0;
  std::string submission;  // empty for an attempt that began under protocol 1

  auto operator<=>(const PartId&) const = default;
  BRIDLE_FIELDS(job, attempt, submission);
};

// A gang's timetable. Party N runs when the time since 1970, in slices, leaves N - 1 over when divided by
// `parties`.
struct Turns {
  std::vector<int> own;  // counted from 1
  int parties = 0;
  Duration slice{};

  bool operator==(const Turns&) const = default;
  BRIDLE_FIELDS(own, parties, slice);
};

// The latest save or restore of a job on virtual nodes.
struct JointOrder {
  int64_t number = 0;  // rises within an attempt, also for each further try
  JointStage stage = JointStage::kHold;
  bool vacate = false;
  bool is_live = false;  // there is time to copy its memory while it runs
  int64_t tries = 0;     // that have failed
  // For kAbort.
  std::string error;
  bool is_nodes_fault = false;

  [[nodiscard]] bool is_decided() const { return stage >= JointStage::kCommit; }
  BRIDLE_FIELDS(number, stage, vacate, is_live, tries, error, is_nodes_fault);
};

// How far one node has come with it.
struct JointProgress {
  int64_t number = 0;
  std::optional<JointStage> stage;
  // From kSeal.
  int64_t generation = 0;
  Bytes size;
  Bytes written;
  Duration pause{};
  // For kAbort.
  std::string error;
  bool is_nodes_fault = false;
  bool may_pass = false;  // so another try is worth while
  BRIDLE_FIELDS(number, stage, generation, size, written, pause, error, is_nodes_fault, may_pass);
};

// A node's reason to have the whole job saved.
struct SaveWish {
  bool vacate = false;
  bool is_live = false;
  Open<Rule> rule;
  std::string message;
  BRIDLE_FIELDS(vacate, is_live, rule, message);
};

// What the controller wants of each part of a job.
struct DesiredState {
  PartId id;
  int64_t generation = 0;  // rises with each change
  DesiredPhase phase = DesiredPhase::kRun;
  std::string reason;  // for that phase
  EndReason end_reason = EndReason::kCancelled;
  std::optional<Duration> grace;
  std::vector<std::string> nodes;
  int64_t image_generation = 0;  // to go on from
  int64_t restarts = 0;
  Uncharged uncharged;
  Turns turns;
  std::vector<std::string> banks;  // the job's, and all above it
  std::optional<Time> preempt_at;  // for a reservation. The node warns of it, and the controller orders it
  bool stalled = false;            // a node has suspended its part, so that the others wait for it
  std::vector<SuspendReason> lasting_suspensions;  // from the last attempt
  Limits imposed;                                  // by an operator
  bool restores_by_force = false;
  // For a move. The vacated part stays frozen, and a later attempt on its node is to thaw it.
  bool stays_frozen = false;
  bool follows_another_part = false;  // it is to end because that has, which explains the end to the owner
  Uncharged earlier;  // the time that it has used, for a job on several nodes, which has no image to tell it
  std::optional<PrivateNetwork> network;  // of a job on virtual nodes
  std::optional<JointOrder> joint;
  std::optional<Stop> coming_stop;  // to warn of: a preemption by class, or what another of its nodes will do
  bool is_vacated_by_request = false;  // for its receipt: it does not come back by itself
  BRIDLE_FIELDS(id, generation, phase, reason, end_reason, grace, nodes, image_generation, restarts,
                uncharged, turns, banks, preempt_at, stalled, lasting_suspensions, imposed, restores_by_force,
                stays_frozen, follows_another_part, earlier, network, joint, coming_stop,
                is_vacated_by_request);
};

// A caller, by the word of their node.
struct Principal {
  uid_t uid = 0;
  std::string user;
  std::vector<std::string> groups;
  BRIDLE_FIELDS(uid, user, groups);
};

struct Assignment {
  DesiredState desired;
  Principal owner;
  std::optional<SubmitRequest> work;  // only for a part that its node has not reported
  Time submitted_at;
  BRIDLE_FIELDS(desired, owner, work, submitted_at);
};

struct RpcRequest {
  static constexpr const char* kName = "request";
  std::string number;  // the same when it is repeated
  Principal caller;
  Request request;
  bool is_operator = false;     // only the controller's word counts
  std::optional<JobId> inside;  // the cluster's job that the caller is in
  PartId part;                  // from the controller: what a request about a job is for
  BRIDLE_FIELDS(number, caller, request, is_operator, inside, part);
};

struct RpcResponse {
  static constexpr const char* kName = "response";
  std::string number;
  std::optional<Reply> reply;  // absent: it is in hand
  BRIDLE_FIELDS(number, reply);
};

// What a node's own jobs of one class would give up if they were preempted.
struct LocalLoad {
  JobClass job_class = JobClass::kStandby;
  Cpus cpus;
  Bytes memory;
  int64_t gpus = 0;

  bool operator==(const LocalLoad&) const = default;
  BRIDLE_FIELDS(job_class, cpus, memory, gpus);
};

// What one user's own jobs hold of a node.
struct UserLoad {
  uid_t uid = 0;
  Resources held;

  bool operator==(const UserLoad&) const = default;
  BRIDLE_FIELDS(uid, held);
};

// What a user's own jobs of one class have taken of a node.
struct LocalUse {
  std::string user;
  JobClass job_class = JobClass::kNormal;
  Duration slot_time{};
  Duration held_time{};  // by `slots_held`
  Duration cpu{};
  double memory_byte_seconds = 0;

  BRIDLE_FIELDS(user, job_class, slot_time, held_time, cpu, memory_byte_seconds);
};

// A node repeats a bill until the controller has settled it, and only then makes another.
struct Bill {
  Time closed_at;
  std::vector<LocalUse> items;

  BRIDLE_FIELDS(closed_at, items);
};

struct Offer {
  std::string instance;  // changes if the node loses its store
  bool runs_jobs = false;
  bool draining = false;
  Cpus cpus;
  Bytes memory;
  int64_t gpus = 0;
  // What the node's own jobs take.
  Cpus local_cpus;
  Bytes local_memory;
  int64_t local_gpus = 0;
  std::optional<std::string> image_directory;
  std::vector<std::string> features;
  std::vector<std::string> cpu_features;
  std::optional<std::string> kept_bank;  // that its drain spares
  CoreList cores;
  std::vector<std::string> devices;    // those that it manages, apart from GPUs
  std::vector<LocalLoad> preemptible;  // by class, the lowest first
  CoreList local_cores;                // to which its own jobs are pinned
  std::vector<TotalsRule> totals;
  std::vector<UserLoad> local_users;  // only with those
  bool has_owner = false;             // a workstation's, who is at it or was a while ago
  std::string address;                // at which other nodes reach it

  bool operator==(const Offer&) const = default;
  BRIDLE_FIELDS(instance, runs_jobs, draining, cpus, memory, gpus, local_cpus, local_memory, local_gpus,
                image_directory, features, cpu_features, kept_bank, cores, devices, preemptible, local_cores,
                totals, local_users, has_owner, address);
};

struct PartReport {
  PartId id;
  int64_t generation = 0;  // of the desired state that it has met
  JobRecord record;
  std::optional<std::string> setback;  // why it was not vacated
  bool may_be_its_fault = false;       // it did not start, though the node's checks find nothing wrong
  std::optional<JointProgress> joint;
  std::optional<SaveWish> wish;
  bool is_harmed = false;        // CRIU died while it had hold of it, so the job must go back to its image
  std::optional<Stop> own_stop;  // that its node has in store for it
  Duration notice{};             // that it is to have before a preemption
  BRIDLE_FIELDS(id, generation, record, setback, may_be_its_fault, joint, wish, is_harmed, own_stop, notice);
};

struct Report {
  static constexpr const char* kName = "report";
  // With these it is one page of a whole heartbeat, and has every part in that range. An absent end is open.
  std::optional<Offer> offer;
  std::optional<PartId> after;
  std::optional<PartId> until;
  // With these and no offer it is a brief heartbeat, and has only the parts that have changed.
  std::optional<Time> sent;
  bool wants_echo = false;
  std::optional<Duration> clock_offset;
  std::optional<int64_t> highest_id;  // absent if it has never heard from a controller
  int64_t last_receipt = 0;
  std::optional<int64_t> controller_session;  // the node heeds no earlier controller any more
  std::vector<std::string> open_receipts;  // by turns, some of the submissions whose ends it has not heard of

  std::vector<PartId> frozen;  // vacated for a move, and still here

  std::vector<PartReport> parts;
  std::vector<std::string> faults;  // in every report, so that they come no later than what they cause
  std::vector<Time> mailed;         // of `Orders::mail`
  std::optional<Bill> bill;
  int64_t number = 0;  // counts the agent's reports, so that a lost one shows

  BRIDLE_FIELDS(offer, after, until, sent, clock_offset, highest_id, last_receipt, controller_session,
                open_receipts, frozen, parts, faults, mailed, bill, number, wants_echo);
};

// A node's own note of a job that was submitted through it, or of a part that it was given. From these a
// controller takes back what its store lacks.
struct Receipt {
  PartId id;
  Principal owner;
  SubmitRequest work;
  bool is_abridged = false;  // the job has succeeded, so the work is too short to run
  Time submitted_at;
  std::optional<DesiredState> desired;  // of a part
  std::optional<JobRecord> outcome;     // of that part, or else of the whole job
  IndexSet cancelled_tasks;             // of an array that has yet to end
  BRIDLE_FIELDS(id, owner, work, is_abridged, submitted_at, desired, outcome, cancelled_tasks);
};

// A node numbers its receipts in the order in which they last changed. These are those in one range.
struct Replay {
  static constexpr const char* kName = "replay";
  int64_t after = 0;
  int64_t until = 0;
  bool is_last = false;
  std::vector<Receipt> receipts;
  BRIDLE_FIELDS(after, until, is_last, receipts);
};

// Every message of another protocol is heard as this.
struct Hello {
  static constexpr const char* kName = "hello";
  int64_t protocol = kProtocol;
  BRIDLE_FIELDS(protocol);
};

// All that an array has. The attempt in its id rises whenever they change.
struct CancelledTasks {
  PartId id;
  IndexSet indexes;
  BRIDLE_FIELDS(id, indexes);
};

struct Orders {
  static constexpr const char* kName = "orders";
  std::vector<Assignment> assignments;
  std::vector<PartId> acknowledged;  // their ends are on disk, and may be forgotten
  std::optional<Time> heartbeat;     // that this answers
  Time sent;
  bool wants_heartbeat = false;
  int64_t highest_id = 0;
  std::optional<int64_t> wants_replay_after;
  std::vector<PartReport> ended;  // whole jobs that were submitted through the node
  std::optional<int64_t> session;
  std::vector<PartId> let_go;     // those of `Report::frozen` that are not needed any more
  std::vector<LoggedEvent> mail;  // for the node's [notify]. Each has a time of its own
  std::optional<Time> settled_bill;
  std::vector<CancelledTasks> cancelled;  // of arrays that were submitted through the node

  BRIDLE_FIELDS(assignments, acknowledged, heartbeat, sent, wants_heartbeat, highest_id, wants_replay_after,
                ended, let_go, session, mail, settled_bill, cancelled);
};

using ClusterMessage = std::variant<Report, Orders, RpcRequest, RpcResponse, Replay, Hello, Datagram>;

// One piece of an encoded ClusterMessage.
struct Envelope {
  int64_t protocol = 1;  // which did not say
  std::string piece;
  int64_t index = 0;
  int64_t count = 0;
  int64_t session = 0;  // when its sender started
  // A question that protocol 1 answers, since it ignores all else in silence.
  std::optional<std::string> probe;
  BRIDLE_FIELDS(protocol, piece, index, count, session, probe);
};

// Leaves out what the controller has already, and all but the latest events.
void abridge(JobRecord& record);
// For a second copy of an ended job's command: a very long one keeps only its first word.
void shorten_command(std::vector<std::string>& command);

}  // namespace bridle
