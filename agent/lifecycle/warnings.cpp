#include "agent/lifecycle/warnings.h"

#include <sys/stat.h>

#include <algorithm>

#include "agent/core/processes.h"
#include "agent/launch/virtual_node.h"
#include "agent/lifecycle/deadlines.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "enforce/cgroup/readings.h"

namespace bridle::agent {
namespace {

// One read of fdinfo shows both which file a descriptor is and how it was opened.
bool holds_for_writing(pid_t pid, int number, const Fd& file) {
  const std::string theirs = read_file(fmt::format("/proc/{}/fdinfo/{}", pid, number)).value_or("");
  const std::string ours = read_file(fmt::format("/proc/self/fdinfo/{}", file.get())).value_or("");
  const uint64_t flags = to_number(keyed_text(theirs, "flags:").value_or(""), 8).value_or(0);
  return (flags & (O_ACCMODE | O_PATH)) == O_RDWR &&
         keyed_text(theirs, "mnt_id:") == keyed_text(ours, "mnt_id:") &&
         keyed_text(theirs, "ino:") == keyed_text(ours, "ino:");
}

// The process may have put anything at that number since, so the file is checked before it is opened.
Status write_to_pipe(pid_t pid, const PipeRef& pipe, char code) {
  const Fd found = TRY(open_file(fmt::format("/proc/{}/fd/{}", pid, pipe.number), O_PATH));
  struct stat status {};
  if (fstat(found.get(), &status) != 0 || !S_ISFIFO(status.st_mode) || status.st_dev != pipe.device ||
      status.st_ino != pipe.inode || !holds_for_writing(pid, pipe.number, found)) {
    return fail("it has closed its descriptor");
  }
  const Fd writer = TRY(open_file(fmt::format("/proc/self/fd/{}", found.get()), O_WRONLY | O_NONBLOCK));
  return write_all(writer.get(), {&code, 1});
}

Status send(const Registration& registration, char code) {
  const Fd process = reopen(registration.process);
  if (!process || has_exited(process.get())) {
    return fail("it has ended");
  }
  return registration.pipe ? write_to_pipe(registration.process.pid, *registration.pipe, code)
                           : signal_process(process.get(), registration.signal);
}

// It is stored as sent only afterwards: a crash in between repeats a warning, and does not lose it.
void fire(Core& core, const JobPtr& job, const Registration& registration, const Threat& threat) {
  core.workers.run(
      [registration, code = threat.code] { return send(registration, code); },
      [&core, job, registration, threat](const Status& sent) {
        const std::string means =
            registration.pipe ? "through its descriptor" : "with " + format_signal(registration.signal);
        const pid_t pid = registration.process.pid;
        note(core, *job,
             {.action = EventKind::kWarn,
              .rule = threat.rule,
              .message = sent ? fmt::format("{}, so process {} was warned {}", threat.text, pid, means)
                              : fmt::format("{}, but process {} could not be warned: {}", threat.text, pid,
                                            sent.error().message),
              .evidence = {fact("pid", int64_t{pid}),
                           fact("asked_by", std::string(word_for(registration.channel)))}});
        save_eventually(core, *job);
      });
}

void warn_steps(Core& core, const JobPtr& job, int signal, const Threat& threat) {
  const auto count = static_cast<int64_t>(signal_steps(core, *job, signal));
  note(core, *job,
       {.action = EventKind::kWarn,
        .rule = threat.rule,
        .message = fmt::format("{}, so {} went to its {}", threat.text, format_signal(signal),
                               counted(count, "step"))});
  save_eventually(core, *job);
}

struct MemoryMark {
  Bytes headroom;
  Threat threat;
};

// The nearest of the limits that the job is under.
std::optional<MemoryMark> nearest_memory_mark(const Core& core, JobPtr job, int64_t percent) {
  std::optional<MemoryMark> nearest;
  for (; job; job = core.jobs.parent_of(*job)) {
    const auto limit = job->record.limits.memory;
    Usage usage;
    if (limit && job->group) {
      cgroup::read_usage(*job->group, usage);
    }
    if (!limit || !usage.memory) {
      continue;
    }
    const Bytes headroom = Bytes{limit->count / 100 * percent} - *usage.memory;
    if (!nearest || headroom < nearest->headroom) {
      nearest = {
          headroom,
          {'m', Rule::kMem,
           fmt::format("{} of its {} of memory is in use", format_size(*usage.memory), format_size(*limit))}};
    }
  }
  return nearest;
}

class Review {
 public:
  Review(const Core& core, const JobPtr& job) : core_(core), job_(job), outlook_(outlook_of(core_, job)) {}

