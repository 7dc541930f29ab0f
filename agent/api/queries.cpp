#include <algorithm>

#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/core/records.h"
#include "common/store/job_pages.h"
#include "common/store/usage_query.h"

namespace bridle::agent {
namespace {

// With the checkpointed ones.
Result<JobPage> page_of_live_jobs(Core& core, const ListRequest& request) {
  const int64_t after = job_number(request.after.value_or(JobId())).value_or(0);
  JobPage page;
  auto& entries = page.entries;
  for (const auto& job : core.jobs.all(after)) {
    if (std::ssize(entries) <= kLiveJobsInAPage && (!job->settled || job->runtime.vacated)) {
      entries.push_back({job->record.id});
    }
  }
  for (const auto& id : TRY(core.store.checkpointed_after(after))) {
    if (!core.jobs.find(id)) {
      entries.push_back({id});
    }
  }
  std::ranges::sort(entries, {}, [](const JobPage::Entry& entry) { return job_number(entry.id); });
  page.has_more = std::ssize(entries) > kLiveJobsInAPage;
  entries.resize(page.has_more ? kLiveJobsInAPage : entries.size());
  return page;
}

Status reply_with_page(Accounting& accounting, const Call& call, JobPage page) {
  Core& core = accounting.core;
  std::vector<JobRecord> live;
  for (const JobId& id : page.live_ids()) {
    const JobPtr job = core.jobs.find(id);
    if (auto record = job ? public_record(core, *job) : TRY(core.store.record_with_events(id))) {
      live.push_back(*std::move(record));
    }
  }
  measure(accounting, std::move(live), false,
          [&core, call, page = std::move(page)](std::vector<JobRecord> records) mutable {
            for (auto& record : records) {
              redact_for(core, call, record);
            }
            call.reply(fill_page(std::move(page), std::move(records)));
          });
  return {};
}

void reply_with_record(Accounting& accounting, const Call& call, JobRecord record, bool with_processes) {
  std::vector<JobRecord> records;
  records.push_back(std::move(record));
  measure(accounting, std::move(records), with_processes,
          [&accounting, call](std::vector<JobRecord> measured) {
            redact_for(accounting.core, call, measured.front());
            call.reply(JobReply{std::move(measured.front())});
          });
}

JobState steady_state(const Job& job) {
  return job.record.state == JobState::kSuspended && !is_set_aside(job) ? JobState::kRunning
                                                                        : job.record.state;
}

// Answers with the record once `ready`, which it always is for a job that is no longer live.
Status reply_when(Accounting& accounting, const Call& call, const JobId& id,
                  std::function<bool(const Job&)> ready) {
  const JobPtr job = TRY(find_job(accounting.core, call, id));
  const bool with_processes = call.act == Act::kList;
  if (!job) {
    reply_with_record(accounting, call, TRY(stored_record(accounting.core, id)), with_processes);
    return {};
  }
  observe(
      *job,
      {call.connection, [&accounting, call, ready = std::move(ready), with_processes](const Job& changed) {
         if (changed.settled && changed.phase() == Phase::kClearing) {
           call.refuse({fmt::format("job {} was withdrawn before it started", changed.record.id.text)});
         } else if (changed.settled || ready(changed)) {
           JobRecord record = public_record(accounting.core, changed);
           record.state = with_processes ? record.state : steady_state(changed);
           reply_with_record(accounting, call, std::move(record), with_processes);
         } else {
           return false;
         }
         return true;
       }});
  return {};
}

bool is_over(const Job& job) { return job.phase() == Phase::kFinishing || job.phase() == Phase::kEnded; }

}  // namespace

Status handle(Api& api, const Call& call, const ListRequest& request) {
  if (!request.all) {
    return reply_with_page(api.accounting, call, TRY(page_of_live_jobs(api.core, request)));
  }
  const auto viewer =
      may(api.core, call, Act::kInspect) ? std::nullopt : std::optional(call.caller->identity.uid);
  api.core.queries.run(
      [reader = api.core.store.reader(), request, viewer] { return read_page(reader, "", request, viewer); },
      [&api, call](Result<JobPage> page) {
        call.refuse_if(page ? reply_with_page(api.accounting, call, *std::move(page))
                            : Failure(page.error()));
      });
  return {};
}

Status handle(Api& api, const Call& call, const ShowRequest& request) {
  return reply_when(api.accounting, call, request.id,
                    [](const Job& job) { return !is_over(job) || job.hook; });
}

Status handle(Api& api, const Call& call, const WaitRequest& request) {
  return reply_when(api.accounting, call, request.id,
                    [seen = request.seen, seen_stop = request.seen_stop](const Job& job) {
                      return seen && !is_over(job) && job.phase() != Phase::kClearing &&
                             (steady_state(job) != seen || job.record.announced_stop != seen_stop);
                    });
}

Status handle(Api& api, const Call& call, const UsageRequest& request) {
  UsageContext context;
  if (!may(api.core, call, Act::kInspect)) {
    std::tie(context.viewer, context.viewer_name) =
        std::tie(call.caller->identity.uid, call.caller->identity.user);
  }
  std::vector<JobRecord> running;
  for (const JobPtr& job : api.core.jobs.unqueued()) {
    running.push_back({{.id = job->record.id}, {}, {.usage = job->record.usage}});
  }
  measure(api.accounting, std::move(running), false,
          [&api, call, request, context](const std::vector<JobRecord>& measured) mutable {
            for (const JobRecord& record : measured) {
              context.running[record.id] = record.usage;
            }
            api.core.queries.run([reader = api.core.store.reader(), request,
                                  context] { return sum_usage(reader, request, context); },
                                 [call](Result<UsageReport> report) {
                                   call.refuse_if(std::move(report).map(
                                       [&](UsageReport&& rows) { call.reply(std::move(rows)); }));
                                 });
          });
  return {};
}

}  // namespace bridle::agent
