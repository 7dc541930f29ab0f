#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/report/pages.h"
#include "tools/bridle/usage_source.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

// Days where there are enough of them for a chart, and not too many.
std::vector<Time> chart_edges(Interval period) {
  using std::chrono::days;
  constexpr int kSpans = 48;
  if (period.length() > days(20)) {
    return calendar_edges(period, period.length() > days(1000) ? UsageGrouping::kMonth : UsageGrouping::kDay);
  }
  std::vector<Time> edges;
  edges.reserve(kSpans);
  for (int span = 0; span < kSpans; ++span) {
    edges.push_back(period.start + period.length() * span / kSpans);
  }
  return edges;
}

Status add_site(PeriodFacts& facts) {
  Client client;
  const auto nodes = facts.gap ? fail("no controller") : query<NodeList>(client, NodesRequest());
  const auto shares = nodes ? query<ShareReport>(client, ShareRequest()) : fail("no controller");
  if (!shares) {
    facts.capacity = TRY(query<Overview>(client, OverviewRequest())).slots;
    return {};
  }
  facts.shares = shares->rows;
  facts.capacity.emplace();
  for (const NodeRecord& node : nodes->nodes) {
    facts.capacity = *facts.capacity + node.cpus;
  }
  return {};
}

Result<Html> report_on_period(UsageRequest request) {
  UsageSource source;
  const auto period = TRY(source.extent(request));
  PeriodFacts facts{.user = request.user, .period = period};
  // So that all the sums are of the same jobs.
  request.until = facts.period.end;
  const auto sum_by = [&](UsageGrouping by) {
    request.by = by;
    return source.sum(request);
  };
  facts.by_user = TRY(sum_by(UsageGrouping::kUser));
  facts.by_bank = TRY(sum_by(UsageGrouping::kBank)).rows;
  facts.by_command = facts.user ? TRY(sum_by(UsageGrouping::kCommand)).rows : std::vector<UsageRow>();
  request.edges = facts.edges = chart_edges(facts.period);
  facts.by_time = TRY(sum_by(UsageGrouping::kDay)).rows;
  facts.gap = source.gap();
  if (facts.gap) {
    say("only what ran on this node is counted: " + *facts.gap);
  }
  TRY(facts.user ? Status() : add_site(facts));
  return period_page(facts);
}

bool looks_like_an_id(std::string_view word) {
  word.remove_prefix(word.starts_with(kClusterPrefix) ? kClusterPrefix.size() : 0);
  return !word.empty() && word.find_first_not_of("0123456789_") == std::string_view::npos;
}

Result<int> report(const Invocation& invocation) {
  const auto file = invocation.value("html");
  const auto period = usage_period(invocation);
  if (!file || !period) {
    return misuse(file ? period.error().message : "say where the page is to go, as in --html report.html");
  }
  if (!invocation.operands.empty() && (period->since || period->until || period->user)) {
    return misuse("a report on one job covers all of it; leave out the id, or --since, --until and --user");
  }
  if (invocation.operands.empty() && looks_like_an_id(*file)) {
    return misuse(fmt::format(
        "--html needs a file's name; for a report on that job, write {0} --html {0}.html", *file));
  }
  if (period->since > time_now()) {
    return misuse(fmt::format("--since {} has not come yet", format_local_time(*period->since)));
  }
  const Html page = invocation.operands.empty()
                        ? TRY(report_on_period(*period))
                        : job_page(TRY(fetch_job(invocation.operands.front())), time_now());
  if (file == "-") {
    return print(page.markup());
  }
  const Fd written = TRY(open_file(*file, O_WRONLY | O_CREAT | O_TRUNC, 0666));
  if (const Status status = write_all(written.get(), page.markup()); !status) {
    return fail_with_code(status.error().code, "cannot write " + quote(*file));
  }
  return 0;
}

}  // namespace

Command report_command() {
  return {.name = "report",
          .operands = "[ID]",
          .summary = "Write a web page about a job, a user or the site",
          .details = "The page is one file that needs no server, so it can be mailed or published.",
          .max_operands = 1,
          .options = {{"html", "FILE", "Where to write it; - for standard output"},
                      {"since", "TIME", "When the period begins: -7d, 09:00 or 2031-05-01"},
                      {"until", "TIME", "When it ends (default: now)"},
                      {"user", "NAME", "Only that user's jobs"}},
          .action = report};
}

}  // namespace bridle::cli
