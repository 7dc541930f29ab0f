#pragma once

#include "common/base/job_record.h"

// Banks and reservations, as the controller keeps them, and the requests about them. A user is a name, or
// the uid in digits if it has none.
namespace bridle {

constexpr std::string_view kEachUser = "*";

struct Membership {
  std::string user;
  int64_t shares = 1;
  bool is_default = false;
  bool coordinates = false;

  static void fields(auto& self, auto&& field) {
    field("user", self.user);
    field("shares", self.shares);
    field("is_default", self.is_default);
    field("coordinates", self.coordinates);
  }
};

// Counts the jobs of a bank and of all beneath it.
struct CapRule {
  Cap cap = Cap::kRunning;
  std::string user;  // empty for all users together, or kEachUser
  int64_t most = 0;  // a time is in microseconds

  static void fields(auto& self, auto&& field) {
    field("cap", self.cap);
    field("user", self.user);
    field("most", self.most);
  }
};

enum class Favour { kExpedite, kExempt, kForcePriority };
constexpr auto words_of(Favour /*tag*/) {
  return std::to_array<std::string_view>({"expedite", "exempt", "force-priority"});
}

// "expedite jobs"
inline std::string favour_text(Favour favour, std::optional<Cap> cap) {
  return favour == Favour::kExpedite ? "expedite jobs"
         : favour == Favour::kExempt
             ? "exempt jobs from the limit '" + std::string(word_for(cap.value_or(Cap()))) + "'"
             : "force jobs' priorities";
}

// Lets a user ask a favour for jobs of a bank, and of those beneath it.
struct Permit {
  std::string user;
  Favour favour = Favour::kExpedite;
  std::optional<Cap> cap;  // with kExempt
  Time until;

  static void fields(auto& self, auto&& field) {
    field("user", self.user);
    field("favour", self.favour);
    field("cap", self.cap);
    field("until_usec", self.until);
  }
};

struct Bank {
  std::string name;
  std::string parent;  // empty for the root
  int64_t shares = 1;
  std::optional<Duration> gpu_time;  // its allocation
  std::vector<Membership> members;
  std::vector<CapRule> caps;
  std::vector<Permit> permits;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("parent", self.parent);
    field("shares", self.shares);
    field("gpu_time_usec", self.gpu_time);
    field("members", self.members);
    field("caps", self.caps);
    field("permits", self.permits);
  }
};

enum class BankChange { kAdd, kSet, kRemove, kGrant, kRevoke, kLimit, kPermit };
constexpr auto words_of(BankChange /*tag*/) {
  return std::to_array<std::string_view>({"add", "set", "rm", "grant", "revoke", "limit", "permit"});
}

// Answered by Done. What is absent stays as it is.
struct BankRequest {
  static constexpr const char* kName = "bank";
  BankChange change = BankChange::kAdd;
  std::string bank;
  std::string user;
  std::optional<std::string> parent;
  std::optional<int64_t> shares;
  std::optional<Duration> gpu_time;  // 0 takes the allocation away
  bool is_default = false;
  bool coordinates = false;
  std::vector<CapRule> caps;    // one that is unlimited goes
  std::vector<Permit> permits;  // one that has expired goes

  static void fields(auto& self, auto&& field) {
    field("change", self.change);
    field("bank", self.bank);
    field("user", self.user);
    field("parent", self.parent);
    field("shares", self.shares);
    field("gpu_time_usec", self.gpu_time);
    field("is_default", self.is_default);
    field("coordinates", self.coordinates);
    field("caps", self.caps);
    field("permits", self.permits);
  }
};

// Answered by ShareReport.
struct ShareRequest {
  static constexpr const char* kName = "share";
  std::optional<std::string> bank;  // only it, and what is beneath it

  static void fields(auto& self, auto&& field) { field("bank", self.bank); }
};

// A bank, or with `user` one of its members.
struct ShareRow {
  std::string bank;
  std::optional<std::string> user;
  int64_t depth = 0;
  int64_t shares = 0;
  double usage = 0;  // decayed, and with what running jobs are expected to cost
  bool active = false;
  double normalised_shares = 0;
  double normalised_usage = 0;
  std::optional<double> priority;  // of one that is active
  int64_t running = 0;
  int64_t waiting = 0;
  Duration gpu_time_used{};

  static void fields(auto& self, auto&& field) {
    field("bank", self.bank);
    field("user", self.user);
    field("depth", self.depth);
    field("shares", self.shares);
    field("usage", self.usage);
    field("active", self.active);
    field("normalised_shares", self.normalised_shares);
    field("normalised_usage", self.normalised_usage);
    field("priority", self.priority);
    field("running", self.running);
    field("waiting", self.waiting);
    field("gpu_time_used_usec", self.gpu_time_used);
  }
};

struct ShareReport {
  static constexpr const char* kName = "shares";
  std::vector<ShareRow> rows;  // each bank, then its users, then the banks beneath it
  std::vector<Bank> banks;     // in the same order

  static void fields(auto& self, auto&& field) {
    field("rows", self.rows);
    field("banks", self.banks);
  }
};

struct Reservation {
  std::string name;
  std::vector<std::string> nodes;
  bool nodes_are_named = false;  // otherwise one that leaves service is replaced
  std::vector<std::string> features;
  Time start;
  Duration length{};
  std::optional<Duration> every;
  // Whose jobs may use it.
  std::vector<std::string> banks;
  std::vector<std::string> users;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("nodes", self.nodes);
    field("nodes_are_named", self.nodes_are_named);
    field("features", self.features);
    field("start_usec", self.start);
    field("length_usec", self.length);
    field("every_usec", self.every);
    field("banks", self.banks);
    field("users", self.users);
  }
};

// Answered by ReservationList: of the one that it made or removed, or else of all.
struct ReserveRequest {
  static constexpr const char* kName = "reserve";
  std::optional<Reservation> create;
  int64_t node_count = 0;  // unless its nodes are named
  std::optional<std::string> remove;

  static void fields(auto& self, auto&& field) {
    field("create", self.create);
    field("node_count", self.node_count);
    field("remove", self.remove);
  }
};

struct ReservationList {
  static constexpr const char* kName = "reservations";
  std::vector<Reservation> reservations;  // each with its present or next start

  static void fields(auto& self, auto&& field) { field("reservations", self.reservations); }
};

}  // namespace bridle
