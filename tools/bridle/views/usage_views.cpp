#include <algorithm>

#include "common/text/json.h"
#include "common/util/text.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {
namespace {

// As JSON and CSV name them, and in the order of the latter's columns.
void for_each_figure(const UsageRow& row, auto visit) {
  visit("jobs", row.jobs);
  visit("ended_by_bridle", row.ended_by_bridle);
  visit("cpu_seconds", row.cpu);
  visit("wall_seconds", row.wall);
  visit("peak_memory_bytes", row.peak_memory);
  visit("memory_byte_seconds", row.memory_byte_seconds);
  visit("read_bytes", row.read);
  visit("write_bytes", row.written);
  visit("requested_cpu_seconds", row.requested_cpu);
  visit("requested_wall_seconds", row.requested_wall);
  visit("used_wall_seconds", row.used_wall);
  visit("requested_memory_bytes", row.requested_memory);
  visit("used_memory_bytes", row.used_memory);
  visit("running", row.running);
  visit("gpu_seconds", row.gpu);
  visit("busy_gpu_seconds", row.busy_gpu);
  visit("outside_cpu_seconds", row.outside_cpu);
  visit("started", row.started);
  visit("wait_seconds", row.waited);
  visit("restored", row.restored);
  visit("restored_cpu_seconds", row.restored_cpu);
}

std::string number_field(int64_t count) { return std::to_string(count); }
std::string number_field(double number) { return fmt::format("{:.0f}", number); }
std::string number_field(Duration duration) { return fmt::format("{:.6f}", to_seconds(duration)); }
std::string number_field(Bytes size) { return std::to_string(size.count); }
template <typename Figure>
std::string number_field(const std::optional<Figure>& figure) {
  return figure ? number_field(*figure) : "";
}

}  // namespace

std::string usage_table(const UsageReport& report, UsageGrouping by) {
  Table table("lrrrrrrrrrrrrrr");
  table.add({std::array{"USER", "COMMAND", "BANK", "DAY", "MONTH"}.at(static_cast<size_t>(by)), "JOBS",
             "ENDED BY BRIDLE", "RUNNING", "CPU", "OF SLOTS", "TIME", "OF LIMIT", "PEAK", "OF LIMIT", "READ",
             "WRITTEN", "GPU TIME", "BUSY", "OUTSIDE JOBS"});
  UsageRow total;
  for (const UsageRow& row : report.rows) {
    total.add(row);
    table.add({row.key.empty() ? "-" : row.key, std::to_string(row.jobs), std::to_string(row.ended_by_bridle),
               std::to_string(row.running), cell(row.cpu), part_used(row.cpu, row.requested_cpu),
               cell(row.wall), part_used(row.used_wall, row.requested_wall), cell(row.peak_memory),
               part_used(row.used_memory, row.requested_memory), cell(row.read), cell(row.written),
               cell(row.gpu), part_used(row.busy_gpu, row.gpu), cell(row.outside_cpu)});
  }
  for (const auto& [heading, is_needed] : {std::pair("RUNNING", total.running > 0),
                                           {"GPU TIME", total.gpu.has_value()},
                                           {"BUSY", total.gpu.has_value()},
                                           {"OUTSIDE JOBS", total.outside_cpu.has_value()}}) {
    if (!is_needed) {
      table.remove_column(heading);
    }
  }
  return table.text();
}

std::string usage_csv(const UsageReport& report, UsageGrouping by) {
  std::string text(word_for(by));
  for_each_figure({}, [&](const std::string& name, const auto& /*figure*/) { text += "," + name; });
  for (const UsageRow& row : report.rows) {
    text += "\n" + csv_field(row.key);
    for_each_figure(row,
                    [&](const char* /*name*/, const auto& figure) { text += "," + number_field(figure); });
  }
  return text + "\n";
}

std::string usage_json(const UsageReport& report, UsageGrouping by) {
  const auto row_json = [by](const UsageRow& row) {
    Json json;
    json[std::string(word_for(by))] = by == UsageGrouping::kBank && row.key.empty() ? Json() : Json(row.key);
    for_each_figure(row, [&](const char* name, const auto& figure) { json[name] = json_of(figure); });
    return json;
  };
  return json_text(json_array(report.rows, row_json)) + "\n";
}

}  // namespace bridle::cli
