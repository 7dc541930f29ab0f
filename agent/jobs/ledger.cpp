#include "agent/jobs/ledger.h"

#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "agent/cluster/link.h"
#include "agent/guards/notifier.h"
#include "common/base/files.h"
#include "common/base/record_text.h"
#include "common/base/unit_text.h"

namespace bridle {
namespace {

constexpr auto kStoreRetry = std::chrono::seconds(1);
constexpr size_t kMostUnsavedEvents = 1000;
// Left for the ends of the jobs that are running.
constexpr Bytes kStoreReserve = mebibytes(1);

constexpr Bytes kBallast = {512 << 10};

constexpr const char* kEndAttribute = "trusted.bridle.end";
constexpr size_t kLongestEndAttribute = 16 << 10;

// In the job's cgroup, which needs no room on any disk.
void keep_unsaved_end(const Job& job) {
  const Event* why = end_event(job.record);
  if (job.group && job.life.attempt.end_reason && !job.life.attempt.requeue && why != nullptr) {
    const std::string bytes = encode(JobRecord{.reason = job.life.attempt.end_reason, .events = {*why}});
    fsetxattr(job.group->fd(), kEndAttribute, bytes.data(), bytes.size(), 0);
  }
}

std::string ballast_path(const Node& node) { return node.instance.state_directory + "/ballast"; }

void count_and_log(Node& node, const LoggedEvent& logged) {
  node.log.event(logged);
  const Event& event = logged.event;
  ++node.tallies.events[{event.dry_run ? "would-" + event.action : event.action, event.rule}];
}

void retry_unsaved(Node& node) {
  for (const auto& job : node.jobs.all()) {
    if (job->unsaved && !save(node, *job)) {
      node.chores.retry_store = node.loop.after(kStoreRetry, [&node] { retry_unsaved(node); });
      return;
    }
  }
  node.chores.retry_store = {};
  node.log.info("the store can be written again");
  keep_ballast(node);
}

}  // namespace

void note(Node& node, Job& job, Event event) {
  event.time = time_now();
  count_and_log(node, {job.record.id, job.record.uid, job.record.user, event});
  auto& events = job.record.events;
  if (events.size() == kMostUnsavedEvents) {
    events.erase(events.begin() + kMostUnsavedEvents / 2);
  }
  events.push_back(std::move(event));
}

Event event_of(const Verdict& verdict) {
  return {.action = std::string(word_for(verdict.action)),
          .rule = verdict.rule,
          .message = verdict.message,
          .advice = verdict.advice,
          .evidence = verdict.evidence,
          .lifts = verdict.lifts,
          .dry_run = verdict.dry_run};
}

void note_verdict(Node& node, Job& job, const Verdict& verdict) {
  note(node, job, event_of(verdict));
  if (verdict.notify) {
    node.notifier->send({job.record.id, job.record.uid, job.record.user, job.record.events.back()});
  }
}

LoggedEvent record_event(Node& node, LoggedEvent logged) {
  logged.event.time = time_now();
  count_and_log(node, logged);
  node.log.warn_if(node.store.add_event(logged));
  return logged;
}

Status save(Node& node, Job& job) {
  // Work on a job may complete after the job has been released, and must not bring it back.
  if (node.jobs.find(job.record.id).get() != &job) {
    return {};
  }
  if (!job.record.events.empty()) {
    report_soon(node, job);
  }
  Status saved = node.store.save(job.record, encode(job.life));
  job.unsaved = !saved;
  if (!saved) {
    keep_unsaved_end(job);
  }
  if (saved) {
    job.record.events = std::vector<Event>();
  } else if (!node.chores.retry_store) {
    node.log.warn(saved.error().message +
                  "; running jobs stay limited, and new ones are refused until there is room");
    node.chores.retry_store = node.loop.after(kStoreRetry, [&node] { retry_unsaved(node); });
  }
  return saved;
}

void save_eventually(Node& node, Job& job) { std::ignore = save(node, job); }

void recall_unsaved_end(Node& node, Job& job) {
  std::string bytes(kLongestEndAttribute, '\0');
  bytes.resize(std::max<ssize_t>(fgetxattr(job.group->fd(), kEndAttribute, bytes.data(), bytes.size()), 0));
  if (const auto kept = decode_record(bytes); kept && kept->reason && !job.life.attempt.end_reason) {
    job.life.attempt.end_reason = kept->reason;
    job.life.attempt.kill_at = instant_now() + job.record.limits.grace.value_or(Duration(0));
    job.record.events = kept->events;
    save_eventually(node, job);
  }
}

void keep_ballast(const Node& node) {
  if (const auto file = check_room_in_store(node).and_then(
          [&] { return open_file(ballast_path(node), O_WRONLY | O_CREAT, 0600); })) {
    fallocate(file->get(), 0, 0, kBallast.count);
  }
}

Status save_before_exit(Node& node) {
  auto jobs = node.jobs.all();
  std::erase_if(jobs, [](const JobPtr& job) { return !job->unsaved; });
  if (!jobs.empty()) {
    unlink(ballast_path(node).c_str());
  }
  const Status saved = node.store.batch([&]() -> Status {
    for (const JobPtr& job : jobs) {
      TRY(node.store.save(job->record, encode(job->life)));
    }
    return {};
  });
  return saved || jobs.empty()
             ? Status()
             : fail("the latest changes to {} jobs are lost: {}", jobs.size(), saved.error().message);
}

void when_durable(Node& node, std::function<void()> done) {
  node.workers.run([path = node.store.path()] { return Database::sync_log(path); },
                   [&node, done = std::move(done)](const Status& synced) {
                     node.log.warn_if(synced);
                     done();
                   });
}

Status check_room_in_store(const Node& node) {
  struct statvfs disk {};
  if (statvfs(node.instance.state_directory.c_str(), &disk) != 0 || disk.f_blocks == 0) {
    return {};
  }
  const Bytes free{static_cast<int64_t>(disk.f_bfree * disk.f_frsize)};
  if (free < kStoreReserve) {
    return Failure(Error{
        fmt::format(
            "the disk of {} is full (no space: {} left, and {} needed), so a new job could not be recorded; "
            "have the administrator make room there",
            node.instance.state_directory, format_size(free), format_size(kStoreReserve)),
        ENOSPC});
  }
  if ((disk.f_flag & ST_RDONLY) != 0) {
    return Failure(Error{fmt::format("the disk of {} is read-only; have the administrator repair it",
                                     node.instance.state_directory),
                         EROFS});
  }
  return {};
}

void observe(Job& job, Observer observer) {
  std::erase_if(job.observers, [](const Observer& other) { return other.owner.expired(); });
  if (!observer.notify(job)) {
    job.observers.push_back(std::move(observer));
  }
}

void notify_observers(Job& job) {
  for (auto& observer : std::exchange(job.observers, {})) {
    if (!observer.owner.expired() && !observer.notify(job)) {
      job.observers.push_back(std::move(observer));
    }
  }
}

}  // namespace bridle
