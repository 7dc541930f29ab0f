#pragma once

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

// What a job is, whatever its number: a controller whose store was put back may have forgotten that.
inline std::string submission_of(uid_t owner, std::string_view token) {
  return fmt::format("{}/{}", owner, token);
}

// With kPrepare a part is made ready, and stops short of its command.
enum class Want { kPrepare, kRun, kSuspend, kVacate, kEnd };
constexpr auto words_of(Want /*tag*/) {
  return std::to_array<std::string_view>({"prepare", "run", "suspend", "vacate", "end"});
}

// One start of a job, on the node that is spoken to or of.
struct PartId {
  JobId job;
  int64_t attempt = 0;
  std::string submission;  // empty for an attempt that began under protocol 1

  auto operator<=>(const PartId&) const = default;
  static void fields(auto& self, auto&& field) {
    field("job", self.job);
    field("attempt", self.attempt);
    field("submission", self.submission);
  }
};

// A gang's timetable. Party N runs when the time since 1970, in slices, leaves N - 1 over when divided by
// `parties`.
struct Turns {
  std::vector<int> own;  // counted from 1
  int parties = 0;
  Duration slice{};

  bool operator==(const Turns&) const = default;
  static void fields(auto& self, auto&& field) {
    field("own", self.own);
    field("parties", self.parties);
    field("slice_usec", self.slice);
  }
};

// What the controller wants of each part of a job.
struct Terms {
  PartId id;
  int64_t serial = 0;  // rises with each change
  Want want = Want::kRun;
  std::string reason;  // for that want
  EndReason end_reason = EndReason::kCancelled;
  std::optional<Duration> grace;
  std::vector<std::string> nodes;
  int64_t generation = 0;  // of the image to go on from
  int64_t restarts = 0;
  Uncharged uncharged;
  Turns turns;
  std::vector<std::string> banks;   // the job's, and all above it
  std::optional<Time> preempt_at;   // for a reservation. The node warns of it, and the controller orders it
  bool stalled = false;             // a node has suspended its part, so that the others wait for it
  std::vector<Hold> lasting_holds;  // from the last attempt
  Limits imposed;                   // by an operator
  bool restores_by_force = false;
  // For a move. The vacated part stays frozen, and a later attempt on its node is to thaw it.
  bool stays_frozen = false;

  static void fields(auto& self, auto&& field) {
    field("id", self.id);
    field("serial", self.serial);
    field("want", self.want);
    field("reason", self.reason);
    field("end_reason", self.end_reason);
    field("grace_usec", self.grace);
    field("nodes", self.nodes);
    field("generation", self.generation);
    field("restarts", self.restarts);
    field("uncharged", self.uncharged);
    field("turns", self.turns);
    field("banks", self.banks);
    field("preempt_at_usec", self.preempt_at);
    field("stalled", self.stalled);
    field("lasting_holds", self.lasting_holds);
    field("imposed", self.imposed);
    field("restores_by_force", self.restores_by_force);
    field("stays_frozen", self.stays_frozen);
  }
};

// A caller, by the word of their node.
struct Principal {
  uid_t uid = 0;
  std::string user;
  std::vector<std::string> groups;

  static void fields(auto& self, auto&& field) {
    field("uid", self.uid);
    field("user", self.user);
    field("groups", self.groups);
  }
};

struct Assignment {
  Terms terms;
  Principal owner;
  std::optional<SubmitRequest> work;  // only for a part that its node has not reported
  Time submitted_at;

  static void fields(auto& self, auto&& field) {
    field("terms", self.terms);
    field("owner", self.owner);
    field("work", self.work);
    field("submitted_at_usec", self.submitted_at);
  }
};

struct Question {
  static constexpr const char* kName = "question";
  std::string number;  // the same when it is repeated
  Principal caller;
  Request request;
  bool is_operator = false;     // only the controller's word counts
  std::optional<JobId> inside;  // the cluster's job that the caller is in
  PartId part;                  // from the controller: what a request about a job is for

  static void fields(auto& self, auto&& field) {
    field("number", self.number);
    field("caller", self.caller);
    field("request", self.request);
    field("is_operator", self.is_operator);
    field("inside", self.inside);
    field("part", self.part);
  }
};

struct Answer {
  static constexpr const char* kName = "answer";
  std::string number;
  std::optional<Reply> reply;  // absent: it is in hand

  static void fields(auto& self, auto&& field) {
    field("number", self.number);
    field("reply", self.reply);
  }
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
  std::vector<std::string> devices;  // those that it manages, apart from GPUs

  bool operator==(const Offer&) const = default;
  static void fields(auto& self, auto&& field) {
    field("instance", self.instance);
    field("runs_jobs", self.runs_jobs);
    field("draining", self.draining);
    field("millicpus", self.cpus);
    field("memory_bytes", self.memory);
    field("gpus", self.gpus);
    field("local_millicpus", self.local_cpus);
    field("local_memory_bytes", self.local_memory);
    field("local_gpus", self.local_gpus);
    field("image_directory", self.image_directory);
    field("features", self.features);
    field("cpu_features", self.cpu_features);
    field("kept_bank", self.kept_bank);
    field("cores", self.cores);
    field("devices", self.devices);
  }
};

