#include "agent/core/event_log.h"

#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"

namespace bridle::agent {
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
  if (job.group && job.runtime.attempt.end_reason && !job.runtime.attempt.requeue && why != nullptr) {
    const std::string bytes =
        encode(JobRecord{{}, {.reason = job.runtime.attempt.end_reason, .events = {*why}}});
    fsetxattr(job.group->fd(), kEndAttribute, bytes.data(), bytes.size(), 0);
  }
}

std::string ballast_path(const Core& core) { return core.instance.state_directory + "/ballast"; }

void count_and_log(Core& core, const LoggedEvent& logged) {
  core.log.event(logged);
  const Event& event = logged.event;
  ++core.counts.events[{(event.dry_run ? "would-" : "") + word_for(event.action), word_for(event.rule)}];
}

void retry_unsaved(Core& core) {
  for (const auto& job : core.jobs.all()) {
    if (job->unsaved && !save(core, *job)) {
      core.upkeep.retry = core.loop.after(kStoreRetry, [&core] { retry_unsaved(core); });
      return;
    }
  }
  core.upkeep.retry = {};
  core.log.info("the store can be written again");
  keep_ballast(core);
}

// A failure is left for the store's own writes to report.
void checkpoint_wal_soon(Core& core) {
  if (!core.stopping && !std::exchange(core.upkeep.is_checkpointing, true)) {
    core.queries.run([path = core.store.path()] { return Sqlite::checkpoint_wal(path); },
                     [&core](const Status& /*done*/) { core.upkeep.is_checkpointing = false; });
  }
}

void sync_wal_soon(Core& core) {
  // The most that a power cut can lose, of what nobody has waited to see on disk.
  constexpr auto kSyncDelay = std::chrono::milliseconds(500);
  if (!core.upkeep.sync) {
    core.upkeep.sync = core.loop.after(kSyncDelay, [&core] {
      when_durable(core, [] {});
      core.upkeep.sync = {};
    });
  }
}

}  // namespace

void note(Core& core, Job& job, Event event) {
  event.time = time_now();
  count_and_log(core, {job.record.id, job.record.uid, job.record.user, event});
  auto& events = job.record.events;
  if (events.size() == kMostUnsavedEvents) {
    events.erase(events.begin() + kMostUnsavedEvents / 2);
  }
  events.push_back(std::move(event));
}

Event event_of(const Verdict& verdict) {
  return {.action = spelt_like<EventKind>(verdict.action),
          .rule = verdict.rule,
          .message = verdict.message,
          .advice = verdict.advice,
          .evidence = verdict.evidence,
          .lifts = verdict.lifts,
          .dry_run = verdict.dry_run};
}

void note_verdict(Core& core, Job& job, const Verdict& verdict) {
  note(core, job, event_of(verdict));
  if (verdict.notify) {
    core.notices.notify({job.record.public_id(), job.record.uid, job.record.user, job.record.events.back()});
  }
}

LoggedEvent record_event(Core& core, LoggedEvent logged) {
  logged.event.time = time_now();
  count_and_log(core, logged);
  core.log.warn_if(core.store.add_event(logged));
  return logged;
}

Status save(Core& core, Job& job) {
  // Work on a job may complete after the job has been released, and must not bring it back.
  if (core.jobs.find(job.record.id).get() != &job) {
    return {};
  }
  core.jobs.refile(job);
  if (!job.record.events.empty()) {
    core.job_changed.notify(job);
  }
  Status saved = core.store.save(job.record, encode(job.runtime));
  job.unsaved = !saved;
  if (!saved) {
    keep_unsaved_end(job);
  }
  if (saved) {
    job.record.events = std::vector<Event>();
  } else if (!core.upkeep.retry) {
    core.log.warn(saved.error().message +
                  "; running jobs stay limited, and new ones are refused until there is room");
    core.upkeep.retry = core.loop.after(kStoreRetry, [&core] { retry_unsaved(core); });
  }
  return saved;
}

void save_eventually(Core& core, Job& job) { std::ignore = save(core, job); }

void recall_unsaved_end(Core& core, Job& job) {
  std::string bytes(kLongestEndAttribute, '\0');
  bytes.resize(std::max<ssize_t>(fgetxattr(job.group->fd(), kEndAttribute, bytes.data(), bytes.size()), 0));
  if (const auto kept = decode<JobRecord>(bytes); kept && kept->reason && !job.runtime.attempt.end_reason) {
    job.runtime.attempt.end_reason = kept->reason;
    job.runtime.attempt.kill_at = instant_now() + job.record.limits.grace.value_or(Duration(0));
    job.record.events = kept->events;
    save_eventually(core, job);
  }
}

void keep_ballast(const Core& core) {
  if (const auto file = check_room_in_store(core).and_then(
          [&] { return open_file(ballast_path(core), O_WRONLY | O_CREAT, 0600); })) {
    fallocate(file->get(), 0, 0, kBallast.count);
  }
}

Status save_before_exit(Core& core) {
  auto jobs = core.jobs.all();
  std::erase_if(jobs, [](const JobPtr& job) { return !job->unsaved; });
  if (!jobs.empty()) {
    unlink(ballast_path(core).c_str());
  }
  const Status saved = core.store.batch([&]() -> Status {
    for (const JobPtr& job : jobs) {
      TRY(core.store.save(job->record, encode(job->runtime)));
    }
    return {};
  });
  return saved || jobs.empty()
             ? Status()
             : fail("the latest changes to {} jobs are lost: {}", jobs.size(), saved.error().message);
}

void when_durable(Core& core, std::function<void()> done) {
  core.workers.run([path = core.store.path()] { return Sqlite::sync_wal(path); },
                   [&core, done = std::move(done)](const Status& synced) {
                     core.log.warn_if(synced);
                     done();
                   });
}

Status check_room_in_store(const Core& core) {
  struct statvfs disk {};
  if (statvfs(core.instance.state_directory.c_str(), &disk) != 0 || disk.f_blocks == 0) {
    return {};
  }
  const Bytes free{static_cast<int64_t>(disk.f_bfree * disk.f_frsize)};
  if (free < kStoreReserve) {
    return Failure(Error{
        fmt::format(
            "the disk of {} is full (no space: {} left, and {} needed), so a new job could not be recorded; "
            "have the administrator make room there",
            core.instance.state_directory, format_size(free), format_size(kStoreReserve)),
        ENOSPC});
  }
  if ((disk.f_flag & ST_RDONLY) != 0) {
    return Failure(Error{fmt::format("the disk of {} is read-only; have the administrator repair it",
                                     core.instance.state_directory),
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

void tend_wal(Core& core) {
  core.store.file().tend_wal_elsewhere(
      [&core](bool is_long) { is_long ? checkpoint_wal_soon(core) : sync_wal_soon(core); });
}

}  // namespace bridle::agent
