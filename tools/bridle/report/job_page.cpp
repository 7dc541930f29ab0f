#include <algorithm>

#include "common/text/advice.h"
#include "common/text/efficiency_text.h"
#include "common/text/option_table.h"
#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "tools/bridle/report/chart.h"
#include "tools/bridle/report/pages.h"
#include "tools/bridle/views/explanation.h"
#include "tools/bridle/views/job_sections.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {
namespace {

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](unsigned char letter) { return static_cast<char>(tolower(letter)); });
  return text;
}

// The figures of one that has run well are in the tiles.
Html standing(const JobRecord& record, Time now) {
  std::vector<std::string> lines = explain(record, now);
  lines.resize(record.has_succeeded() || record.state == JobState::kRunning ? 1 : lines.size());
  Html text;
  for (const std::string& line : lines) {
    text += paragraph(line);
  }
  return text;
}

Html efficiency_tiles(const JobRecord& record) {
  std::vector<Tile> figures;
  for (const auto& [label, share, detail] : efficiency_lines(record)) {
    figures.push_back({label + (record.array ? ", of the average task" : ""), format_percent(share), detail,
                       share, "efficiency-" + lower_case(label), share});
  }
  if (const auto& kept = record.restored_cpu) {
    figures.push_back({.label = "Kept by checkpoints",
                       .value = format_duration(*kept),
                       .detail = "of CPU time",
                       .name = "restored-cpu-seconds",
                       .exact = to_seconds(*kept)});
  }
  return tiles(figures) + paragraph(cpu_verdict_text(record));
}

Html advice_list(const JobRecord& record) {
  Html items;
  for (const auto& [option, value, reason] : advice_for(record)) {
    items += Html::format("<li><code>{} {}</code> {}</li>\n", option, value, prose(reason));
  }
  return items.markup().empty() ? Html() : Html::format("<ul>{}</ul>\n", items);
}

bool is_marked(const Event& event) {
  constexpr std::array kMarked{EventKind::kCheckpoint, EventKind::kVacate,     EventKind::kRestore,
                               EventKind::kSuspend,    EventKind::kResume,     EventKind::kRequeue,
                               EventKind::kThrottle,   EventKind::kUnthrottle, EventKind::kWarn,
                               EventKind::kEnd,        EventKind::kKill,       EventKind::kPreempt};
  return !event.dry_run && (is_failed_save(event) || std::ranges::any_of(kMarked, [&](EventKind kind) {
                              return event.action == kind;
                            }));
}

Mark mark_of(const Event& event, size_t earlier) {
  return {event.time, static_cast<int>(earlier) + 1,
          event.action == EventKind::kCheckpoint || event.action == EventKind::kVacate ||
              event.action == EventKind::kRestore};
}

// A stretch that has a pause in it holds only for its other part, and so is higher there.
std::vector<Stretch> around_pauses(const std::vector<Stretch>& stretches, Time start,
                                   const std::vector<Interval>& pauses) {
  std::vector<Stretch> pieces;
  for (const auto& [end, value] : stretches) {
    const Interval whole{std::exchange(start, end), end};
    Duration running = whole.length();
    for (const Interval& pause : pauses) {
      running -= pause.overlap(whole);
    }
    // In a sliver, the rate would be mostly error.
    const double height =
        running > whole.length() / 100 ? value * as_real(whole.length()) / as_real(running) : value;
    for (const Interval& pause : pauses) {
      if (pause.overlap(whole) > Duration(0)) {
        pieces.push_back({std::max(pause.start, whole.start), height});
        pieces.push_back({std::min(pause.end, end), 0});
      }
    }
    pieces.push_back({end, height});
  }
  return pieces;
}

