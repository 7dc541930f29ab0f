#include "controller/rounds/resync.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/util/files.h"
#include "common/util/text.h"
#include "controller/rounds/filing.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/receipts.h"
#include "controller/rounds/reports.h"
#include "controller/rounds/rounds.h"

namespace bridle::controller {
namespace {

// Every node that is up speaks within this time.
constexpr Duration kSettlingTime = kHeartbeat + std::chrono::milliseconds(500);
// For the ids that only a silent node may have seen.
constexpr int64_t kIdsSkipped = 1000;

std::vector<std::string_view> awaited_nodes(const Cluster& cluster) {
  std::vector<std::string_view> names;
  for (const auto& [name, member] : cluster.members) {
    if (member.is_awaited()) {
      names.emplace_back(name);
    }
  }
  return names;
}

void skip_ids_up_to(Cluster& cluster, int64_t number) {
  cluster.store.require(cluster.store.give_no_number_up_to(number));
  cluster.highest_id = std::max(cluster.highest_id, number);
}

// The node may have been away when the job ended. For one that has been purged, it is told only the
// submission.
Status answer_open_receipt(Cluster& cluster, const std::string& node, const std::string& submission) {
  const size_t slash = submission.find('/');
  const auto id = TRY(cluster.store.job_with_token(to_number<uid_t>(submission.substr(0, slash)).value_or(0),
                                                   submission.substr(slash + 1)));
  if (!id) {
    tell_of_end(cluster, node, {.submission = submission}, {});
  } else if (!cluster.jobs.contains(*id)) {
    const ClusterJobPtr kept = TRY(ended_job(cluster, *id));
    tell_of_end(cluster, node, {*id, kept ? kept->runtime.desired.id.attempt : kHighestJobNumber, submission},
                TRY(stored_record(cluster, *id)));
  } else if (const ClusterJobPtr& live = cluster.jobs.at(*id); live->runtime.array.cancelled_count > 0) {
    cluster.round.arrays_to_tell_of.insert(live);
  }
  return {};
}

}  // namespace

Status open_resync(Cluster& cluster) {
  cluster.highest_id = TRY(cluster.store.highest_number());
  cluster.resync.put_back_at = TRY(cluster.store.put_back_at());
  return {};
}

void begin_resync(Cluster& cluster) {
  cluster.resync.began = cluster.resync.began.value_or(instant_now());
  ask_for_heartbeats(cluster);
}

void review_resync(Cluster& cluster) {
  Resync& resync = cluster.resync;
  if (!resync.began || (resync.is_settled && !resync.put_back_at)) {
    return;
  }
  const bool has_heard_all =
      std::ranges::none_of(cluster.members, [](const auto& member) { return member.second.is_awaited(); });
  const bool knows_all = !cluster.members.empty() && !resync.expects_strangers;
  if (!resync.is_settled &&
      ((has_heard_all && knows_all) || instant_now() - *resync.began >= kSettlingTime)) {
    resync.is_settled = cluster.needs_plan = true;
    if (resync.put_back_at && !has_heard_all) {
      skip_ids_up_to(cluster, cluster.highest_id + kIdsSkipped);
    }
    ask_for_heartbeats(cluster);
  }
  if (resync.is_settled && has_heard_all && resync.put_back_at) {
    resync.put_back_at.reset();
    cluster.store.set_put_back_at(std::nullopt);
    refile_all(cluster);
  }
}

void catch_up_with(Cluster& cluster, const std::string& node, const Report& heartbeat) {
  cluster.resync.expects_strangers |= heartbeat.highest_id && !cluster.members.contains(node);
  Member& member = cluster.members[node];
  member.heeds_another =
      (member.heeds_another || member.is_caught_up) && heartbeat.controller_session > cluster.broker_session;
  member.is_caught_up &= !member.heeds_another;
  if (member.heeds_another) {
    return;
  }
  if (heartbeat.highest_id > cluster.highest_id && heartbeat.highest_id < kHighestJobNumber) {
    note_news(cluster, node);
    skip_ids_up_to(cluster, *heartbeat.highest_id);
    cluster.resync.expects_strangers = true;
  }
  if (heartbeat.offer && member.offer.instance != heartbeat.offer->instance) {
    member.last_receipt = 0;
    member.is_caught_up = false;
  }
  // A late order of the last controller's could yet add to its receipts.
  if (!member.is_caught_up && heartbeat.controller_session != cluster.broker_session) {
    cluster.round.orders[node].wants_heartbeat = true;
    return;
  }
  if (member.is_caught_up && !cluster.resync.put_back_at && cluster.resync.is_settled) {
    for (const std::string& submission : heartbeat.open_receipts) {
      cluster.log.warn_if(answer_open_receipt(cluster, node, submission));
    }
  }
  // What it has noted since it caught up came from this controller, and so is in the store.
  if (member.is_caught_up || heartbeat.last_receipt <= member.last_receipt) {
    member.unsaved |= std::exchange(member.last_receipt, heartbeat.last_receipt) != heartbeat.last_receipt;
    cluster.needs_plan |= !std::exchange(member.is_caught_up, true);
  } else {
    cluster.round.orders[node].wants_replay_after = member.last_receipt;
  }
}

void on_replay(Cluster& cluster, const std::string& node, const Replay& replay) {
  const auto found = cluster.members.find(node);
  if (found == cluster.members.end() || found->second.is_caught_up ||
      replay.after != found->second.last_receipt) {
    return;
  }
  for (const Receipt& receipt : replay.receipts) {
    cluster.log.warn_if(take_receipt(cluster, node, receipt));
  }
  found->second.last_receipt = replay.until;
  found->second.unsaved = true;
  // The next heartbeat finds it caught up, and has its faults and its parts.
  Orders& orders = cluster.round.orders[node];
  orders.wants_heartbeat = replay.is_last;
  orders.wants_replay_after = replay.is_last ? std::nullopt : std::optional(replay.until);
}

// By the word of most, so that one node cannot stop the controller.
bool is_displaced(const Cluster& cluster) {
  int64_t majority = 0;
  for (const auto& [name, member] : cluster.members) {
    majority += !member.is_up ? 0 : member.heeds_another ? 1 : -1;
  }
  return majority > 0;
}

bool is_in_doubt(const Cluster& cluster, const ClusterJob& job) {
  return job.record.submitted_at < cluster.resync.put_back_at;
}

std::string doubt_text(const Cluster& cluster) {
  constexpr size_t kMostNamed = 5;
  auto names = awaited_nodes(cluster);
  names.resize(std::min(names.size(), kMostNamed));
  return fmt::format(
      "the controller's store was put back, and it may have run on a node that has not been heard since "
      "({}); for a node that is gone, an operator can run `bridle drain --dead --node NODE`",
      fmt::join(names, ", "));
}

}  // namespace bridle::controller
