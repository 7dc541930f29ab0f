#include "tools/bridle/views/jobs_table.h"

#include "common/text/array_text.h"
#include "common/text/unit_text.h"
#include "tools/bridle/views/explanation.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {

JobsTable::JobsTable(bool with_outcome) : with_outcome_(with_outcome) {
  table_.add({"ID", "USER", "NAME", "QUEUE", "STATE", "NODES", "PARTY", "OUTCOME", "TASKS", "STARTS IN",
              "TIME", "CPU", with_outcome ? "PEAK" : "MEMORY", "COMMAND"});
  if (!with_outcome) {
    unneeded_.insert("OUTCOME");
  }
}

void JobsTable::add(const JobRecord& record) {
  const Usage& usage = record.usage;
  const bool has_estimate = record.queueing && record.queueing->estimated_start;
  const Duration wait = has_estimate ? *record.queueing->estimated_start - time_now() : Duration(0);
  const auto queue = record.queueing ? record.queueing->queue : std::nullopt;
  for (const auto& [heading, is_needed] : {std::pair("QUEUE", queue.has_value()),
                                           {"NODES", record.queueing.has_value()},
                                           {"PARTY", !record.parties.empty()},
                                           {"TASKS", record.array.has_value()},
                                           {"STARTS IN", has_estimate}}) {
    unneeded_.erase(is_needed ? heading : "");
  }
  table_.add({record.id.text, record.user, record.name.value_or("-"), queue.value_or("-"),
              std::string(word_for(record.state)), nodes_text(record.nodes), parties_text(record),
              outcome(record), record.array ? task_counts(*record.array) : "-",
              has_estimate ? format_duration(std::max(wait, Duration(0))) : "-", cell(usage.wall),
              cell(usage.cpu), cell(with_outcome_ ? usage.sampled.peak_memory : usage.memory),
              command_text(record)});
}

std::string JobsTable::text(std::optional<size_t> line_width) && {
  for (const std::string_view heading : unneeded_) {
    table_.remove_column(heading);
  }
  return table_.text("", line_width);
}

}  // namespace bridle::cli
