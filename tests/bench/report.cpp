// A report of a busy month.
#include <random>

#include "tests/bench/rows.h"
#include "tests/cluster/lab.h"
#include "tests/support/history.h"

namespace bridle::test {
namespace {

// It runs from a minute to two days, evenly on a logarithmic scale, and has a whole history.
void make_typical(JobRecord& record, std::mt19937& random, Time now) {
  using namespace std::chrono_literals;
  const auto share = [&] { return std::uniform_real_distribution<double>()(random); };
  const Duration wall = scaled(1min, std::pow(2880, share()));
  const double busy = share();
  record.uid = 2000 + random() % 500;
  record.user = fmt::format("user{}", record.uid);
  record.ended_at = now - scaled(30 * 24h, share());
  record.started_at = *record.ended_at - wall;
  record.submitted_at = *record.started_at - scaled(1s, std::pow(100'000, share()));
  record.usage.wall = wall;
  record.usage.cpu = scaled(wall, busy);
  record.attempts = {{*record.started_at, record.ended_at, record.nodes, "exited"}};
  record.history.clear();
  for (int point = 1; point <= 72; ++point) {
    record.history.push_back(
        {*record.started_at + wall * point / 72, scaled(wall * point / 72, busy), mebibytes(50)});
  }
}

}  // namespace

Figures bench_report() {
  const Lab lab({.nodes = 1});
  lab.submit({"--wait", "--mem", "100M", "--wall-time", "72h", "--output", "/dev/null", "--", "true"});
  lab.stop("controller");
  std::mt19937 random(1);
  multiply_first_record(lab.file("controller.state/cluster.db"), "c", 100'000,
                        [&, now = time_now()](JobRecord& record) { make_typical(record, random, now); });
  lab.start("controller");
  if (!lab.node_comes_to("node1", "up")) {
    throw std::runtime_error("the cluster did not come back");
  }
  const auto time_of = [&](const Args& words) {
    return repeat(3, [&] { return milliseconds_for([&] { lab.must(words); }); });
  };
  return {{"A report of 100,000 jobs", "ms", time_of({"report", "--html", "site.html"}),
           Goal{Goal::kEveryAtMost, 5000}},
          {"Its size",
           "KiB",
           {static_cast<double>(lab.read("site.html").size()) / 1024},
           Goal{Goal::kEveryAtMost, 2000}},
          {"usage --by day of the same", "ms", time_of({"usage", "--by", "day"})}};
}

}  // namespace bridle::test
