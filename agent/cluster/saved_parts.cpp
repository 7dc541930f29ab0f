#include "agent/cluster/saved_parts.h"

#include <algorithm>

#include "agent/checkpoint/images.h"
#include "agent/cluster/link.h"

namespace bridle::agent {
namespace {

constexpr Duration kFirstInquiry = std::chrono::milliseconds(500);
constexpr Duration kRarestInquiry = std::chrono::minutes(1);

void discard_parts_of(Checkpoints& checkpoints, const JobRecord& ended) {
  const auto found = job_with_image(checkpoints.core, [&](const JobRecord& record) {
    return record.part_of == ended.id && record.uid == ended.uid;
  });
  if (!found || !*found || checkpoints.core.stopping) {
    return;
  }
  // A later part took these totals over, and `usage` must not count them twice.
  if (JobRecord& part = (*found)->record;
      part.state == JobState::kCheckpointed && ended.restarts > part.restarts && !is_spread(**found)) {
    part.usage = {};
  }
  const Event why{.action = EventKind::kEnd,
                  .rule = Rule::kCluster,
                  .message = fmt::format("job {} has ended", ended.id.text)};
  discard_image(checkpoints, *found, why, [&checkpoints, ended](const Status& discarded) {
    checkpoints.core.log.warn_if(discarded);
    if (discarded) {
      discard_parts_of(checkpoints, ended);
    }
  });
}

void inquire_after(Link& link, const JobId& cluster_job) {
  const Call call{.caller = std::make_shared<const Caller>(),
                  .connection = link.remote.for_ever(),
                  .reply = [&link](const Reply& reply) {
                    if (const auto* shown = std::get_if<JobReply>(&reply);
                        shown != nullptr && shown->record.state == JobState::kEnded && !shown->record.image) {
                      discard_parts_of(link.checkpoints, shown->record);
                    }
                  }};
  link.remote.ask(call, ShowRequest{cluster_job});
}

void inquire_in(Link& link, Duration delay) {
  link.saved_parts_timer = link.core.loop.after(delay, [&link, delay] {
    std::set<JobId> cluster_jobs;
    for (const auto& stored : link.core.store.jobs_with_images().value_or(std::vector<JobStore::LiveJob>())) {
      if (stored.record.part_of && !link.core.jobs.find(stored.record.id)) {
        cluster_jobs.insert(*stored.record.part_of);
      }
    }
    for (const JobId& id : cluster_jobs) {
      inquire_after(link, id);
    }
    if (!cluster_jobs.empty()) {
      inquire_in(link, std::min(delay * 3 / 2, kRarestInquiry));
    }
  });
}

}  // namespace

void report_expired_image(Link& link, const JobRecord& record) {
  if (record.part_of && record.image) {
    const Call call{.caller = std::make_shared<const Caller>(Caller{.identity = {record.uid, record.user}}),
                    .connection = link.remote.for_ever(),
                    .reply = [](const Reply& /*reply*/) {}};
    link.remote.ask(call,
                    DiscardRequest{.name = record.part_of->text, .generation = record.image->generation});
  }
}

void watch_saved_parts(Link& link) { inquire_in(link, kFirstInquiry); }

}  // namespace bridle::agent
