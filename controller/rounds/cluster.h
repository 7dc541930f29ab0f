#pragma once

#include <tuple>

#include "common/rpc/remote_calls.h"
#include "common/runtime/event_loop.h"
#include "common/runtime/workers.h"
#include "controller/accounting/accounting.h"
#include "controller/model/member.h"
#include "controller/model/queue_index.h"
#include "controller/schedule/empty_cluster.h"

namespace bridle::controller {

// A store may have been put back from a backup, or lost. So at each start the nodes are heard first.
struct Resync {
  std::optional<Instant> began;
  bool is_settled = false;          // until then no job starts, and no id is given
  bool expects_strangers = false;   // a node that it did not know has been in a cluster, and so may others
  bool was_behind = false;          // the store lacked jobs in this term
  std::optional<Time> put_back_at;  // jobs from before then may have run on a node that is still awaited
};

// Shorter first, so that c9 comes before c10. An array's tasks follow it, in order.
struct ByArrival {
  static auto rank_of(std::string_view id) {
    const size_t length = std::min(id.find('_'), id.size());
    return std::tuple(length, id.substr(0, length), id.size(), id.substr(length));
  }
  bool operator()(const JobId& left, const JobId& right) const {
    return rank_of(left.text) < rank_of(right.text);
  }
};

// What one round has changed, and has to say once that is committed.
struct Round {
  std::set<ClusterJobPtr> changed;
  std::map<std::string, Orders> orders;
  std::vector<std::pair<std::string, std::shared_ptr<const ClusterMessage>>> outbox;
  std::set<ClusterJobPtr> arrays_to_tell_of;  // whose receipts may lack some cancelled tasks
};

// A job's mail, until a node says that it has passed it on.
struct UnsentMail {
  LoggedEvent about;
  std::string node;
};

// See survey.h.
struct SurveyState {
  Workers worker;
  bool is_needed = false;  // the last plan did not see every job
  bool is_wanted = false;  // someone has asked where jobs stand since the last survey
  bool is_under_way = false;
  Instant ended;
  Duration cost{};
  Watch next_slice;
};

// Since this controller began to lead.
struct Counts {
  std::map<EndReason, int64_t> ended;
  std::array<int64_t, kWaitClasses.size() + 1> waits{};  // for a first start
  Duration waited{};
  int64_t failed_saves = 0;

  void count_wait(Duration wait) {
    ++waits.at(wait_class(wait));
    waited += std::max(wait, Duration(0));
  }
};

// The cluster's nodes and live jobs.
struct Cluster {
  const Log& log;
  const ControllerSettings& settings;
  ClusterStore& store;
  EventLoop& loop;
  SendMessage publish;
  const std::string session;  // random, for each run
  int64_t broker_session = 0;
  const Instant started = instant_now();
  Accounting accounting{log, settings, store};

  Leadership leadership;
  std::map<std::string, Member> members;
  // Made from those when they are needed; see hosts.h.
  std::vector<Host> hosts;
  std::unique_ptr<EmptyCluster> empty;
  std::map<JobId, ClusterJobPtr, ByArrival> jobs;
  std::set<JobId> arrays;  // among those
  QueueIndex queue;
  std::map<uid_t, int64_t> jobs_by_user;
  std::map<std::string, QueueState> queue_states;
  std::map<Time, UnsentMail> mail;
  int64_t highest_id = 0;
  Counts counts;
  Resync resync;
  Time dependencies_settled_at;  // no live job needs the record of one that ended before then

  Round round;
  bool needs_plan = true;
  Instant next_plan;
  Watch plan_timer;
  SurveyState survey{{loop, 1}};
};

}  // namespace bridle::controller
