#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/text/advice.h"
#include "common/text/array_text.h"
#include "common/text/option_table.h"
#include "common/text/record_text.h"
#include "common/text/sharing_text.h"
#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "tools/bridle/views/charts.h"
#include "tools/bridle/views/explanation.h"
#include "tools/bridle/views/job_sections.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {
namespace {

void add_known(Table& table, const char* label, const std::optional<std::string>& text) {
  if (text) {
    table.add({label, *text});
  }
}

void add_known(Table& table, const char* label, const std::optional<Time>& time) {
  if (time) {
    table.add({label, format_local_time(*time)});
  }
}

void add_known(Table& table, const char* label, const std::optional<ProcessUsage>& process) {
  if (process) {
    table.add({label, fmt::format("{}: CPU time {}, memory {}", process_title(*process), cell(process->cpu),
                                  cell(process->memory))});
  }
}

std::string sharing_text(Sharing sharing) {
  sharing.job_class = sharing.rank();
  std::vector<std::string> words;
  for (const JobOption& option : job_options()) {
    for (const std::string& value :
         option.show_sharing != nullptr ? option.show_sharing(sharing) : std::vector<std::string>()) {
      words.push_back(fmt::format("--{}", option.name));
      words.insert(words.end(), value.empty() ? 0 : 1, value);
    }
  }
  std::string text = shell_words(words);
  if (sharing.saving.by) {
    text += fmt::format(" --checkpoint {}", word_for(*sharing.saving.by));
  }
  for (const Warning& warning : sharing.warnings) {
    text += " --warn " + format_warning(warning);
  }
  return text;
}

std::string state_text(const JobRecord& record) {
  std::string text(word_for(record.state));
  for (const SuspendReason& suspend_reason : record.suspended_by) {
    text += fmt::format("{} {}", suspend_reason == record.suspended_by.front() ? " by:" : ",",
                        word_for(suspend_reason));
  }
  return text;
}

void add_request(Table& table, const JobRecord& record) {
  table.add({"Job", record.id.text});
  add_known(table, "Name", record.name);
  if (record.parent) {
    table.add({"Inside job", record.parent->text});
  }
  table.add({"User", fmt::format("{} (uid {})", record.user, record.uid)});
  add_known(table, "Bank", record.queueing.value_or(Queueing()).bank);
  add_known(table, "Queue", record.queueing.value_or(Queueing()).queue);
  table.add({"Command", command_text(record)});
  if (const auto& array = record.array) {
    table.add({"Array", format_indexes(array->tasks, kMostRangesShown) +
                            (array->limit ? fmt::format("%{}", *array->limit) : "")});
  }
  if (!record.nodes.empty()) {
    table.add({"Nodes", fmt::format("{}", fmt::join(record.nodes, ", "))});
  }
  add_known(table, "Directory", record.directory);
  add_known(table, "Output", record.output);
  add_known(table, "Errors", record.error);
  if (!record.cores.empty()) {
    table.add({"Cores", format_cores(record.cores)});
  }
  std::vector<std::string> limits;
  for (const auto& [option, value] : describe(record.limits)) {
    limits.push_back(fmt::format("--{}", option));
    limits.push_back(value);
  }
  table.add({"Limits", shell_words(limits)});
  table.add({"Sharing", sharing_text(record.sharing)});
}

void add_progress(Table& table, const JobRecord& record) {
  table.add({"State", state_text(record)});
  if (const auto& array = record.array) {
    table.add({"Tasks", task_counts(*array)});
    for (const auto& [label, indexes] :
         {std::pair("Failed", array->failed), {"Cancelled", array->cancelled()}}) {
      if (!indexes.empty()) {
        table.add({label, format_indexes(indexes, kMostRangesShown)});
      }
    }
  }
  if (const auto& queueing = record.queueing; queueing && queueing->priority) {
    table.add({"Priority", fmt::format("{:.4f}", queueing->priority->total())});
    add_known(table, "Estimated start", queueing->estimated_start);
  }
  if (!record.parties.empty()) {
    table.add({"Party", parties_text(record)});
  }
  if (record.throttled_cpus) {
    table.add({"Throttled to", format_cpus(*record.throttled_cpus) + " CPUs"});
  }
  if (record.restarts > 0) {
    table.add({"Restarts", std::to_string(record.restarts)});
  }
  if (const auto& image = record.image) {
    table.add({"Checkpoint", fmt::format("number {} of {}, {}", image->generation,
                                         format_local_time(image->time), format_size(image->size))});
  }
  if (record.reason) {
    table.add({"Reason", std::string(word_for(*record.reason))});
  }
  if (record.pid) {
    const std::string end = record.signal      ? ", killed by " + format_signal(*record.signal)
                            : record.exit_code ? fmt::format(", exit status {}", *record.exit_code)
                                               : "";
    table.add({"First process", fmt::format("pid {}{}", *record.pid, end)});
  }
  add_known(table, "Submitted", std::optional(record.submitted_at));
  add_known(table, "Started", record.started_at);
  add_known(table, "Ended", record.ended_at);
}

void add_usage(Table& table, const JobRecord& record) {
  const Usage& usage = record.usage;
  const Counters& counters = usage.sampled.counters;
  table.add({"Running time", fmt::format("{} (suspended {})", cell(usage.wall), cell(usage.suspended))});
  table.add({"CPU time",
             fmt::format("{} (user {}, system {})", cell(usage.cpu), cell(usage.user), cell(usage.system))});
  table.add({"Memory",
             fmt::format("{} (peak {}{}; page cache {})", cell(usage.memory), cell(usage.sampled.peak_memory),
                         record.nodes.size() > 1 ? " on one node" : "", cell(usage.cache))});
  table.add({"Swap", fmt::format("{} (peak {})", cell(usage.swap), cell(usage.sampled.peak_swap))});
  if (const auto& gpu = usage.gpu) {
    const auto busy = gpu->mean_utilization();
    table.add({"GPUs",
               fmt::format("{} busy; memory {} (peak {}); energy {}",
                           busy ? fmt::format("{:.0f}%", *busy * 100) : "-", cell(gpu->memory),
                           cell(gpu->peak_memory),
                           gpu->energy_joules ? fmt::format("{:.1f} Wh", *gpu->energy_joules / 3600) : "-")});
  }
  table.add({"Storage", fmt::format("{} read, {} written", cell(counters.read), cell(counters.written))});
  table.add({"Page faults",
             fmt::format("{} minor, {} major", cell(counters.minor_faults), cell(counters.major_faults))});
  table.add({"Switches", fmt::format("{} voluntary, {} involuntary", cell(counters.voluntary_switches),
                                     cell(counters.involuntary_switches))});
  const int64_t leftovers = usage.leftover_processes.value_or(0);
  table.add({"Processes", cell(usage.sampled.processes) +
                              (leftovers > 0 ? fmt::format(" ({} left over)", leftovers) : "")});
  add_known(table, "Busiest", usage.sampled.busiest_process);
  add_known(table, "Largest", usage.sampled.largest_process);
  add_known(table, "Killed for memory", usage.sampled.oom_victim);
}

std::string process_table(const std::vector<ProcessUsage>& processes) {
  Table table("rrlrrrl");
  table.add({"PID", "PARENT", "STATE", "THREADS", "CPU", "MEMORY", "NAME"});
  for (const ProcessUsage& process : processes) {
    table.add({std::to_string(process.pid), cell(std::optional<int64_t>(process.parent_pid)),
               process.state.value_or("-"), cell(process.threads), cell(process.cpu), cell(process.memory),
               process.name});
  }
  return processes.empty() ? "" : "\nLive processes:\n" + table.text("  ");
}

std::string titled(const Section& section) {
  Table table(section.alignment);
  for (const auto& row : section.rows) {
    table.add(row);
  }
  return section.rows.empty() ? "" : fmt::format("\n{}:\n{}", section.title, table.text("  "));
}

std::string efficiency_section(const JobRecord& record) {
  constexpr size_t kBarWidth = 20;
  Section section{record.array ? "Efficiency of the average task" : "Efficiency", "llrl"};
  for (const auto& [label, share, detail] : efficiency_lines(record)) {
    section.rows.push_back({label, bar(share, kBarWidth), format_percent(share), detail});
  }
  const std::string verdict = cpu_verdict_text(record);
  Section advice{"Next time, ask for"};
  for (const auto& [option, value, reason] : advice_for(record)) {
    advice.rows.push_back({fmt::format("{} {}", option, value), reason});
  }
  return titled(section) + (verdict.empty() ? "" : "  " + verdict + "\n") + titled(advice);
}

std::string event_table(const std::vector<Event>& events) {
  Table table;
  for (const Event& event : events) {
    table.add({format_local_time(event.time), action_text(event), word_for(event.rule), event_text(event)});
  }
  return events.empty() ? "" : "\nEvents:\n" + table.text("  ");
}

}  // namespace

std::string command_text(const JobRecord& record) {
  return record.redacted ? "(private)" : shell_words(record.command);
}

std::string nodes_text(const std::vector<std::string>& nodes) {
  constexpr size_t kMostNamed = 3;
  return nodes.empty()               ? "-"
         : nodes.size() > kMostNamed ? fmt::format("{}+{}", nodes.front(), nodes.size() - 1)
                                     : fmt::format("{}", fmt::join(nodes, ","));
}

std::string parties_text(const JobRecord& record) {
  return record.parties.empty() ? "-"
                                : fmt::format("{}/{}", fmt::join(record.parties, ","), record.party_count);
}

std::string job_details(const JobRecord& record) {
  Table table;
  add_request(table, record);
  add_progress(table, record);
  if (record.started_at && !record.array) {
    add_usage(table, record);
  }
  add_known(table, "Sampler", record.sampler);
  std::string text = table.text() + efficiency_section(record) + history_charts(record) +
                     process_table(record.live_processes);
  for (const Section& section : job_sections(record)) {
    text += titled(section);
  }
  return text + event_table(record.events);
}

}  // namespace bridle::cli
