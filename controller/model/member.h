#pragma once

#include <set>

#include "common/proto/cluster_messages.h"

namespace bridle::controller {

// A node of the cluster.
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
  Instant greeted;             // when it last spoke another protocol
  bool is_dead = false;        // by an operator's word, until it speaks
  int64_t last_receipt = 0;    // the store has all that its receipts say, up to this one
  bool is_caught_up = false;   // and that was its last, at some time since the controller started
  bool heeds_another = false;  // controller, though it had caught up with this one
  bool unsaved = false;
  int64_t last_report = 0;
  bool is_in_step = false;    // no report has been lost since a whole heartbeat, so changes are enough
  bool has_new_offer = true;  // that the scheduler's hosts lack
  Time last_bill;             // that has been charged

  [[nodiscard]] bool takes_jobs() const {
    return is_up && is_caught_up && faults.empty() && strays.empty() && !offer.has_owner;
  }
  [[nodiscard]] bool is_awaited() const { return !is_caught_up && !is_dead; }
};

}  // namespace bridle::controller
