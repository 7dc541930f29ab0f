#pragma once

#include <map>
#include <set>

#include "common/broker/broker.h"
#include "common/runtime/workers.h"
#include "common/store/job_store.h"
#include "controller/cluster_job.h"
#include "controller/schedule/schedule.h"
#include "controller/settings/controller_settings.h"

namespace bridle::controller {

// The controller works in rounds: it takes the letters that have come, decides, commits, and only then
// speaks. So nothing that a node or a user has been told is lost in a crash.

struct Member {
  Offer offer;
  std::optional<Instant> heard;
  std::optional<Duration> clock_offset;
  bool is_up = false;
  bool clock_is_off = false;
  std::set<JobId> jobs;  // that have a part on it
};

// A request that has come through a node, and is yet to be answered.
struct Call {
  Identity caller;
  bool is_vouched_for = false;  // otherwise it may only look
  bool is_operator = false;
  std::weak_ptr<const void> interest;
  std::function<void(Reply)> reply;

  void refuse(const Error& error) const { reply(Refusal{.message = error.message, .code = error.code}); }
};

// Kept while its node repeats it, so that it is carried out once.
struct OpenQuestion {
  Instant asked;
  std::optional<Reply> reply;
};

struct Relay {
  std::string node;
  Question question;
  Instant deadline;
  bool is_patient = false;  // so the deadline moves while the node has it in hand
  std::function<void(Reply)> done;
};

// Shorter first, so that c9 comes before c10.
struct ByArrival {
  bool operator()(const JobId& left, const JobId& right) const {
    return left.text.size() != right.text.size() ? left.text.size() < right.text.size()
                                                 : left.text < right.text;
  }
};

struct Cluster {
  const Log log;
  const std::string session;  // random, for each run
  const Instant started = instant_now();
  ControllerSettings settings;
  JobStore store;
  EventLoop loop;
  Workers workers{loop, 2};
  std::unique_ptr<Broker> broker;

  std::map<std::string, Member> members;
  std::map<JobId, ClusterJobPtr, ByArrival> jobs;  // the live ones
  std::map<uid_t, int64_t> jobs_by_user;
  Books books;
  std::map<AccountKey, int64_t> queued_jobs;
  std::map<std::string, std::shared_ptr<OpenQuestion>> questions;
  std::map<std::string, Relay> relays;
  int64_t relays_sent = 0;

  // Of the round.
  std::set<ClusterJobPtr> changed;
  std::map<std::string, Orders> orders;
  std::vector<std::pair<std::string, ClusterMessage>> outbox;
  bool needs_plan = true;
  Status stored;  // a failure ends the controller

  Instant next_plan;
  Watch plan_timer;
  Watch tick;
};

// rounds.cpp
Status recover(Cluster& cluster);
void run_round(Cluster& cluster, const std::function<void()>& work);
void keep_ticking(Cluster& cluster);
void note(Cluster& cluster, const ClusterJobPtr& job, Event event);
void note_of_node(Cluster& cluster, std::string rule, std::string message);
void note_of_site(Cluster& cluster, Event event);
Event deed_of(const Call& call, std::string action, std::string_view what, std::string rule = "request");
void observe(const ClusterJobPtr& job, const Call& call,
             const std::function<bool(const ClusterJob&)>& answered);
JobRecord whole_record(Cluster& cluster, const ClusterJob& job);

// reports.cpp
void hear_report(Cluster& cluster, const std::string& node, Report report);
void ask_for_heartbeats(Cluster& cluster);

// parts.cpp
void place(Cluster& cluster, const ClusterJobPtr& job, const std::vector<std::string>& nodes);
void assign(Cluster& cluster, const ClusterJob& job, const Part& part);
void change_terms(Cluster& cluster, const ClusterJobPtr& job, Want want, std::string reason);
// Ends a job, placed or not. `why` is recorded.
void end_job(Cluster& cluster, const ClusterJobPtr& job, EndReason reason, Event why,
             std::optional<Duration> grace = std::nullopt);
// Draws the consequences of what its parts have reported.
void review_parts(Cluster& cluster, const ClusterJobPtr& job);
void sum_parts(const Course& course, JobRecord& record);

// bookkeeping.cpp
Status open_books(Cluster& cluster);
void save(Cluster& cluster, const Bank& bank);
void save(Cluster& cluster, const Reservation& reservation);
void remove_bank(Cluster& cluster, const std::string& name);
void remove_reservation(Cluster& cluster, const std::string& name);
// Of its present attempt so far.
double attempt_cost(const Cluster& cluster, const ClusterJob& job);
void charge_attempt(Cluster& cluster, ClusterJob& job);
void count_if_queued(Cluster& cluster, ClusterJob& job);
void expire_permits(Cluster& cluster);

// entitlement.cpp
bool coordinates(const Cluster& cluster, const Call& call, std::string_view bank);
std::optional<Authority> authority_over(const Cluster& cluster, const Call& call, const JobRecord& record);
// Until when the caller may ask that favour for jobs of the bank.
std::optional<Time> permitted_until(const Cluster& cluster, const Call& call, std::string_view bank,
                                    Favour favour, std::optional<Cap> cap);
Result<const Bank*> find_bank(const Cluster& cluster, const std::string& name);
// Gives a job its bank and the favours that were asked, or says what forbids it. It says what it did.
Result<std::vector<std::string>> grant_wishes(const Cluster& cluster, const Call& call,
                                              const QueueWishes& wishes, ClusterJob& job);
// Refuses a job that its bank would never let start. One with no time limit gets the longest that is allowed.
Status fit_to_bank(const Cluster& cluster, ClusterJob& job);

// reservations.cpp
void tend_reservations(Cluster& cluster);

// claims.cpp
struct Claims {
  std::vector<ClusterJobPtr> jobs;
  std::vector<Claim> facts;  // in the same order
  std::vector<Host> hosts;
  Time now;