Html charts(const JobRecord& record, Time now) {
  const auto [start, cpus, memory] = history_series(record);
  if (cpus.empty()) {
    return {};
  }
  Chart chart{.period = {start, std::max(cpus.back().end, record.ended_at.value_or(now))}};
  Time ran_until = start;
  std::vector<Interval> running = running_intervals(record, now);
  running.push_back({chart.period.end, chart.period.end});
  for (const Interval& interval : running) {
    if (interval.start - ran_until > chart.period.length() / 1000) {
      chart.pauses.push_back({ran_until, interval.start});
    }
    ran_until = interval.end;
  }
  for (const Event& event : record.events) {
    if (is_marked(event)) {
      chart.marks.push_back(mark_of(event, chart.marks.size()));
    }
  }
  const int64_t nodes = record.node_count.value_or(1);
  const Cpus slots{slots_of(record.limits).milli * nodes};
  chart.title = nodes > 1 ? "CPUs, on all its nodes" : "CPUs";
  chart.series = {{"busy", "used", around_pauses(cpus, start, chart.pauses)}};
  chart.limit = in_cpus(slots);
  chart.limit_label = "its " + counted(slots, "slot");
  const Html first = draw(chart);
  chart.title = nodes > 1 ? "Memory, on its fullest node" : "Memory";
  chart.series = {{"held", "used", memory}};
  chart.is_in_bytes = true;
  const auto& limit = record.limits.memory;
  chart.limit = limit ? std::optional(as_real(*limit)) : std::nullopt;
  chart.limit_label = "its limit of " + cell(limit);
  return first + (memory.empty() ? Html() : draw(chart));
}

Html event_table(const JobRecord& record) {
  std::vector<std::vector<Html>> rows{{"", "Time", "What happened"}};
  size_t marked = 0;
  for (const Event& event : record.events) {
    rows.push_back(
        {is_marked(event) ? badge(mark_of(event, marked++)) : Html(),
         Html::format("<time>{}</time>", format_local_time(event.time)),
         Html::format("<span class=text><b>{}</b> {}</span>", action_text(event), prose(event_text(event)))});
  }
  return table("", rows);
}

Html section_of(const Section& plain) {
  std::vector<std::vector<Html>> rows;
  for (const auto& row : plain.rows) {
    auto& cells = rows.emplace_back(row.begin(), row.end());
    if (plain.rows.front().back() == "COMMAND") {
      cells.back() = Html::format("<span class=text>{}</span>", row.back());
    }
  }
  return section(plain.title, table(plain.alignment, rows));
}

Html facts(const JobRecord& record) {
  // A command line may have megabytes.
  constexpr size_t kLongestShown = 4000;
  Html list;
  const auto add = [&](const char* label, const std::string& text) {
    list += text.empty() || text == "-"
                ? Html()
                : Html::format("<dt>{}</dt><dd>{}{}</dd>\n", label, text.substr(0, kLongestShown),
                               text.size() > kLongestShown ? "…" : "");
  };
  const auto time = [](const std::optional<Time>& moment) {
    return moment ? format_local_time(*moment) : "";
  };
  std::string limits;
  for (const auto& [option, value] : describe(record.limits)) {
    limits += fmt::format("--{} {} ", option, value);
  }
  add("Command", command_text(record));
  add("Directory", record.directory.value_or(""));
  add("Limits", limits);
  add("Bank", record.queueing.value_or(Queueing()).bank.value_or(""));
  add("Nodes", nodes_text(record.nodes));
  add("Submitted", time(record.submitted_at));
  add("Started", time(record.started_at));
  add("Ended", time(record.ended_at));
  add("Running time", cell(record.usage.wall));
  add("CPU time", cell(record.usage.cpu));
  add("Peak memory", cell(record.usage.sampled.peak_memory));
  return Html::format("<dl class=facts>{}</dl>\n", list);
}

}  // namespace

Html job_page(const JobRecord& record, Time now) {
  Html body = standing(record, now) + efficiency_tiles(record) +
              section("Next time, ask for", advice_list(record)) + section("Over time", charts(record, now));
  for (const Section& plain : job_sections(record)) {
    body += section_of(plain);
  }
  body +=
      section("Events", event_table(record)) +
      section("The job", facts(record),
              record.redacted ? "Its name, command and events are only for its owner and operators." : "");
  return page(fmt::format("Job {}{}", record.public_id().text, record.name ? ": " + *record.name : ""),
              fmt::format("{} · {}", record.user, word_for(record.state)), body);
}

}  // namespace bridle::cli
