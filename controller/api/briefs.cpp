// Lists a long queue quickly: from memory alone, with no events and no prose.
#include <algorithm>
#include <map>
#include <set>

#include "common/model/job_brief.h"
#include "controller/api/api.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/eligibility.h"

namespace bridle::controller {
namespace {

constexpr size_t kBytesOfBriefsInAPage = 256 << 10;

JobBrief live_brief(const Cluster& cluster, const ClusterJob& job) {
  JobBrief brief = brief_of(job.record);
  brief.waits_for = wait_reason_of(cluster, job);
  if (job.is_placed()) {
    // Its node may have given it limits, and has run it on since its last report.
    if (const Part& first = job.runtime.parts.front(); first.has_begun()) {
      const JobBrief part = brief_of(*first.record);
      std::tie(brief.memory, brief.wall_time) = std::tie(part.memory, part.wall_time);
      brief.wall = part.wall;
    }
    return brief;
  }
  brief.after = job.runtime.after;
  for (const JobId& other : job.runtime.array.each_of) {
    brief.after.push_back({After::kEach, other});
  }
  if (brief.waits_for == WaitReason::kBegin) {
    brief.estimated_start = job.runtime.begin;
  } else if (job.planned_reason && brief.waits_for == *job.planned_reason && job.priority) {
    std::tie(brief.estimated_start, brief.position) = std::tie(job.estimated_start, job.position);
    brief.priority = job.priority->total();
  }
  return brief;
}

class Page {
 public:
  Page(const Call& call, const BriefsRequest& request) : call_(call), request_(request) {}

  [[nodiscard]] bool wants(const JobRecord& record) const {
    return (!request_.after || ByArrival()(*request_.after, record.id)) &&
           (!request_.user || request_.user == record.user || request_.user == std::to_string(record.uid));
  }

  // False once the page is full.
  bool add(JobBrief brief) {
    const auto [known, is_new] = may_inspect_.try_emplace(brief.uid);
    if (is_new) {
      known->second = may(call_, Act::kInspect, brief.uid).has_value();
    }
    if (!known->second) {
      redact(brief);
    }
    bytes_ += list.encoded.emplace_back(encode(brief)).size();
    list.next_after = bytes_ < kBytesOfBriefsInAPage ? std::nullopt : std::optional(brief.id);
    return !list.next_after;
  }

  BriefList list;

 private:
  const Call& call_;
  const BriefsRequest& request_;
  std::map<uid_t, bool> may_inspect_;
  size_t bytes_ = 0;
};

Status add_named(Cluster& cluster, const std::vector<JobId>& named, Page& page) {
  std::set<JobId, ByArrival> ids(named.begin(), named.end());
  for (const JobId& id : std::set(ids)) {
    for (const ClusterJobPtr& task : live_tasks(cluster, id)) {
      ids.insert(task->record.id);
    }
  }
  for (const JobId& id : ids) {
    if (const auto live = cluster.jobs.find(id); live != cluster.jobs.end()) {
      if (page.wants(live->second->record) && !page.add(live_brief(cluster, *live->second))) {
        break;
      }
    } else if (const auto stored = TRY(cluster.store.record(id));
               stored && page.wants(*stored) && !page.add(brief_of(*stored))) {
      break;
    }
  }
  return {};
}

}  // namespace

Status serve(Api& api, const Call& call, const BriefsRequest& request) {
  constexpr size_t kMostNamed = 10'000;
  if (request.jobs.size() > kMostNamed) {
    return fail("name at most {} jobs at once", kMostNamed);
  }
  api.cluster.survey.is_wanted = true;
  Page page(call, request);
  TRY(add_named(api.cluster, request.jobs, page));
  const auto& jobs = api.cluster.jobs;
  for (auto live = jobs.upper_bound(request.after.value_or(JobId()));
       request.jobs.empty() && live != jobs.end(); ++live) {
    if (page.wants(live->second->record) && !page.add(live_brief(api.cluster, *live->second))) {
      break;
    }
  }
  call.reply(std::move(page.list));
  return {};
}

}  // namespace bridle::controller