  std::optional<Threat> threat_to(const Registration& registration) {
    const auto& announced = job_->record.announced_stop;
    if (registration.channel == Channel::kLrm && announced) {
      return threat_of(*announced, outlook_.now);
    }
    if (registration.lead) {
      if (auto threat = threat_within(outlook_, *registration.lead)) {
        return threat;
      }
      look_within(time_to_threat(outlook_, *registration.lead));
    }
    return registration.memory_percent ? memory_threat(*registration.memory_percent) : std::nullopt;
  }

  [[nodiscard]] std::optional<Duration> next_look() const { return next_look_; }

 private:
  std::optional<Threat> memory_threat(int64_t percent) {
    if (!marks_.contains(percent)) {
      marks_[percent] = nearest_memory_mark(core_, job_, percent);
    }
    const auto& mark = marks_[percent];
    if (mark && mark->headroom <= Bytes{0}) {
      return mark->threat;
    }
    if (mark && outlook_.usable_cpus > 0) {
      look_within(time_to_memory_look(mark->headroom));
    }
    return std::nullopt;
  }

  void look_within(std::optional<Duration> delay) {
    if (delay) {
      next_look_ = std::min(next_look_.value_or(*delay), *delay);
    }
  }

  const Core& core_;
  const JobPtr& job_;
  Outlook outlook_;
  std::map<int64_t, std::optional<MemoryMark>> marks_;
  std::optional<Duration> next_look_;
};

}  // namespace

size_t signal_steps(const Core& core, const Job& job, int signal) {
  const auto is_told = [signal](pid_t pid) {
    return queue_signal(open_pidfd(pid).value_or(Fd()).get(), relaying_signal(), signal).has_value();
  };
  const size_t own = job.record.sharing.saving.by == SavedBy::kCriu
                         ? std::ranges::count_if(processes_named(job, "bridle-step"), is_told)
                         : 0;
  return own + std::ranges::count_if(core.jobs.nested_in(job), [signal](const JobPtr& step) {
           return step->runtime.origin.stream && step->phase() == Phase::kRunning &&
                  queue_signal(step->leader.get(), relaying_signal(), signal);
         });
}

void review_warnings(Core& core, const JobPtr& job) {
  job->watches.warning = {};
  auto& registrations = job->runtime.attempt.registrations;
  if (registrations.empty() || !job->is_active()) {
    return;
  }
  Review review(core, job);
  for (Registration& registration : registrations) {
    const auto threat = review.threat_to(registration);
    if (threat && !registration.fired) {
      registration.for_steps ? warn_steps(core, job, registration.signal, *threat)
                             : fire(core, job, registration, *threat);
    }
    registration.fired = threat.has_value();
  }
  // Only --warn stays, to warn again if the job is given more time.
  std::erase_if(registrations,
                [](const Registration& each) { return each.fired && each.channel != Channel::kOption; });
  if (const auto delay = review.next_look()) {
    job->watches.warning =
        core.loop.after(*delay, while_alive(job, [&core](const JobPtr& due) { review_warnings(core, due); }));
  }
}

Duration notice_wanted(const Core& core, const JobPtr& job) {
  Duration longest{};
  for (const Registration& registration : job->runtime.attempt.registrations) {
    longest = std::max(longest, registration.fired ? Duration(0) : registration.lead.value_or(Duration(0)));
  }
  for (const auto& nested : core.jobs.nested_in(*job)) {
    longest = std::max(longest, notice_wanted(core, nested));
  }
  return longest;
}

}  // namespace bridle::agent
