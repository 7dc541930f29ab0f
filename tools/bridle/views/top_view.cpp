#include "tools/bridle/views/top_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/bridle/views/charts.h"
#include "tools/bridle/views/explanation.h"
#include "tools/bridle/views/table.h"

namespace bridle::cli {
namespace {

constexpr size_t kHostBar = 20;
constexpr size_t kWideScreen = 120;
constexpr size_t kEventsOnScreen = 5;

struct Section {
  std::vector<std::string> heading;
  std::vector<std::pair<double, std::vector<std::string>>>
      rows;  // each with its weight: the heaviest goes first
};

// "[###   ] 1.2G/4G", or the figure alone where there is no limit.
template <typename Quantity>
std::string gauge(const std::optional<Quantity>& used, const std::optional<Quantity>& limit, size_t width) {
  return used && limit
             ? fmt::format("{} {}/{}", bar(as_real(*used) / as_real(*limit), width), cell(used), cell(limit))
             : cell(used);
}

std::string cpu_gauge(std::optional<double> used, std::optional<Cpus> limit, size_t width) {
  if (!used || !limit) {
    return used ? fmt::format("{:.2f}", *used) : "-";
  }
  return fmt::format("{} {:.2f}/{}", bar(*used / in_cpus(*limit), width), *used, format_cpus(*limit));
}

std::string brief_state(const JobRecord& job) {
  if (!job.parties.empty()) {
    return fmt::format("{} {}/{}", job.state == JobState::kRunning ? "GANG" : "gang",
                       fmt::join(job.parties, ","), job.party_count);
  }
  return std::string(job.throttled_cpus ? "throttled" : word_for(job.state));
}

// Of its two time limits, the one that it is nearer to.
std::string time_gauge(const JobRecord& job, size_t width) {
  const auto share = [](const auto& used, const auto& limit) {
    return used && limit ? as_real(*used) / as_real(*limit) : -1;
  };
  return share(job.usage.cpu, job.limits.cpu_time) > share(job.usage.wall, job.limits.wall_time)
             ? gauge(job.usage.cpu, job.limits.cpu_time, width) + " CPU"
             : gauge(job.usage.wall, job.limits.wall_time, width);
}

std::string gpu_gauge(const std::optional<GpuUsage>& gpu, size_t width) {
  if (!gpu) {
    return "-";
  }
  const auto& busy = gpu->utilization;
  return fmt::format("{} {}", busy ? fmt::format("{} {:.0f}%", bar(*busy, width), *busy * 100) : "-",
                     cell(gpu->memory));
}

Section job_section(const Snapshot& before, const Snapshot& now, size_t width) {
  std::map<JobId, Duration> earlier;
  for (const JobRecord& job : before.jobs) {
    earlier[job.id] = job.usage.cpu.value_or(Duration(0));
  }
  Section section{.heading = {"JOB", "USER", "STATE", "CPUS", "MEMORY", "TIME", "NAME"}};
  const bool has_gpus =
      std::ranges::any_of(now.jobs, [](const JobRecord& job) { return job.usage.gpu.has_value(); });
  if (has_gpus) {
    section.heading.insert(section.heading.end() - 1, "GPUS");
  }
  for (const JobRecord& job : now.jobs) {
    const auto cpus =
        job.usage.cpu
            ? std::optional(to_seconds(*job.usage.cpu - earlier[job.id]) / to_seconds(now.at - before.at))
            : std::nullopt;
    const auto allowed = job.throttled_cpus ? job.throttled_cpus
                         : job.limits.cpus  ? job.limits.cpus
                                            : job.limits.slots;
    section.rows.emplace_back(
        cpus.value_or(-1),
        std::vector{job.id.text, job.user, brief_state(job), cpu_gauge(cpus, allowed, width),
                    gauge(job.usage.memory, job.limits.memory, width), time_gauge(job, width),
                    job.redacted ? "(private)" : job.name.value_or(shell_words(job.command))});
    if (std::vector<std::string>& cells = section.rows.back().second; has_gpus) {
      cells.insert(cells.end() - 1, gpu_gauge(job.usage.gpu, width));
    }
  }
  return section;
}

Section user_section(const Overview& host, size_t width) {
  Section section{.heading = {"LOGIN", "STEP", "CPUS", "MEMORY", "I/O A SECOND"}};
  for (const UserStanding& user : host.users) {
    section.rows.emplace_back(static_cast<double>(user.level) * kMostCores + user.cpus.value_or(0),
                              std::vector{user.user, user.level > 0 ? user.steps.at(user.level - 1) : "-",
                                          cpu_gauge(user.cpus, user.limits.cpus, width),
                                          gauge(user.memory, user.limits.memory, width),
                                          gauge(user.io_rate, user.limits.io_rate, width)});
  }
  return section;
}

Section event_section(const Overview& host) {
  Section section{.heading = {"WHEN", "WHO", "ACTION", "RULE", "WHY"}};
  for (const LoggedEvent& logged : host.events) {
    const Event& event = logged.event;
    const Duration age =
        std::chrono::floor<std::chrono::seconds>(std::max(time_now() - event.time, Duration(0)));
    section.rows.emplace_back(
        section.rows.size(),
        std::vector{format_duration(age) + " ago",
                    logged.job ? "job " + logged.job->text : logged.user.value_or("host"), action_text(event),
                    word_for(event.rule), event.message});
  }
  return section;
}

std::vector<std::string> host_lines(const Snapshot& before, const Snapshot& now) {
  const Overview& host = now.host;
  Cpus slots;
  std::map<JobState, int> counts;
  for (const JobRecord& job : now.jobs) {
    ++counts[job.state];
    slots =
        slots + (job.state == JobState::kRunning && !job.parent ? job.limits.slots.value_or(Cpus()) : Cpus());
  }
  const double utilization = utilization_between(before, now);
  std::vector<std::string> lines{
      printable(fmt::format("{}: load {:.2f} on {} CPUs; {} running, {} suspended, {} queued", host.host,
                            fmt::join(host.load_averages, " "), host.cpus, counts[JobState::kRunning],
                            counts[JobState::kSuspended], counts[JobState::kQueued])),
      fmt::format("Busy    {} {:.0f}%", bar(utilization, kHostBar), utilization * 100),
      "Memory  " + gauge<Bytes>(host.memory - host.available_memory, host.memory, kHostBar),
      fmt::format("Slots   {} {}/{}", bar(in_cpus(slots) / in_cpus(host.slots), kHostBar), format_cpus(slots),
                  format_cpus(host.slots))};
  if (host.drain) {
    lines.push_back(printable(*host.drain));
  }
  return lines;
}

void append_section(std::vector<std::string>& lines, Section section, size_t most_rows,
                    std::optional<size_t> columns) {
  if (section.rows.empty()) {
    return;
  }
  std::stable_sort(section.rows.begin(), section.rows.end(),
                   [](const auto& left, const auto& right) { return left.first > right.first; });
  section.rows.resize(std::min(section.rows.size(), std::max<size_t>(most_rows, 1)));
  Table table;
  table.add(section.heading);
  for (auto& [weight, cells] : section.rows) {
    table.add(std::move(cells));
  }
  lines.emplace_back();
  const std::string text = table.text("", columns);
  for (const std::string_view line : split(text, "\n")) {
    lines.emplace_back(line);
  }
}

}  // namespace

double utilization_between(const Snapshot& before, const Snapshot& now) {
  return static_cast<double>(now.host.busy_ticks - before.host.busy_ticks) /
         static_cast<double>(std::max<int64_t>(now.host.all_ticks - before.host.all_ticks, 1));
}

bool is_heading(std::string_view line) {
  return line.starts_with("JOB ") || line.starts_with("LOGIN ") || line.starts_with("WHEN ");
}

std::vector<std::string> top_lines(const Snapshot& before, const Snapshot& now,
                                   std::optional<ScreenSize> screen) {
  const size_t width = screen && screen->columns < kWideScreen ? 4 : 10;
  const auto columns = screen ? std::optional(screen->columns - 1) : std::nullopt;
  std::vector<std::string> lines = host_lines(before, now);
  const size_t all_lines = screen ? screen->lines : SIZE_MAX;
  const size_t room =
      all_lines - std::min(all_lines, lines.size() + 6);  // less a gap and a heading for each section
  const size_t events = std::min({now.host.events.size(), room / 4, screen ? kEventsOnScreen : SIZE_MAX});
  const size_t users =
      std::min(now.host.users.size(), room - events - std::min(now.jobs.size(), (room - events) / 2));
  append_section(lines, job_section(before, now, width), room - events - users, columns);
  append_section(lines, user_section(now.host, width), users, columns);
  append_section(lines, event_section(now.host), events, columns);
  lines.resize(std::min(lines.size(), all_lines));
  return lines;
}

}  // namespace bridle::cli
