#pragma once

#include "common/model/job_record.h"

// Banks and reservations, as the controller keeps them, and the requests about them. A user is a name, or
// the uid in digits if it has none.
namespace bridle {

constexpr std::string_view kEachUser = "*";

struct Membership {
  std::string user;
  int64_t shares = 1;
  bool is_default = false;
  bool coordinates = false;
  BRIDLE_FIELDS(user, shares, is_default, coordinates);
};

// Counts the jobs of a bank and of all beneath it.
struct CapRule {
  Cap cap = Cap::kRunning;
  std::string user;  // empty for all users together, or kEachUser
  int64_t most = 0;  // a time is in microseconds
  BRIDLE_FIELDS(cap, user, most);
};

enum class Privilege { kExpedite, kExempt, kForcePriority };
BRIDLE_WORDS(Privilege, "expedite", "exempt", "force-priority");

// "expedite jobs"
inline std::string privilege_text(Privilege privilege, std::optional<Cap> cap) {
  return privilege == Privilege::kExpedite ? "expedite jobs"
         : privilege == Privilege::kExempt
             ? "exempt jobs from the limit '" + std::string(word_for(cap.value_or(Cap()))) + "'"
             : "force jobs' priorities";
}

// Lets a user ask a favour for jobs of a bank, and of those beneath it.
struct Permit {
  std::string user;
  Privilege privilege = Privilege::kExpedite;
  std::optional<Cap> cap;  // with kExempt
  Time until;
  BRIDLE_FIELDS(user, privilege, cap, until);
};

struct Bank {
  std::string name;
  std::string parent;  // empty for the root
  int64_t shares = 1;
  std::optional<Duration> gpu_time;  // its allocation
  std::vector<Membership> members;
  std::vector<CapRule> caps;
  std::vector<Permit> permits;
  BRIDLE_FIELDS(name, parent, shares, gpu_time, members, caps, permits);
};

enum class BankChange { kAdd, kSet, kRemove, kGrant, kRevoke, kLimit, kPermit };
BRIDLE_WORDS(BankChange, "add", "set", "rm", "grant", "revoke", "limit", "permit");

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
  BRIDLE_FIELDS(change, bank, user, parent, shares, gpu_time, is_default, coordinates, caps, permits);
};

// Answered by ShareReport.
struct ShareRequest {
  static constexpr const char* kName = "share";
  std::optional<std::string> bank;  // only it, and what is beneath it
  BRIDLE_FIELDS(bank);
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
  BRIDLE_FIELDS(bank, user, depth, shares, usage, active, normalised_shares, normalised_usage, priority,
                running, waiting, gpu_time_used);
};

struct ShareReport {
  static constexpr const char* kName = "shares";
  std::vector<ShareRow> rows;  // each bank, then its users, then the banks beneath it
  std::vector<Bank> banks;     // in the same order
  BRIDLE_FIELDS(rows, banks);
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
  BRIDLE_FIELDS(name, nodes, nodes_are_named, features, start, length, every, banks, users);
};

// Answered by ReservationList: of the one that it made or removed, or else of all.
struct ReserveRequest {
  static constexpr const char* kName = "reserve";
  std::optional<Reservation> create;
  int64_t node_count = 0;  // unless its nodes are named
  std::optional<std::string> remove;
  BRIDLE_FIELDS(create, node_count, remove);
};

struct ReservationList {
  static constexpr const char* kName = "reservations";
  std::vector<Reservation> reservations;  // each with its present or next start
  BRIDLE_FIELDS(reservations);
};

}  // namespace bridle