struct PartReport {
  PartId id;
  int64_t serial = 0;  // of the terms that it has met
  JobRecord record;
  std::optional<std::string> setback;  // why it was not vacated
  bool may_be_its_fault = false;       // it did not start, though the node's checks find nothing wrong

  static void fields(auto& self, auto&& field) {
    field("id", self.id);
    field("serial", self.serial);
    field("record", self.record);
    field("setback", self.setback);
    field("may_be_its_fault", self.may_be_its_fault);
  }
};

struct Report {
  static constexpr const char* kName = "report";
  // With these it is one page of a heartbeat, and has every part in that range. An absent end is open.
  std::optional<Offer> offer;
  std::optional<PartId> after;
  std::optional<PartId> until;
  std::optional<Time> sent;
  std::optional<Duration> clock_offset;
  std::optional<int64_t> highest_id;  // absent if it has never heard from a controller
  int64_t last_receipt = 0;
  std::optional<int64_t> controller_session;  // the node heeds no earlier controller any more
  std::vector<std::string> open_receipts;  // by turns, some of the submissions whose ends it has not heard of

  std::vector<PartId> frozen;  // vacated for a move, and still here

  std::vector<PartReport> parts;
  std::vector<std::string> faults;  // in every report, so that they come no later than what they cause

  static void fields(auto& self, auto&& field) {
    field("offer", self.offer);
    field("after", self.after);
    field("until", self.until);
    field("sent_usec", self.sent);
    field("clock_offset_usec", self.clock_offset);
    field("highest_id", self.highest_id);
    field("last_receipt", self.last_receipt);
    field("controller_session", self.controller_session);
    field("open_receipts", self.open_receipts);
    field("frozen", self.frozen);
    field("parts", self.parts);
    field("faults", self.faults);
  }
};

// A node's own note of a job that was submitted through it, or of a part that it was given. From these a
// controller takes back what its store lacks.
struct Receipt {
  PartId id;
  Principal owner;
  SubmitRequest work;
  bool is_abridged = false;  // the job has succeeded, so the work is too short to run
  Time submitted_at;
  std::optional<Terms> terms;        // of a part
  std::optional<JobRecord> outcome;  // of that part, or else of the whole job

  static void fields(auto& self, auto&& field) {
    field("id", self.id);
    field("owner", self.owner);
    field("work", self.work);
    field("is_abridged", self.is_abridged);
    field("submitted_at_usec", self.submitted_at);
    field("terms", self.terms);
    field("outcome", self.outcome);
  }
};

// A node numbers its receipts in the order in which they last changed. These are those in one range.
struct Replay {
  static constexpr const char* kName = "replay";
  int64_t after = 0;
  int64_t until = 0;
  bool is_last = false;
  std::vector<Receipt> receipts;

  static void fields(auto& self, auto&& field) {
    field("after", self.after);
    field("until", self.until);
    field("is_last", self.is_last);
    field("receipts", self.receipts);
  }
};

// Every message of another protocol is heard as this.
struct Hello {
  static constexpr const char* kName = "hello";
  int64_t protocol = kProtocol;

  static void fields(auto& self, auto&& field) { field("protocol", self.protocol); }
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
  std::vector<PartId> let_go;  // those of `Report::frozen` that are not needed any more

  static void fields(auto& self, auto&& field) {
    field("assignments", self.assignments);
    field("acknowledged", self.acknowledged);
    field("heartbeat_usec", self.heartbeat);
    field("sent_usec", self.sent);
    field("wants_heartbeat", self.wants_heartbeat);
    field("highest_id", self.highest_id);
    field("wants_replay_after", self.wants_replay_after);
    field("ended", self.ended);
    field("let_go", self.let_go);
    field("session", self.session);
  }
};

using ClusterMessage = std::variant<Report, Orders, Question, Answer, Replay, Hello>;

// One piece of an encoded ClusterMessage.
struct Envelope {
  int64_t protocol = 1;  // which did not say
  std::string piece;
  int64_t index = 0;
  int64_t count = 0;
  int64_t session = 0;  // when its sender started
  // A question that protocol 1 answers, since it ignores all else in silence.
  std::optional<std::string> probe;

  static void fields(auto& self, auto&& field) {
    field("protocol", self.protocol);
    field("piece", self.piece);
    field("index", self.index);
    field("count", self.count);
    field("session", self.session);
    field("probe", self.probe);
  }
};

// Leaves out what the controller has already, and all but the latest events.
void abridge(JobRecord& record);
// For a second copy of an ended job's command: a very long one keeps only its first word.
void shorten_command(std::vector<std::string>& command);

std::string encode(const ClusterMessage& message);
std::string encode(const SubmitRequest& work);
std::string encode(const Envelope& envelope);
std::string encode(const Question& question);
std::string encode(const Receipt& receipt);
Result<Envelope> decode_envelope(std::string_view bytes);
Result<Receipt> decode_receipt(std::string_view bytes);
Result<ClusterMessage> decode_cluster_message(std::string_view bytes);
Result<SubmitRequest> decode_work(std::string_view bytes);

}  // namespace bridle
