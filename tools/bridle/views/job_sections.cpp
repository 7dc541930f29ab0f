#include "tools/bridle/views/job_sections.h"

#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {
namespace {

Section task_section(const JobRecord& record) {
  Section section{"Tasks that have ended", "lrrrl", {{"", "LEAST", "MEAN", "MOST", "OUTLIERS"}}};
  for (const SpreadLine& line : spread_lines(record.array.value_or(ArrayStatus()))) {
    section.rows.push_back({line.label, line.format(line.spread.least), line.format(line.spread.mean()),
                            line.format(line.spread.most()),
                            line.outliers.empty() ? "-" : outliers_text(record.id, line)});
  }
  return section;
}

Section node_section(const JobRecord& record) {
  Section section{record.attempts.size() > 1 ? "On each node of its latest attempt" : "On each node",
                  "lrrrrr",
                  {{"NODE", "CPU", "OF SLOTS", "PEAK", "OF LIMIT", "GPU BUSY"}}};
  for (const NodeUsage& used : record.node_usage) {
    const Efficiency efficiency = efficiency_of(used, record.limits);
    section.rows.push_back({used.node, cell(used.cpu), format_percent(efficiency.cpu), cell(used.peak_memory),
                            format_percent(efficiency.memory), format_percent(efficiency.gpu)});
  }
  for (auto& row : section.rows) {
    row.resize(row.size() - (record.usage.gpu ? 0 : 1));
  }
  return section;
}

Section attempt_section(const JobRecord& record) {
  Section section{"Attempts", "lrll", {{"STARTED", "TIME", "NODES", "OUTCOME"}}};
  for (const auto& [start, end, nodes, outcome] : record.attempts) {
    section.rows.push_back({format_local_time(start), end ? format_duration(*end - start) : "-",
                            nodes_text(nodes), outcome.value_or("-")});
  }
  section.rows.resize(record.attempts.size() > 1 ? section.rows.size() : 1);
  return section;
}

Section step_section(const JobRecord& record) {
  Section section{"Steps",
                  "lrrrrrrll",
                  {{"STARTED", "TIME", "CPU", "OF SLOTS", "PEAK", "OF LIMIT", "EXIT", "NODES", "COMMAND"}}};
  for (const auto& [step, nodes] : whole_steps(record)) {
    const NodeUsage used = usage_of_step(step, nodes.size());
    const Efficiency efficiency = efficiency_of(used, record.limits);
    section.rows.push_back({used.wall ? format_local_time(*step.started_at) : "-", cell(used.wall),
                            cell(step.cpu), format_percent(efficiency.cpu), cell(step.peak_memory),
                            format_percent(efficiency.memory), std::to_string(step.exit_status),
                            nodes_text(nodes), step.command});
  }
  return section;
}

}  // namespace

std::vector<Section> job_sections(const JobRecord& record) {
  std::vector sections{task_section(record), node_section(record), attempt_section(record),
                       step_section(record)};
  std::erase_if(sections, [](const Section& section) { return section.rows.size() < 2; });
  return sections;
}

}  // namespace bridle::cli
