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
  std::vector<std::string> faults;
  std::set<PartId> strays;  // parts that were given up, and that it still runs
  int64_t protocol = kProtocol;
  Instant greeted;            // when it last spoke another protocol
  bool is_dead = false;       // by an operator's word, until it speaks
  int64_t last_receipt = 0;   // the store has all that its receipts say, up to this one
  bool is_caught_up = false;  // and that was its last, at some time since the controller started
  bool unsaved = false;

  [[nodiscard]] bool takes_jobs() const { return is_up && is_caught_up && faults.empty() && strays.empty(); }
  [[nodiscard]] bool is_awaited() const { return !is_caught_up && !is_dead; }
};

// A store may have been put back from a backup, or lost. So at each start the nodes are heard first.
struct Resync {
  std::optional<Instant> began;
  bool is_settled = false;          // until then no job starts, and no id is given
  bool expects_strangers = false;   // a node that it did not know has been in a cluster, and so may others
  std::optional<Time> put_back_at;  // jobs from before then may have run on a node that is still awaited
};

// A request that has come through a node, and is yet to be answered.
struct Call {
  Identity caller;
  bool is_vouched_for = false;  // otherwise it may only look
  bool is_operator = false;
  std::string node;
  std::optional<JobId> inside;  // the job that the caller is in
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
  int64_t highest_id = 0;
  Resync resync;
  Time dependencies_settled_at;  // no live job needs the record of one that ended before then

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
void must_store(Cluster& cluster, const Status& stored);
// So that the node's receipt cannot bring the job back.
void tell_of_end(Cluster& cluster, const std::string& node, PartId id, JobRecord record);
// Puts a job that is in the store among the live ones.
void track(Cluster& cluster, const ClusterJobPtr& job);
void save(Cluster& cluster, const std::string& name, Member& member);
void note(Cluster& cluster, const ClusterJobPtr& job, Event event);
void note_of_node(Cluster& cluster, std::string rule, std::string message);
void note_of_site(Cluster& cluster, Event event);
Event deed_of(const Call& call, std::string action, std::string_view what, std::string rule = "request");
void observe(const ClusterJobPtr& job, const Call& call,
             const std::function<bool(const ClusterJob&)>& answered);
JobRecord whole_record(Cluster& cluster, const ClusterJob& job);

// reports.cpp
void hear_report(Cluster& cluster, const std::string& node, Report report);
void hear_hello(Cluster& cluster, const std::string& node, const Hello& hello);
void take_part_report(Cluster& cluster, const std::string& node, PartReport report);
// For a part whose node will never say how it ended.
void lose_part(Cluster& cluster, const ClusterJobPtr& job, const std::string& node, std::string why);
// Why a node gets no jobs, where that needs more words than "down".
std::optional<std::string> trouble_of(const Member& member);
void ask_for_heartbeats(Cluster& cluster);

// resync.cpp
Status open_resync(Cluster& cluster);
void begin_resync(Cluster& cluster);
void review_resync(Cluster& cluster);
// Compares a heartbeat with what the store has of its node, and asks for what is missing.
void catch_up_with(Cluster& cluster, const std::string& node, const Report& heartbeat);
void hear_replay(Cluster& cluster, const std::string& node, const Replay& replay);
[[nodiscard]] bool is_in_doubt(const Cluster& cluster, const ClusterJob& job);
std::string doubt_text(const Cluster& cluster);

// submission.cpp
Result<ClusterJobPtr> job_of(const Cluster& cluster, const Principal& owner, const SubmitRequest& work);
// Stores a new job, under that number if one is given. Without `keeps_work` it can never be started.
void enqueue(Cluster& cluster, const ClusterJobPtr& job, const SubmitRequest& work, bool keeps_work = true,
             std::optional<int64_t> number = std::nullopt);
Status check_quotas(Cluster& cluster, const JobRecord& record, Bytes size);

// reruns.cpp
// A job that has ended, as it was then. Null if too little of it is kept to run it again.
Result<ClusterJobPtr> ended_job(Cluster& cluster, const JobId& id);
// Makes such a job live again.
Status revive(Cluster& cluster, const ClusterJobPtr& job);

// job_requests.cpp
// Changes the limits of a job that is not placed, or of a copy, if the caller may.
Status change_limits(const Call& call, ClusterJob& job, const Limits& change);

// parts.cpp
void place(Cluster& cluster, const ClusterJobPtr& job, const std::vector<std::string>& nodes);
void assign(Cluster& cluster, const ClusterJob& job, const Part& part);
void conclude_job(Cluster& cluster, const ClusterJobPtr& job, EndReason reason);
// Puts a job that has no parts back in the queue or, with an image and unless it `comes_back`, on the shelf.
void wait_again(ClusterJob& job, bool comes_back);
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
// Fails if one of them can no longer be met.
Status check_dependencies(Cluster& cluster, const ClusterJob& job);
// Drops those that are met, or cancels the job, so that it needs no record that may be deleted.
void settle_dependencies(Cluster& cluster, const ClusterJobPtr& job);
void settle_dependencies(Cluster& cluster);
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
Call call_from(const Cluster& cluster, const std::string& node, const Principal& caller);
void hear_question(Cluster& cluster, const std::string& node, const Question& question);
// Sees to it that the call is answered.
void serve_any(Cluster& cluster, const Call& call, const Request& request);
void hear_answer(Cluster& cluster, const std::string& node, Answer answer);
void repeat_relays(Cluster& cluster);
// Has each of the nodes carry out the request for the caller. `done` gets their replies in that order.
void relay(Cluster& cluster, const Call& call, const std::vector<std::string>& nodes, Request request,
           const std::function<void(std::vector<Reply>)>& done);

// queries.cpp
// The live job, or null for one that has ended. An act that the caller may not do to it is an error.
Result<ClusterJobPtr> find_job(Cluster& cluster, const Call& call, const JobId& id, Act act);
Result<ClusterJobPtr> find_live_job(Cluster& cluster, const Call& call, const JobId& id, Act act);
// By the rules that a node has for its own jobs.
Status may(const Call& call, Act act, std::optional<uid_t> owner = std::nullopt);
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
Status serve(Cluster& cluster, const Call& call, const RequeueRequest& request);
Status serve(Cluster& cluster, const Call& call, const BatchRequest& request);
Status serve(Cluster& cluster, const Call& call, const PurgeRequest& request);
// For a request that only the nodes of a running job can carry out.
Status serve_on_nodes(Cluster& cluster, const Call& call, Request request);

}  // namespace bridle::controller
