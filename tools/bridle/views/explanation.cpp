#include "tools/bridle/views/explanation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/model/efficiency.h"
#include "common/text/array_text.h"
#include "common/text/option_table.h"
#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "common/util/text.h"

namespace bridle::cli {
namespace {

using Lines = std::vector<std::string>;

// The latest reason that was given for a state.
void add_cause(Lines& lines, const JobRecord& record, EventKind action) {
  const auto event = std::find_if(record.events.rbegin(), record.events.rend(),
                                  [&](const Event& each) { return each.action == action && !each.dry_run; });
  if (event == record.events.rend()) {
    return;
  }
  lines.back() += ": " + printable(event->message);
  for (const auto& more : {event->lifts, event->advice}) {
    if (more) {
      lines.push_back(printable(*more));
    }
  }
}

std::string amount(Duration duration) { return format_duration(duration); }
std::string amount(Bytes size) { return format_size(size); }

template <typename Quantity>
void add_margin(Lines& lines, std::string_view what, std::string_view option, std::optional<Quantity> used,
                std::optional<Quantity> limit, Quantity uncharged = {}) {
  used = used ? std::optional(*used - uncharged) : used;
  if (!limit || *limit == Quantity()) {
    return;
  }
  if (!used) {
    lines.push_back(fmt::format("{}: its use of {} is not known (--{})", what, amount(*limit), option));
    return;
  }
  lines.push_back(fmt::format("{}: {} of {} ({:.0f}%), so {} is left (--{})", what, amount(*used),
                              amount(*limit), 100 * as_real(*used) / as_real(*limit),
                              amount(std::max(*limit - *used, Quantity())), option));
}

std::optional<int64_t> live_tasks(const JobRecord& record) {
  int64_t tasks = 0;
  for (const ProcessUsage& process : record.live_processes) {
    tasks += process.threads.value_or(1);
  }
  return tasks > 0 ? std::optional(tasks) : std::nullopt;
}

// The limits that a job runs into are shown with its distance from them; the rest are only listed.
void add_limits(Lines& lines, const JobRecord& record, Time now) {
  const Limits& limits = record.limits;
  const size_t before = lines.size();
  add_margin(lines, record.node_count > 1 ? "CPU time on the average node" : "CPU time", "cpu-time",
             record.array ? std::nullopt : mean_usage(record).cpu, limits.cpu_time, record.forgiven().cpu);
  add_margin(lines, "running time", "wall-time", record.usage.wall, limits.wall_time, record.forgiven().wall);
  add_margin(lines, "memory", "mem", record.usage.memory, limits.memory);
  if (limits.stop_at) {
    lines.push_back(fmt::format("it must stop in {}, at {} (--stop-at)",
                                amount(std::max(*limits.stop_at - now, Duration())),
                                format_local_time(*limits.stop_at)));
  }
  if (lines.size() == before) {
    lines.emplace_back("it has no time or memory limit");
  }
  add_margin(lines, "swap", "swap", record.usage.swap, limits.swap);
  const auto tasks = live_tasks(record);
  if (limits.pids && tasks) {
    lines.push_back(fmt::format("tasks: {} of {} (--pids)", *tasks, *limits.pids));
  }
  std::string others;
  for (const auto& [option, value] : describe({.cpus = limits.cpus,
                                     .cores = limits.cores,
                                     .pids = tasks ? std::nullopt : limits.pids,
                                     .io_rate = limits.io_rate,
                                     .rlimits = limits.rlimits})) {
    others += fmt::format(" --{} {}", option, value);
  }
  if (!others.empty()) {
    lines.push_back("it is held to" + others);
  }
}

void add_suspend_reasons(Lines& lines, const JobRecord& record) {
  for (const SuspendReason suspend_reason : record.suspended_by) {
    const auto event = std::find_if(record.events.rbegin(), record.events.rend(), [&](const Event& each) {
      return each.action == EventKind::kSuspend &&
             each.rule == spelt_like<Rule>(suspend_reason == SuspendReason::kCluster
                                               ? SuspendReason::kPreemption
                                               : suspend_reason) &&
             !each.dry_run;
    });
    if (suspend_reason == SuspendReason::kGang) {
      lines.emplace_back("it is waiting for its party's turn");
    } else if (suspend_reason == SuspendReason::kParent) {
      lines.emplace_back("the job that it runs inside is suspended");
    } else {
      lines.push_back(event == record.events.rend() ? fmt::format("by: {}", word_for(suspend_reason))
                                                    : event_text(*event));
    }
  }
}

void add_sharing(Lines& lines, const JobRecord& record) {
  if (!record.parties.empty()) {
    lines.push_back(fmt::format("it is a gang, and runs in party {} of {}",
                                fmt::join(record.parties, " and "), record.party_count));
  }
  if (record.throttled_cpus) {
    lines.push_back(fmt::format("it is throttled to {} CPUs", format_cpus(*record.throttled_cpus)));
    add_cause(lines, record, EventKind::kThrottle);
  }
  if (record.announced_stop) {
    lines.push_back(stop_announcement(record));
  }
}

void add_conditions(Lines& lines, const Queueing& queueing, size_t known) {
  for (size_t index = known; index < queueing.conditions.size(); ++index) {
    lines.push_back((index > 0 ? "and " : "") + printable(queueing.conditions[index]));
  }
}

void add_place_in_queue(Lines& lines, const JobRecord& record, Time now) {
  const Queueing queueing = record.queueing.value_or(Queueing());
  if (const auto& priority = queueing.priority) {
    lines.push_back(fmt::format(
        "it is number {} in the queue, of class {}, {}with a priority of {:.4f}: {}",
        queueing.position.value_or(0), word_for(record.sharing.rank()),
        queueing.bank ? fmt::format("in bank {}, ", *queueing.bank) : "", priority->total(),
        priority->forced
            ? "that was forced"
            : fmt::format("fair share {:.4f} + aging {:.4f} + size {:.4f} + --priority {:.4f}{}",
                          priority->fair_share, priority->aging, priority->size, priority->choice,
                          priority->queue == 0 ? "" : fmt::format(" + queue {:g}", priority->queue))));
  }
  if (const auto& start = queueing.estimated_start) {
    lines.push_back(*start <= now ? "its estimated start is now"
                                  : fmt::format("its estimated start is in {}, at {}", amount(*start - now),
                                                format_local_time(*start)));
  } else if (queueing.priority) {
    lines.emplace_back(
        "its start cannot be estimated: it waits for more than room, or for jobs that have no --wall-time");
  }
}

Lines explain_live(const JobRecord& record, Time now) {
  Lines lines;
  if (end_event(record) != nullptr) {
    lines.push_back(job_title(record) + " is being ended");
    add_cause(lines, record, EventKind::kEnd);
  } else if (record.state == JobState::kSuspended) {
    lines.push_back(job_title(record) + " is suspended");
    add_suspend_reasons(lines, record);
    add_conditions(lines, record.queueing.value_or(Queueing()), 0);
  } else {
    lines.push_back(job_title(record) + " is running");
  }
  add_sharing(lines, record);
  lines.push_back(usage_sentence(record.usage));
  if (!lines.back().empty()) {
    lines.back().insert(0, "so far ");
  }
  add_limits(lines, record, now);
  return lines;
}

Lines explain_array(const JobRecord& record, Time now) {
  Lines lines = array_explanation(record);
  if (const Queueing queueing = record.queueing.value_or(Queueing());
      !queueing.conditions.empty() && !record.array->waiting.empty()) {
    lines.push_back("the next task waits: " + printable(queueing.conditions.front()));
    add_conditions(lines, queueing, 1);
    add_place_in_queue(lines, record, now);
  }
  if (record.array->queued() > record.array->waiting.size()) {
    lines.push_back(fmt::format(
        "`bridle ls --tasks {}` lists the tasks that are starting, or wait for reasons of their own",
        array_of(record.id).text));
  }
  return lines;
}

}  // namespace

std::string event_text(const Event& event) {
  std::string text = event.message;
  for (const auto& more : {event.lifts, event.advice}) {
    text += more ? "; " + *more : "";
  }
  return printable(text);
}

std::string action_text(const Event& event) {
  return event.dry_run ? word_for(event.action) + " (dry run)" : word_for(event.action);
}

std::string stop_announcement(const JobRecord& record) {
  const auto event = std::find_if(record.events.rbegin(), record.events.rend(),
                                  [](const Event& each) { return each.action == EventKind::kAnnounce; });
  return event != record.events.rend() ? event_text(*event) : "a preemption or a drain is coming";
}

std::vector<std::string> explain(const JobRecord& record, Time now) {
  const Queueing queueing = record.queueing.value_or(Queueing());
  Lines lines;
  if (record.array) {
    lines = explain_array(record, now);
  } else if (record.state == JobState::kQueued) {
    lines.push_back(fmt::format("{} has been waiting for {}", job_title(record),
                                amount(std::max(now - record.submitted_at, Duration()))));
    if (queueing.conditions.empty()) {
      add_cause(lines, record, EventKind::kQueue);
    } else {
      lines.back() += ": " + printable(queueing.conditions.front());
    }
    add_conditions(lines, queueing, 1);
    add_place_in_queue(lines, record, now);
    if (record.restarts > 0) {
      lines.emplace_back("it was requeued");
      add_cause(lines, record, EventKind::kRequeue);
    }
  } else if (record.state == JobState::kHeld) {
    lines = {job_title(record) + " is held"};
    add_cause(lines, record, EventKind::kHold);
    add_conditions(lines, queueing, 0);
    lines.push_back(fmt::format("`bridle release {}` lets it start", record.id.text));
  } else if (record.state == JobState::kCheckpointed) {
    lines = vacate_explanation(record);
    if (!record.events.empty() && record.events.back().action == EventKind::kQueue) {
      lines.push_back("it waits: " + event_text(record.events.back()));
      add_conditions(lines, queueing, 1);
      add_place_in_queue(lines, record, now);
    }
  } else if (record.state == JobState::kEnded) {
    lines = summary(record);
    if (const int64_t count = record.usage.leftover_processes.value_or(0); count > 0) {
      lines.push_back(fmt::format("its first process left {} {} behind, which Bridle ended", count,
                                  count == 1 ? "other" : "others"));
    }
  } else {
    lines = explain_live(record, now);
  }
  for (const Event& event : record.events) {
    const bool is_outdated = is_failed_save(event) && record.image && record.image->time > event.time;
    if (event.action != EventKind::kNotice || is_outdated) {
      continue;
    }
    if (std::string line = "note: " + event_text(event); std::ranges::count(lines, line) == 0) {
      lines.push_back(std::move(line));
    }
  }
  std::erase(lines, "");
  return lines;
}

std::string outcome(const JobRecord& record) {
  if (!record.reason) {
    return "-";
  }
  if (record.reason == EndReason::kExited && record.exit_code) {
    return fmt::format("exit {}", *record.exit_code);
  }
  if (record.reason == EndReason::kSignaled && record.signal) {
    return format_signal(*record.signal);
  }
  return std::string(word_for(*record.reason));
}

}  // namespace bridle::cli