  [[nodiscard]] Situation situation(const Cluster& cluster) const {
    return {cluster.settings.placement, hosts, facts, cluster.books, now};
  }
};
// It cancels the jobs whose --after can no longer be met.
Claims claims_of(Cluster& cluster);
std::vector<Host> hosts_of(const Cluster& cluster);
Claim claim_of(const ClusterJob& job, Time now = time_now());
// Each reason that the job is not put to the scheduler.
std::vector<std::string> why_not_eligible(Cluster& cluster, const ClusterJob& job);
void keep_waiting(Cluster& cluster, const ClusterJobPtr& job, std::vector<std::string> reasons);

// dispatch.cpp
void make_plan(Cluster& cluster);
Status begin_migration(Cluster& cluster, const ClusterJobPtr& job, const std::optional<std::string>& to,
                       const std::string& reason);

// relay.cpp
void hear_question(Cluster& cluster, const std::string& node, const Question& question);
void hear_answer(Cluster& cluster, const std::string& node, Answer answer);
void repeat_relays(Cluster& cluster);
// Has each of the nodes carry out the request for the caller. `done` gets their replies in that order.
void relay(Cluster& cluster, const Call& call, const std::vector<std::string>& nodes, const Request& request,
           const std::function<void(std::vector<Reply>)>& done);

// queries.cpp
// The live job, or null for one that has ended.
Result<ClusterJobPtr> find_job(Cluster& cluster, const Call& call, const JobId& id, bool to_act);
// The same, for one that the caller may hold or end. Its coordinators may too.
Result<ClusterJobPtr> find_job_in_charge(Cluster& cluster, const Call& call, const JobId& id);
Result<ClusterJobPtr> find_live_job(Cluster& cluster, const Call& call, const JobId& id,
                                    bool for_coordinators_too = false);
// With its place in the queue, and without what is not the caller's to see.
JobRecord record_for(Cluster& cluster, const Call& call, const ClusterJob& job);
JobRecord as_seen_by(const Call& call, JobRecord record);
void reply_at_rest(Cluster& cluster, const Call& call, const ClusterJobPtr& job,
                   std::optional<JobState> or_unlike = std::nullopt);
Result<JobRecord> stored_record(Cluster& cluster, const JobId& id);

// Each either fails at once, or sees to it that the call is answered.
Status serve(Cluster& cluster, const Call& call, const SubmitRequest& request);
Status serve(Cluster& cluster, const Call& call, const ListRequest& request);
Status serve(Cluster& cluster, const Call& call, const ShowRequest& request);
Status serve(Cluster& cluster, const Call& call, const WaitRequest& request);
Status serve(Cluster& cluster, const Call& call, const EventsRequest& request);
Status serve(Cluster& cluster, const Call& call, const NodesRequest& request);
Status serve(Cluster& cluster, const Call& call, const KillRequest& request);
Status serve(Cluster& cluster, const Call& call, const HoldRequest& request);
Status serve(Cluster& cluster, const Call& call, const MigrateRequest& request);
Status serve(Cluster& cluster, const Call& call, const RestoreRequest& request);
Status serve(Cluster& cluster, const Call& call, const DiscardRequest& request);
Status serve(Cluster& cluster, const Call& call, const SetRequest& request);
Status serve(Cluster& cluster, const Call& call, const ExecRequest& request);
Status serve(Cluster& cluster, const Call& call, const DrainRequest& request);
Status serve(Cluster& cluster, const Call& call, const UsageRequest& request);
Status serve(Cluster& cluster, const Call& call, const BankRequest& request);
Status serve(Cluster& cluster, const Call& call, const ShareRequest& request);
Status serve(Cluster& cluster, const Call& call, const ReserveRequest& request);
// For a request that only the nodes of a running job can carry out.
Status serve_on_nodes(Cluster& cluster, const Call& call, Request request);

}  // namespace bridle::controller
