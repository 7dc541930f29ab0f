#include "common/text/efficiency_text.h"

#include <fmt/ranges.h>

#include "common/text/advice.h"
#include "common/text/unit_text.h"
#include "common/util/text.h"

namespace bridle {

std::string format_percent(std::optional<double> share) {
  return !share ? "-" : *share > 0 && *share < 0.005 ? "<1%" : fmt::format("{:.0f}%", 100 * *share);
}

std::vector<EfficiencyLine> efficiency_lines(const JobRecord& record) {
  const auto [cpu, memory, time, gpu] = efficiency_of(record);
  const NodeUsage mean = mean_usage(record);
  const Limits& limits = record.limits;
  std::vector<EfficiencyLine> lines;
  if (cpu) {
    lines.push_back(
        {"CPU", *cpu, fmt::format("{:.2f} of {} busy", cpus_used(mean), counted(slots_of(limits), "slot"))});
  }
  if (memory) {
    lines.push_back(
        {"Memory", *memory,
         fmt::format("{} of {}", format_size(*mean.peak_memory), format_exactly(*limits.memory))});
  }
  if (time) {
    const Duration forgiven = record.forgiven().wall;
    lines.push_back(
        {"Time", *time,
         fmt::format("{} of {}{}", format_duration(*mean.wall - forgiven), format_exactly(*limits.wall_time),
                     forgiven > Duration(0) ? ", since that was last granted" : "")});
  }
  if (gpu) {
    lines.push_back({"GPU", *gpu, "of the time on " + counted(limits.gpus.value_or(1), "GPU")});
  }
  return lines;
}

std::string cpu_verdict_text(const JobRecord& record) {
  const NodeUsage mean = mean_usage(record);
  const std::string figures =
      fmt::format("it had work for {:.2f} CPUs and got {:.2f}", cpus_wanted(mean), cpus_used(mean));
  const Event* throttle = throttle_event(record);
  switch (cpu_verdict(record).value_or(CpuVerdict::kEfficient)) {
    case CpuVerdict::kStarved:
      return fmt::format("it was starved: {}, since other work had the rest", figures);
    case CpuVerdict::kCrowded:
      return fmt::format("its threads waited for each other: {}", figures);
    case CpuVerdict::kThrottled:
      return fmt::format("it was throttled by {}: {}",
                         throttle != nullptr ? fmt::format("the {} rule", printable(word_for(throttle->rule)))
                         : record.throttled_cpus         ? "a rule"
                         : is_held_back_by_cores(record) ? "its --cores"
                                                         : "its --cpus",
                         figures);
    case CpuVerdict::kEfficient:
    case CpuVerdict::kWasteful:
      break;
  }
  return {};
}

std::vector<SpreadLine> spread_lines(const ArrayStatus& array) {
  const auto as_time = [](double seconds) { return format_duration(from_seconds(seconds)); };
  const auto as_size = [](double bytes) { return format_size({static_cast<int64_t>(bytes)}); };
  const TaskUsage& used = array.used;
  std::vector<SpreadLine> lines{{"wall_seconds", "Running time", used.wall, used.wall.outliers(1), as_time},
                                {"cpu_seconds", "CPU time", used.cpu, used.cpu.outliers(0.5), as_time},
                                {"peak_memory_bytes", "Peak memory", used.peak_memory,
                                 used.peak_memory.outliers(as_real(mebibytes(16))), as_size}};
  std::erase_if(lines, [](const SpreadLine& line) { return line.spread.count == 0; });
  return lines;
}

std::string outliers_text(const JobId& array, const SpreadLine& line) {
  std::vector<std::string> tasks;
  tasks.reserve(line.outliers.size());
  for (const auto& [index, value] : line.outliers) {
    tasks.push_back(fmt::format("{} ({})", task_id(array_of(array), index).text, line.format(value)));
  }
  return fmt::format("{}", fmt::join(tasks, ", "));
}

std::vector<std::string> efficiency_summary(const JobRecord& record) {
  std::vector<std::string> shares;
  for (const auto& [label, share, detail] : efficiency_lines(record)) {
    shares.push_back(fmt::format("{} {}",
                                 label == "Memory" ? "memory"
                                 : label == "Time" ? "time"
                                                   : label,
                                 format_percent(share)));
  }
  if (shares.empty()) {
    return {};
  }
  std::vector<std::string> lines{
      fmt::format("efficiency{}: {}", record.array ? " of the average task" : "", fmt::join(shares, ", ")),
      cpu_verdict_text(record)};
  for (const SpreadLine& line : record.array ? spread_lines(*record.array) : std::vector<SpreadLine>()) {
    lines.push_back(fmt::format(
        "{} of a task: from {} to {}, and {} on average{}", line.label, line.format(line.spread.least),
        line.format(line.spread.most()), line.format(line.spread.mean()),
        line.outliers.empty() ? "" : "; outliers: " + outliers_text(record.id, line)));
  }
  for (const auto& [option, value, reason] : advice_for(record)) {
    lines.push_back(fmt::format("next time, ask for {} {}: {}", option, value, reason));
  }
  std::erase(lines, "");
  return lines;
}

}  // namespace bridle
