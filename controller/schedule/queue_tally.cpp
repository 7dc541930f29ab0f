#include "controller/schedule/queue_tally.h"

#include "common/text/unit_text.h"
#include "controller/schedule/gates.h"

namespace bridle::placing {

CumulativeLimits QueueTally::with(const Holder& holder, const JobRequest& request) const {
  const auto found = held_.find(holder);
  const CumulativeLimits held = found != held_.end() ? found->second : CumulativeLimits{0, 0, Cpus{0}};
  return {held.jobs + 1, held.nodes + request.nodes, held.slots + total_slots(request)};
}

void QueueTally::take(const Queue& queue, const JobRequest& request) {
  for (const Holder& holder : {Holder(&queue, request.owner.uid), Holder(&queue, std::nullopt)}) {
    held_.insert_or_assign(holder, with(holder, request));
  }
}

std::optional<std::string> QueueTally::obstacle(const Queue& queue, const JobRequest& request) const {
  for (const bool each_user : {true, false}) {
    const CumulativeLimits& most = each_user ? queue.each_user : queue.in_all;
    const CumulativeLimits wanted =
        with({&queue, each_user ? std::optional(request.owner.uid) : std::nullopt}, request);
    const auto allows = [&](auto amount, std::string_view noun) {
      return fmt::format("queue {} allows {}{} at once ({}_{}s)", queue.name, each_user ? "each user " : "",
                         counted(amount, noun), each_user ? "user" : "total", noun);
    };
    if (wanted.jobs > most.jobs) {
      return allows(most.jobs, "job");
    }
    if (wanted.nodes > most.nodes) {
      return allows(most.nodes, "node");
    }
    if (wanted.slots > most.slots) {
      return allows(most.slots, "slot");
    }
  }
  return std::nullopt;
}

}  // namespace bridle::placing
