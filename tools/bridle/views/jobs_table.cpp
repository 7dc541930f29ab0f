#include "tools/bridle/views/jobs_table.h"

#include "common/text/unit_text.h"
#include "tools/bridle/views/explanation.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {

JobsTable::JobsTable(bool with_outcome) : with_outcome_(with_outcome) {
  table_.add({"ID", "USER", "NAME", "STATE", "PARTY", "OUTCOME", "STARTS IN", "TIME", "CPU",
              with_outcome ? "PEAK" : "MEMORY", "COMMAND"});
}

void JobsTable::add(const JobRecord& record) {
  const Usage& usage = record.usage;
  const bool has_estimate = record.queueing && record.queueing->estimated_start;
  const Duration wait = has_estimate ? *record.queueing->estimated_start - time_now() : Duration(0);
  with_party_ |= !record.parties.empty();
  with_start_ |= has_estimate;
  table_.add({record.id.text, record.user, record.name.value_or("-"), std::string(word_for(record.state)),
              parties_text(record), outcome(record),
              has_estimate ? format_duration(std::max(wait, Duration(0))) : "-", cell(usage.wall),
              cell(usage.cpu), cell(with_outcome_ ? usage.sampled.peak_memory : usage.memory),
              command_text(record)});
}

std::string JobsTable::text(std::optional<size_t> line_width) && {
  for (const auto& [heading, is_needed] :
       {std::pair{"PARTY", with_party_}, {"OUTCOME", with_outcome_}, {"STARTS IN", with_start_}}) {
    if (!is_needed) {
      table_.remove_column(heading);
    }
  }
  return table_.text("", line_width);
}

}  // namespace bridle::cli
