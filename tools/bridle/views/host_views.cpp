#include <algorithm>

#include "common/util/text.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {
namespace {

std::string number_field(const std::optional<double>& number) {
  return number ? fmt::format("{:.0f}", *number) : "";
}

std::string number_field(const std::optional<Duration>& duration) {
  return duration ? fmt::format("{:.6f}", to_seconds(*duration)) : "";
}

std::string number_field(const std::optional<Bytes>& size) { return size ? std::to_string(size->count) : ""; }

template <typename Figure>
std::string part_used(const std::optional<Figure>& used, const std::optional<Figure>& requested) {
  return used && requested > Figure() ? fmt::format("{:.0f}%", 100 * as_real(*used) / as_real(*requested))
                                      : "-";
}

std::string_view verdict(const Check& check) {
  if (check.ok) {
    return "ok";
  }
  return check.essential ? "FAILED" : "missing";
}

}  // namespace

std::string usage_table(const UsageReport& report, UsageGrouping by) {
  Table table("lrrrrrrrrrr");
  table.add({std::array{"USER", "COMMAND", "BANK", "DAY"}.at(static_cast<size_t>(by)), "JOBS",
             "ENDED BY BRIDLE", "CPU", "OF SLOTS", "TIME", "OF LIMIT", "PEAK", "OF LIMIT", "READ",
             "WRITTEN"});
  for (const UsageRow& row : report.rows) {
    table.add({row.key.empty() ? "-" : row.key, std::to_string(row.jobs), std::to_string(row.ended_by_bridle),
               cell(row.cpu), part_used(row.cpu, row.requested_cpu), cell(row.wall),
               part_used(row.used_wall, row.requested_wall), cell(row.peak_memory),
               part_used(row.used_memory, row.requested_memory), cell(row.read), cell(row.written)});
  }
  return table.text();
}

std::string usage_csv(const UsageReport& report, UsageGrouping by) {
  std::string text = fmt::format(
      "{},jobs,ended_by_bridle,cpu_seconds,wall_seconds,peak_memory_bytes,memory_byte_seconds,read_bytes,"
      "write_bytes,requested_cpu_seconds,requested_wall_seconds,used_wall_seconds,requested_memory_bytes,"
      "used_memory_bytes\n",
      word_for(by));
  for (const UsageRow& row : report.rows) {
    text += fmt::format("{},{},{},{},{},{},{},{},{},{},{},{},{},{}\n", csv_field(row.key), row.jobs,
                        row.ended_by_bridle, number_field(row.cpu), number_field(row.wall),
                        number_field(row.peak_memory), number_field(row.memory_byte_seconds),
                        number_field(row.read), number_field(row.written), number_field(row.requested_cpu),
                        number_field(row.requested_wall), number_field(row.used_wall),
                        number_field(row.requested_memory), number_field(row.used_memory));
  }
  return text;
}

bool can_run_jobs(const Diagnosis& diagnosis) {
  return std::all_of(diagnosis.checks.begin(), diagnosis.checks.end(),
                     [](const Check& check) { return check.ok || !check.essential; });
}

std::string diagnosis_text(const Diagnosis& diagnosis) {
  std::string text;
  if (!diagnosis.version.empty()) {
    text = printable(fmt::format("bridled {} on Linux {}, with {} cgroups and the {} sampler",
                                 diagnosis.version, diagnosis.kernel, diagnosis.cgroups, diagnosis.sampler)) +
           "\n\n";
  }
  Table table;
  bool complete = true;
  for (const Check& check : diagnosis.checks) {
    table.add({std::string(verdict(check)), check.name, check.detail});
    if (!check.ok && check.remedy) {
      table.add({"", "", "remedy: " + *check.remedy});
    }
    complete = complete && check.ok;
  }
  const std::string_view conclusion = !can_run_jobs(diagnosis) ? "No job can run until what failed is mended."
                                      : complete               ? "Everything works."
                                                               : "Jobs can run, without what is missing.";
  return fmt::format("{}{}\n{}\n", text, table.text(), conclusion);
}

}  // namespace bridle::cli
