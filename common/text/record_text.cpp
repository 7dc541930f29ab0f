#include "common/text/record_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>

#include "common/text/array_text.h"
#include "common/text/unit_text.h"
#include "common/util/text.h"

namespace bridle {
namespace {

constexpr int kExitLimit = 124;

// For a record that lacks the event.
std::string_view cause_in_general(EndReason reason) {
  switch (reason) {
    case EndReason::kCpuTime:
      return "it reached its CPU-time limit";
    case EndReason::kWallTime:
      return "it ran out of time";
    case EndReason::kMemory:
      return "it reached its memory limit";
    case EndReason::kCancelled:
      return "it was cancelled";
    case EndReason::kMemoryPressure:
      return "memory ran short outside the job's own limit";
    case EndReason::kCpuOffender:
      return "it was the worst CPU offender on an overloaded host";
    case EndReason::kIdle:
      return "it was idle";
    case EndReason::kPreempted:
      return "a job of a higher class preempted it";
    case EndReason::kDrained:
      return "the node was drained";
    case EndReason::kNodeFailure:
      return "its node went down";
    case EndReason::kLaunchFailed:
      return "its command could not be run";
    case EndReason::kExited:
    case EndReason::kSignaled:
      break;
  }
  return {};
}

std::string memory_culprit(const SampledUsage& usage) {
  const auto& process = usage.oom_victim ? usage.oom_victim : usage.largest_process;
  if (!process) {
    return {};
  }
  return fmt::format("{} {}{}", usage.oom_victim ? "the kernel killed" : "its largest process was",
                     process_title(*process),
                     process->memory ? ", which held " + format_size(*process->memory) : "");
}

std::string cpu_culprit(const std::optional<ProcessUsage>& process) {
  if (!process) {
    return {};
  }
  return fmt::format("its busiest process was {}{}", process_title(*process),
                     process->cpu ? ", with " + format_duration(*process->cpu) + " of CPU time" : "");
}

std::string culprit(EndReason reason, const SampledUsage& usage) {
  if (reason == EndReason::kMemory || reason == EndReason::kMemoryPressure) {
    return memory_culprit(usage);
  }
  if (reason == EndReason::kCpuTime || reason == EndReason::kWallTime || reason == EndReason::kCpuOffender) {
    return cpu_culprit(usage.busiest_process);
  }
  return {};
}

std::optional<Bytes> size_in_evidence(const Event& event, std::string_view name) {
  const auto found = std::ranges::find(event.evidence, name, &Fact::name);
  return found != event.evidence.end() && found->number
             ? std::optional(Bytes{static_cast<int64_t>(*found->number)})
             : std::nullopt;
}

// The limit counts what the kernel holds for the job, and the peak does not.
std::string rest_of_memory(const JobRecord& record, const Event& end) {
  constexpr std::string_view kExamples = "such as pipe and socket buffers, page tables and open files";
  const auto limit = size_in_evidence(end, "limit_bytes");
  const auto kernel = size_in_evidence(end, "kernel_bytes");
  const auto peak = record.usage.sampled.peak_memory;
  if (!limit || !kernel || (peak && peak->count >= limit->count / 4 * 3)) {
    return {};
  }
  if (kernel->count >= limit->count / 4) {
    return fmt::format("the limit also counts the kernel's own memory for the job, {}, which reached {}",
                       kExamples, format_size(*kernel));
  }
  // The other sampler may have missed the peak.
  return peak && record.sampler == "bpf"
             ? fmt::format(
                   "the rest was the kernel's own memory for the job, {}, or file data that it could not "
                   "write out in time",
                   kExamples)
             : "";
}

// The first event of the job's latest run that matches.
const Event* first_of_last_run(const JobRecord& record, EventKind action, std::optional<Rule> rule = {}) {
  const Event* found = nullptr;
  for (const Event& event : record.events) {
    if (event.action == EventKind::kRestore || event.action == EventKind::kRequeue) {
      found = nullptr;
    } else if (event.action == action && (!rule || event.rule == *rule) && !event.dry_run &&
               found == nullptr) {
      found = &event;
    }
  }
  return found;
}

std::string refused_fork_sentence(const JobRecord& record) {
  const Event* event = first_of_last_run(record, EventKind::kNotice, Rule::kPids);
  return event == nullptr ? "" : printable(event->message + (event->advice ? "; " + *event->advice : ""));
}

std::string own_end(const JobRecord& record) {
  if (record.signal) {
    return fmt::format("was killed by {}, not by a limit", format_signal(*record.signal));
  }
  return record.exit_code ? fmt::format("ended by itself, with exit status {}", *record.exit_code)
                          : "ended by itself; its exit status is not known";
}

// A job that succeeded all the same, or that its user interrupted, needs no excuse.
std::vector<std::string> own_end_explanation(const JobRecord& record) {
  const Event* killing = first_of_last_run(record, EventKind::kKill, Rule::kLogin);
  const std::string cause = killing != nullptr ? printable(killing->message) : refused_fork_sentence(record);
  if (cause.empty() || exit_status(record) == 0 || exit_status(record) == kExitSignalBase + SIGINT) {
    return {};
  }
  std::vector<std::string> lines{
      fmt::format("{} failed{}: {}", job_title(record),
                  record.signal      ? " with " + format_signal(*record.signal)
                  : record.exit_code ? fmt::format(" with exit status {}", *record.exit_code)
                                     : "",
                  cause),
      usage_sentence(record.usage)};
  std::erase(lines, "");
  return lines;
}

}  // namespace

std::vector<WholeStep> whole_steps(const JobRecord& record) {
  std::vector<WholeStep> steps;
  for (const StepRecord& share : record.steps) {
    const auto known =
        std::ranges::find_if(steps, [&](const WholeStep& step) { return step.totals.id == share.id; });
    if (known == steps.end()) {
      steps.push_back({share, {share.node}});
      continue;
    }
    StepRecord& totals = known->totals;
    known->nodes.insert(std::ranges::lower_bound(known->nodes, share.node), share.node);
    totals.started_at = std::min(totals.started_at, share.started_at);
    totals.ended_at = std::max(totals.ended_at, share.ended_at);
    // One rank's failure has the others ended, and it is that one's status that tells.
    const auto weight = [](int status) {
      return status == 0                           ? 0
             : status == kExitSignalBase + SIGTERM ? 1
             : status == kExitSignalBase + SIGKILL ? 2
                                                   : 3;
    };
    totals.exit_status = std::ranges::max(totals.exit_status, share.exit_status, {}, weight);
    totals.cpu = totals.cpu && share.cpu ? std::optional(*totals.cpu + *share.cpu) : std::nullopt;
    totals.peak_memory = std::max(totals.peak_memory, share.peak_memory);
    totals.reason = std::max(totals.reason, share.reason);
  }
  return steps;
}

void redact(JobRecord& record) {
  record.redacted = true;
  record.name = record.directory = record.output = record.error = std::nullopt;
  record.steps.clear();
  record.labels.clear();
  record.sharing.saving.directory = record.sharing.saving.key = std::nullopt;
  record.command.clear();
  record.live_processes.clear();
  record.events.clear();
  SampledUsage& sampled = record.usage.sampled;
  sampled.largest_process = sampled.busiest_process = sampled.oom_victim = std::nullopt;
}

std::string job_title(const JobRecord& record) {
  const std::string& id = record.public_id().text;
  return printable(record.name ? fmt::format("job {} ({})", id, *record.name) : "job " + id);
}

std::string process_title(const ProcessUsage& process) {
  return fmt::format("{} (pid {})", process.name.empty() ? "a process" : printable(process.name),
                     process.pid);
}

std::string usage_sentence(const Usage& usage) {
  std::vector<std::string> amounts;
  if (usage.cpu) {
    amounts.push_back(format_duration(*usage.cpu) + " of CPU time");
  }
  if (usage.sampled.peak_memory) {
    amounts.push_back("a peak of " + format_size(*usage.sampled.peak_memory) + " of memory");
  }
  if (amounts.empty()) {
    return {};
  }
  std::string sentence = fmt::format("it used {}", fmt::join(amounts, " and "));
  if (usage.wall) {
    sentence += " in " + format_duration(*usage.wall);
  }
  if (const auto count = usage.sampled.processes) {
    sentence += fmt::format(", with {} {}", *count, *count == 1 ? "process" : "processes");
  }
  return sentence;
}

std::string stop_text(const Stop& stop, OnPreempt preempt_mode) {
  constexpr std::array<std::string_view, 4> kOutcomes = {"suspended", "ended and requeued", "ended",
                                                         "checkpointed and stopped"};
  return fmt::format("it will be {} at {}, for a {}", kOutcomes.at(static_cast<size_t>(preempt_mode)),
                     format_local_time(stop.time), word_for(stop.cause));
}

const Event* end_event(const JobRecord& record) { return first_of_last_run(record, EventKind::kEnd); }

std::string how_to_continue(const JobRecord& record) {
  const auto& key = record.sharing.saving.key;
  const std::string& id = record.public_id().text;
  return key && !id.starts_with(kClusterPrefix)
             ? fmt::format("running it again with --resume {} continues it", shell_words({&*key, 1}))
             : fmt::format("`bridle restore {}` continues it", id);
}

std::vector<std::string> vacate_explanation(const JobRecord& record) {
  const auto event = std::find_if(record.events.rbegin(), record.events.rend(), [](const Event& each) {
    return each.action == EventKind::kVacate && !each.dry_run;
  });
  const bool has_cause = event != record.events.rend();
  const auto failure = std::find_if(record.events.rbegin(), event, [](const Event& each) {
    return each.action == EventKind::kEnd && each.rule == Rule::kLaunch;
  });
  std::vector<std::string> lines{
      fmt::format("{} was checkpointed and stopped{}", job_title(record),
                  has_cause ? ": " + printable(event->message) : ""),
      usage_sentence(record.usage),
      failure == event ? "" : "its last restore failed: " + printable(failure->message),
      record.comes_back
          ? printable((has_cause ? event->lifts : std::nullopt).value_or("it is restored when there is room"))
          : how_to_continue(record)};
  std::erase(lines, "");
  return lines;
}

std::vector<std::string> end_explanation(const JobRecord& record) {
  if (record.array) {
    return record.has_succeeded() ? std::vector<std::string>() : array_explanation(record);
  }
  if (record.state == JobState::kCheckpointed) {
    return vacate_explanation(record);
  }
  if (!record.reason) {
    return {};
  }
  if (record.reason == EndReason::kExited || record.reason == EndReason::kSignaled) {
    return own_end_explanation(record);
  }
  const Event* event = end_event(record);
  const bool started = record.started_at && record.reason != EndReason::kLaunchFailed;
  std::vector<std::string> lines{
      fmt::format("{} {}: {}", job_title(record), started ? "was ended" : "did not start",
                  printable(event != nullptr ? event->message : cause_in_general(*record.reason)))};
  if (started) {
    lines.push_back(usage_sentence(record.usage));
    lines.push_back(event != nullptr ? rest_of_memory(record, *event) : "");
    lines.push_back(culprit(*record.reason, record.usage.sampled));
    lines.push_back(refused_fork_sentence(record));
  }
  if (event != nullptr && event->advice) {
    lines.push_back(printable(*event->advice));
  }
  if (record.image) {
    lines.push_back(fmt::format("it was checkpointed at {}, and {}", format_local_time(record.image->time),
                                how_to_continue(record)));
  }
  std::erase(lines, "");
  return lines;
}

std::vector<std::string> summary(const JobRecord& record) {
  std::vector<std::string> lines = record.array ? array_explanation(record) : end_explanation(record);
  if (lines.empty()) {
    lines = {fmt::format("{} {}", job_title(record), own_end(record)), usage_sentence(record.usage)};
    std::erase(lines, "");
  }
  return lines;
}

int exit_status(const JobRecord& record, int if_unknown) {
  if (record.state == JobState::kCheckpointed) {
    return kExitVacated;
  }
  switch (record.reason.value_or(EndReason::kNodeFailure)) {
    case EndReason::kExited:
    case EndReason::kSignaled:
      return record.signal ? kExitSignalBase + *record.signal : record.exit_code.value_or(if_unknown);
    case EndReason::kCpuTime:
    case EndReason::kWallTime:
    case EndReason::kPreempted:
    case EndReason::kDrained:
    case EndReason::kCpuOffender:
    case EndReason::kIdle:
    case EndReason::kMemoryPressure:
      return kExitLimit;
    case EndReason::kMemory:
      return kExitSignalBase + SIGKILL;
    case EndReason::kCancelled:
      return kExitSignalBase + SIGTERM;
    case EndReason::kLaunchFailed: {
      const int code = record.exit_code.value_or(if_unknown);
      return code == kExitCannotRun || code == kExitNotFound ? code : kExitRefused;
    }
    case EndReason::kNodeFailure:
      break;
  }
  return kExitRefused;
}

}  // namespace bridle
