#include <algorithm>
#include <span>

#include "common/text/efficiency_text.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "tools/bridle/report/chart.h"
#include "tools/bridle/report/pages.h"
#include "tools/bridle/views/table.h"

namespace bridle::cli {
namespace {

using Rows = std::vector<std::vector<Html>>;

constexpr size_t kMostRows = 50;

double seconds_of(const std::optional<Duration>& time) { return to_seconds(time.value_or(Duration(0))); }

std::string grouped(int64_t count) {
  return count < 1000 ? std::to_string(count) : fmt::format("{},{:03}", grouped(count / 1000), count % 1000);
}

// Sites count in hours, and not in days.
std::string amount(const std::optional<Duration>& time) {
  using std::chrono::hours;
  return time >= hours(10) ? grouped(std::chrono::round<hours>(*time).count()) + " h" : cell(time);
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

Duration unused_by(const UsageRow& row) {
  return std::max(row.requested_cpu.value_or(Duration(0)) - row.cpu.value_or(Duration(0)), Duration(0));
}

std::string mean_wait(const UsageRow& row) {
  return row.started > 0 ? format_duration(row.waited / row.started) : "-";
}

Html user_text(const std::string& text) { return Html::format("<span class=text>{}</span>", text); }

Html headlines(const PeriodFacts& facts, const UsageRow& total) {
  const double held = seconds_of(total.requested_cpu);
  const double cpu = seconds_of(total.cpu);
  std::vector<Tile> figures{
      {"Jobs ended",
       grouped(total.jobs),
       total.running > 0 ? "and " + grouped(total.running) + " not yet ended" : "",
       {},
       "jobs",
       static_cast<double>(total.jobs)},
      {"CPU time", amount(total.cpu), part_used(total.cpu, total.requested_cpu) + " of the slots held",
       ratio(cpu, held), "cpu-seconds", cpu},
      {"Mean wait",
       mean_wait(total),
       "of " + grouped(total.started) + " that started",
       {},
       "wait-seconds",
       to_seconds(total.waited)}};
  if (facts.capacity && !facts.user) {
    const double share = ratio(held, in_cpus(*facts.capacity) * to_seconds(facts.period.length()));
    figures.insert(figures.begin() + 1,
                   {"Utilisation", format_percent(share), "of " + counted(*facts.capacity, "slot"), share,
                    "requested-cpu-seconds", held});
  }
  if (total.gpu) {
    figures.push_back({"GPU time", amount(total.gpu), part_used(total.busy_gpu, total.gpu) + " busy",
                       ratio(seconds_of(total.busy_gpu), seconds_of(total.gpu)), "gpu-seconds",
                       seconds_of(total.gpu)});
  }
  figures.push_back({"Kept by checkpoints",
                     amount(total.restored_cpu),
                     "of CPU time, in " + counted(total.restored, "job"),
                     {},
                     "restored-cpu-seconds",
                     to_seconds(total.restored_cpu)});
  if (total.outside_cpu) {
    figures.push_back({"Outside jobs",
                       amount(total.outside_cpu),
                       "of CPU time on this node",
                       {},
                       "outside-cpu-seconds",
                       seconds_of(total.outside_cpu)});
  }
  return tiles(figures);
}

Html load_chart(const PeriodFacts& facts) {
  Chart chart{.title = "CPUs", .period = facts.period, .series = {{"slots held", "held"}, {"busy", "used"}}};
  auto row = facts.by_time.begin();
  for (size_t index = 0; index < facts.edges.size(); ++index) {
    const Interval span{facts.edges[index],
                        index + 1 < facts.edges.size() ? facts.edges[index + 1] : facts.period.end};
    const UsageRow use =
        row != facts.by_time.end() && to_number<size_t>(row->key) == index ? *row++ : UsageRow();
    const double length = to_seconds(span.overlap(facts.period));
    chart.series[0].stretches.push_back({span.end, ratio(seconds_of(use.requested_cpu), length)});
    chart.series[1].stretches.push_back({span.end, ratio(seconds_of(use.cpu), length)});
  }
  if (facts.capacity && !facts.user) {
    chart.limit = in_cpus(*facts.capacity);
    chart.limit_label = "the slots that there are now";
  }
  return facts.by_time.empty() ? Html() : draw(chart);
}

// Rows past the most that are shown become one.
std::vector<UsageRow> shortened(const std::vector<UsageRow>& rows) {
  if (rows.size() <= kMostRows) {
    return rows;
  }
  std::vector<UsageRow> shown(rows.begin(), rows.begin() + kMostRows - 1);
  UsageRow rest{.key = fmt::format("{} others", rows.size() - shown.size())};
  for (const UsageRow& row : std::span(rows).subspan(shown.size())) {
    rest.add(row);
  }
  shown.push_back(rest);
  return shown;
}

Html usage_rows(const char* heading, const std::vector<UsageRow>& rows, const UsageRow& total) {
  Rows cells{{heading, "CPU time", "Part of all", "Jobs", "Mean wait"}};
  for (const UsageRow& row : shortened(rows)) {
    cells.push_back({user_text(row.key.empty() ? "(none)" : row.key), amount(row.cpu),
                     meter(ratio(seconds_of(row.cpu), seconds_of(total.cpu))), grouped(row.jobs),
                     mean_wait(row)});
  }
  return table("lrlrr", cells);
}

Html share_rows(const PeriodFacts& facts) {
  std::map<std::string, std::vector<std::string>> lineages;
  std::vector<std::string> path;
  for (const ShareRow& bank : facts.shares) {
    if (!bank.user) {
      path.resize(std::min<size_t>(bank.depth, path.size()));
      path.push_back(bank.bank);
      lineages[bank.bank] = path;
    }
  }
  std::map<std::string, double> held;
  double all = 0;
  for (const UsageRow& row : facts.by_bank) {
    all += seconds_of(row.requested_cpu);
    for (const std::string& bank : lineages[row.key]) {
      held[bank] += seconds_of(row.requested_cpu);
    }
  }
  Rows cells{{"Bank", "Its due", "It held", ""}};
  std::vector<double> dues{1};
  std::map<std::string, int64_t> shares_under;
  const auto parent_of = [&](const ShareRow& row) {
    return row.user ? row.bank : lineages[row.bank].rbegin()[1];
  };
  for (const ShareRow& row : std::span(facts.shares).subspan(std::min<size_t>(1, facts.shares.size()))) {
    shares_under[parent_of(row)] += row.shares;
  }
  for (const ShareRow& bank : facts.shares) {
    if (!bank.user && bank.depth > 0 && cells.size() <= kMostRows) {
      dues.resize(bank.depth);
      dues.push_back(dues.back() * ratio(static_cast<double>(bank.shares),
                                         static_cast<double>(shares_under[parent_of(bank)])));
      const double part = ratio(held[bank.bank], all);
      cells.push_back(
          {Html::format(R"(<span class=text style="margin-left:{}em">{}</span>)", bank.depth - 1, bank.bank),
           format_percent(dues.back()), format_percent(part), meter(part)});
    }
  }
  return table("lrrl", cells);
}

Html waste_rows(const char* heading, std::vector<UsageRow> rows) {
  std::erase_if(rows, [](const UsageRow& row) { return !row.requested_cpu; });
  std::ranges::stable_sort(rows, std::greater(), unused_by);
  Rows cells{{heading, "Slot time unused", "CPU used", "Memory used", "Time used"}};
  for (const UsageRow& row : shortened(rows)) {
    cells.push_back({user_text(row.key), amount(unused_by(row)), part_used(row.cpu, row.requested_cpu),
                     part_used(row.used_memory, row.requested_memory),
                     part_used(row.used_wall, row.requested_wall)});
  }
  return table("lrrrr", cells);
}

// A page about the site may be published, so it has no job's name, whoever makes it.
Html idle_job_rows(const PeriodFacts& facts) {
  Rows cells{{"Job", facts.user ? "Name" : "User", "Slot time unused", "CPU used"}};
  for (const IdleJob& job : facts.by_user.idlest) {
    cells.push_back({job.id.text, user_text(facts.user ? job.title.value_or("(private)") : job.user),
                     amount(job.slot_time - job.cpu), part_used<Duration>(job.cpu, job.slot_time)});
  }
  return table("llrr", cells);
}

Html count_rows(const char* heading, const std::vector<OutcomeCount>& counts) {
  int64_t all = 0;
  for (const OutcomeCount& count : counts) {
    all += count.jobs;
  }
  Rows cells{{heading, "Jobs", "", ""}};
  for (const auto& [label, jobs] : counts) {
    const double part = ratio(static_cast<double>(jobs), static_cast<double>(all));
    cells.push_back({label, grouped(jobs), format_percent(part), meter(part)});
  }
  return table("lrrl", cells);
}

// Up to the longest that any job had.
std::vector<OutcomeCount> wait_counts(const std::vector<int64_t>& waits) {
  std::vector<OutcomeCount> counts;
  for (size_t index = 0; index < waits.size(); ++index) {
    const bool is_last = index == kWaitClasses.size();
    counts.push_back(
        {(is_last ? "over " : "up to ") + format_duration(kWaitClasses.at(is_last ? index - 1 : index)),
         waits[index]});
  }
  while (!counts.empty() && counts.back().jobs == 0) {
    counts.pop_back();
  }
  return counts;
}

}  // namespace

Html period_page(const PeriodFacts& facts) {
  UsageRow total;
  for (const UsageRow& row : facts.by_user.rows) {
    total.add(row);
  }
  const bool by_command = !facts.by_command.empty();
  const char* heading = by_command ? "Program" : "User";
  const std::vector<UsageRow>& rows = by_command ? facts.by_command : facts.by_user.rows;
  const bool has_banks =
      std::ranges::any_of(facts.by_bank, [](const UsageRow& row) { return !row.key.empty(); });
  const Html body =
      paragraph(facts.gap ? "only what ran on this node is counted: " + *facts.gap : "") +
      (rows.empty() ? paragraph("no job ran in this period") : headlines(facts, total)) +
      section("Over time", load_chart(facts)) +
      section(by_command ? "Programs" : "Users", usage_rows(heading, rows, total)) +
      section("Banks", has_banks ? usage_rows("Bank", facts.by_bank, total) : Html()) +
      section("Shares", share_rows(facts),
              "A bank's due is by today's shares, if all have work. What it held is its part of the period's "
              "slot time, "
              "with the banks beneath it.") +
      section("Waits", count_rows("From submission to start", wait_counts(facts.by_user.waits)),
              "A wait includes holds, and waits for other jobs.") +
      section("Why jobs ended", count_rows("Outcome", facts.by_user.outcomes)) +
      section("Asked for and not used", waste_rows(heading, rows),
              "Each percentage is of what the jobs asked for: their slots, --mem and --wall-time.") +
      section("The jobs that left most unused", idle_job_rows(facts),
              prose("`bridle show ID` has advice for each."));
  return page(
      facts.user ? "Jobs of " + *facts.user : "Jobs of the site",
      fmt::format("{} to {}", format_local_time(facts.period.start), format_local_time(facts.period.end)),
      body);
}

}  // namespace bridle::cli
