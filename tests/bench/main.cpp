#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "common/text/unit_text.h"
#include "tests/bench/rows.h"

namespace bridle::test {
namespace {

struct Row {
  std::string name;
  std::function<Figures()> measure;
};

std::vector<Row> usual_rows() {
  return {{"launch", bench_launch},
          {"rate", bench_rate},
          {"arrays", bench_arrays},
          {"compat", bench_compat},
          {"steps", bench_steps},
          {"daemons", bench_daemons},
          {"slowdown", bench_slowdown},
          {"more-jobs", bench_more_jobs},
          {"more-processes", bench_more_processes},
          {"more-records", bench_more_records},
          {"report", bench_report},
          {"cpu-time", bench_cpu_time},
          {"wall-time", bench_wall_time},
          {"spike", bench_spike},
          {"sweep", bench_sweep},
          {"idle", bench_idle},
          {"many-jobs", bench_many_jobs},
          {"suspend", bench_suspend},
          {"warn", bench_warn},
          {"switch", bench_switch},
          {"gangs", bench_gangs},
          {"mpi", bench_mpi},
          {"watch", bench_watch},
          {"hooks", bench_hooks},
          {"checkpoint", bench_checkpoint},
          {"checkpoint-shared", bench_checkpoint_shared},
          {"live", bench_live},
          {"joint-save", bench_joint_save},
          {"private-network", bench_private_network},
          {"following", bench_following},
          {"cluster-switch", bench_cluster_switch},
          {"hung-broker", bench_hung_broker},
          {"crowd", bench_crowd},
          {"long-queue", bench_long_queue},
          {"chain", bench_chain},
          {"own-queue", bench_own_queue},
          {"failover", bench_failover},
          {"schedule", bench_schedule}};
}

// None for a word that names none.
std::vector<Row> rows_named(const std::string& word) {
  if (word == "soak") {
    return {rows_named("soak=20m").front(), rows_named("faults=1000").front()};
  }
  const std::string value = word.substr(word.find('=') + 1);
  if (const auto length = parse_duration(value); length && word.starts_with("soak=")) {
    return {{"soak", [length] { return bench_soak(*length); }}};
  }
  if (const auto count = parse_count(value); count && word.starts_with("faults=")) {
    return {{"faults", [count] { return bench_faults(*count); }}};
  }
  std::vector<Row> rows = usual_rows();
  std::erase_if(rows, [&](const Row& row) { return row.name != word; });
  return rows;
}

int show_usage(FILE* stream, int status) {
  fmt::print(stream, "Usage: sudo tools/bench [--json] [ROW...]\nThe rows, all by default:");
  for (const Row& row : usual_rows()) {
    fmt::print(stream, " {}", row.name);
  }
  fmt::print(stream, "\nOnly when named: soak, which is soak=20m and faults=1000\n");
  return status;
}

// A goal that is missed is a result. Only a row that could not be measured is a failure.
bool measure_rows(const std::vector<Row>& rows, bool as_json) {
  bool measured = true;
  Json results = Json::array();
  FILE* table = as_json ? stderr : stdout;
  fmt::print(table, "{}\n", table_heading());
  for (const Row& row : rows) {
    try {
      for (const Figure& figure : row.measure()) {
        fmt::print(table, "{}\n", table_line(row.name, figure));
        results.push_back(figure_json(row.name, figure));
      }
    } catch (const std::exception& error) {
      fmt::print(stderr, "bench: {} could not be measured: {}\n", row.name, error.what());
      measured = false;
    }
    std::fflush(table);
  }
  if (as_json) {
    fmt::print("{}\n", results.dump(2));
  }
  // An agent that left something behind has said so through GoogleTest.
  return measured && !testing::Test::HasFailure();
}

int run_benchmarks(Args words) {
  const bool as_json = std::erase(words, "--json") > 0;
  std::vector<Row> rows;
  for (const std::string& word : words) {
    const std::vector<Row> named = rows_named(word);
    if (named.empty()) {
      return word == "--help" ? show_usage(stdout, 0) : show_usage(stderr, 2);
    }
    rows.insert(rows.end(), named.begin(), named.end());
  }
  if (geteuid() != 0) {
    return show_usage(stderr, 2);
  }
  return measure_rows(rows.empty() ? usual_rows() : rows, as_json) ? 0 : 1;
}

}  // namespace
}  // namespace bridle::test

int main(int argc, char** argv) { return bridle::test::run_benchmarks({argv + 1, argv + argc}); }
