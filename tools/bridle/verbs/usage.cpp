#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/option_values.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<UsageRequest> usage_request(const Invocation& invocation) {
  if (invocation.has("json") && invocation.has("csv")) {
    return fail("--json and --csv ask for different forms; give one of them");
  }
  const std::string word = invocation.value("by").value_or("user");
  const auto by = from_word<UsageGrouping>(word);
  if (!by) {
    return fail("--by: cannot group by {}; use user, bank, command or day", quote(word));
  }
  return UsageRequest{.by = *by, .since = TRY(since_option(invocation))};
}

template <typename Figure>
void add_figure(std::optional<Figure>& sum, const std::optional<Figure>& more) {
  sum = sum && more ? *sum + *more : sum ? sum : more;
}

void add_row(UsageRow& sum, const UsageRow& more) {
  sum.jobs += more.jobs;
  sum.ended_by_bridle += more.ended_by_bridle;
  sum.peak_memory = std::max(sum.peak_memory, more.peak_memory);
  add_figure(sum.memory_byte_seconds, more.memory_byte_seconds);
  for (const auto time : {&UsageRow::cpu, &UsageRow::wall, &UsageRow::requested_cpu,
                          &UsageRow::requested_wall, &UsageRow::used_wall}) {
    add_figure(sum.*time, more.*time);
  }
  for (const auto size :
       {&UsageRow::read, &UsageRow::written, &UsageRow::requested_memory, &UsageRow::used_memory}) {
    add_figure(sum.*size, more.*size);
  }
}

// Days are those of the caller's time zone, and in order. Other rows have the most CPU time first.
UsageReport merged(const std::vector<UsageRow>& rows, UsageGrouping by) {
  std::map<std::string, UsageRow> sums;
  for (const UsageRow& row : rows) {
    const Time day(std::chrono::seconds(to_number<int64_t>(row.key).value_or(0)));
    const std::string key =
        by == UsageGrouping::kDay ? std::string(split(format_local_time(day)).front()) : row.key;
    add_row(sums.try_emplace(key, UsageRow{key}).first->second, row);
  }
  UsageReport report;
  for (auto& [key, sum] : sums) {
    report.rows.push_back(std::move(sum));
  }
  if (by != UsageGrouping::kDay) {
    std::ranges::stable_sort(report.rows, std::greater(), &UsageRow::cpu);
  }
  return report;
}

Result<int> usage(const Invocation& invocation) {
  auto request = usage_request(invocation);
  if (!request) {
    return misuse(request.error().message);
  }
  Client client;
  const auto clusters =
      query<UsageReport>(client, UsageRequest{.by = request->by, .since = request->since, .cluster = true});
  request->without_parts = clusters.has_value();
  std::vector<UsageRow> rows = TRY(query<UsageReport>(client, *request)).rows;
  if (clusters) {
    rows.insert(rows.end(), clusters->rows.begin(), clusters->rows.end());
  } else {
    say("only what ran on this node is counted: " + clusters.error().message);
  }
  const auto view = invocation.has("json") ? usage_json : invocation.has("csv") ? usage_csv : usage_table;
  return print(view(merged(rows, request->by), request->by));
}

}  // namespace

Command usage_command() {
  return {.name = "usage",
          .summary = "Sum up what the jobs that have ended used, beside what they asked for",
          .details = "It counts this node's own jobs, and all of its cluster's.",
          .options = {{"by", "user|bank|command|day", "What to group by (default: user)"},
                      {"since", "TIME", "Only jobs that ended since then: -7d, 09:00 or ISO 8601"},
                      {"csv", "", "Print CSV"},
                      kJsonOption},
          .action = usage};
}

}  // namespace bridle::cli
