#include "agent/cluster/saved_parts.h"

#include <algorithm>

#include "agent/checkpoints/images.h"
#include "agent/cluster/link.h"

namespace bridle {
namespace {

constexpr Duration kFirstInquiry = std::chrono::milliseconds(500);
constexpr Duration kRarestInquiry = std::chrono::minutes(1);

void discard_parts_of(Node& node, const JobRecord& ended) {
  const auto found = shelved_job(
      node, [&](const JobRecord& record) { return record.part_of == ended.id && record.uid == ended.uid; });
  if (!found || !*found || node.stopping) {
    return;
  }
  // A later part took these totals over, and `usage` must not count them twice.
  if (JobRecord& part = (*found)->record;
      part.state == JobState::kCheckpointed && ended.restarts > part.restarts) {
    part.usage = {};
  }
  const Event why{
      .action = "end", .rule = "cluster", .message = fmt::format("job {} has ended", ended.id.text)};
  discard_image(node, *found, why, [&node, ended](const Status& discarded) {
    node.log.warn_if(discarded);
    if (discarded) {
      discard_parts_of(node, ended);
    }
  });
}

void inquire_after(Node& node, const JobId& cluster_job) {
  const Call call{.caller = std::make_shared<const Caller>(),
                  .connection = node.link,
                  .reply = [&node](const Reply& reply) {
                    if (const auto* shown = std::get_if<JobReply>(&reply);
                        shown != nullptr && shown->record.state == JobState::kEnded && !shown->record.image) {
                      discard_parts_of(node, shown->record);
                    }
                  }};
  node.link->questions.ask(call, ShowRequest{cluster_job});
}

void inquire_in(Node& node, Duration delay) {
  node.chores.saved_parts = node.loop.after(delay, [&node, delay] {
    std::set<JobId> cluster_jobs;
    for (const auto& stored : node.store.jobs_with_images().value_or(std::vector<JobStore::LiveJob>())) {
      if (stored.record.part_of && !node.jobs.find(stored.record.id)) {
        cluster_jobs.insert(*stored.record.part_of);
      }
    }
    for (const JobId& id : cluster_jobs) {
      inquire_after(node, id);
    }
    if (!cluster_jobs.empty()) {
      inquire_in(node, std::min(delay * 3 / 2, kRarestInquiry));
    }
  });
}

}  // namespace

void report_expired_image(Node& node, const JobRecord& record) {
  if (node.link && record.part_of && record.image) {
    const Call call{.caller = std::make_shared<const Caller>(Caller{.identity = {record.uid, record.user}}),
                    .connection = node.link,
                    .reply = [](const Reply& /*reply*/) {}};
    node.link->questions.ask(
        call, DiscardRequest{.name = record.part_of->text, .generation = record.image->generation});
  }
}

void watch_saved_parts(Node& node) {
  if (node.link) {
    inquire_in(node, kFirstInquiry);
  }
}

}  // namespace bridle
