#pragma once

#include "common/proto/messages.h"

namespace bridle {

// What agents and the controller say to each other. Each message says what is, or what should be, so one that
// is lost or repeated does no harm.

constexpr Duration kHeartbeat = std::chrono::seconds(2);

// With kPrepare a part is made ready, and stops short of its command.
enum class Want { kPrepare, kRun, kSuspend, kVacate, kEnd };
constexpr auto words_of(Want /*tag*/) {
  return std::to_array<std::string_view>({"prepare", "run", "suspend", "vacate", "end"});
}

// One start of a job, on the node that is spoken to or of.
struct PartId {
  JobId job;
  int64_t attempt = 0;

  auto operator<=>(const PartId&) const = default;
  static void fields(auto& self, auto&& field) {
    field("job", self.job);
    field("attempt", self.attempt);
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
  }
};

struct Assignment {
  Terms terms;
  uid_t uid = 0;
  std::optional<SubmitRequest> work;  // only for a part that its node has not reported

  static void fields(auto& self, auto&& field) {
    field("terms", self.terms);
    field("uid", self.uid);
    field("work", self.work);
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

struct Question {
  static constexpr const char* kName = "question";
  std::string number;  // the same when it is repeated
  Principal caller;
  Request request;
  bool overrules = false;  // from the controller: the caller is an operator

  static void fields(auto& self, auto&& field) {
    field("number", self.number);
    field("caller", self.caller);
    field("request", self.request);
    field("overrules", self.overrules);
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

  static void fields(auto& self, auto&& field) {
    field("id", self.id);
    field("serial", self.serial);
    field("record", self.record);
    field("setback", self.setback);
  }
};

struct Report {
  static constexpr const char* kName = "report";
  // With these it is a heartbeat, and has every part.
  std::optional<Offer> offer;
  std::optional<Time> sent;
  std::optional<Duration> clock_offset;
  std::vector<PartReport> parts;

  static void fields(auto& self, auto&& field) {
    field("offer", self.offer);
    field("sent_usec", self.sent);
    field("clock_offset_usec", self.clock_offset);
    field("parts", self.parts);
  }
};

struct Orders {
  static constexpr const char* kName = "orders";
  std::vector<Assignment> assignments;
  std::vector<PartId> acknowledged;  // their ends are on disk, and may be forgotten
  std::optional<Time> heartbeat;     // that this answers
  Time sent;
  bool wants_heartbeat = false;

  static void fields(auto& self, auto&& field) {
    field("assignments", self.assignments);
    field("acknowledged", self.acknowledged);
    field("heartbeat_usec", self.heartbeat);
    field("sent_usec", self.sent);
    field("wants_heartbeat", self.wants_heartbeat);
  }
};

using ClusterMessage = std::variant<Report, Orders, Question, Answer>;

std::string encode(const ClusterMessage& message);
std::string encode(const SubmitRequest& work);
Result<ClusterMessage> decode_cluster_message(std::string_view bytes);
Result<SubmitRequest> decode_work(std::string_view bytes);

}  // namespace bridle
