#include "controller/simulate/simulate.h"

#include <algorithm>
#include <filesystem>

#include "common/text/command_line.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "controller/settings/controller_settings.h"
#include "controller/simulate/summary.h"

namespace bridle::simulator {
namespace {

constexpr int64_t kMostCpus = 100'000'000;
constexpr int64_t kMostNodes = 100'000;

// The trace is under "".
using Arguments = std::map<std::string, std::string, std::less<>>;

Result<Arguments> sort_arguments(std::span<const std::string> words) {
  Arguments given;
  CLI::App parser;
  for (const char* name :
       {"", "--cpus", "--node-cpus", "--config", "--order", "--shares", "--out", "--svg"}) {
    parser
        .add_option_function<std::string>(*name == '\0' ? "TRACE" : name,
                                          [&given, name](const std::string& value) { given[name] = value; })
        ->take_last();
  }
  parser.add_flag_callback("--json", [&] { given["--json"]; });
  if (const Status parsed = parse_words(parser, words); !parsed) {
    return fail("simulate: {}; `bridle-controller --help` lists its options", parsed.error().message);
  }
  if (!given.contains("") || !given.contains("--cpus")) {
    return fail("simulate needs a trace and --cpus N");
  }
  for (const char* option : {"--out", "--svg"}) {
    if (std::error_code ignored;
        given.contains(option) && std::filesystem::equivalent(given[option], given[""], ignored)) {
      return fail("{} would overwrite the trace; name another file", option);
    }
  }
  return given;
}

Result<int64_t> count_of_cpus(const Arguments& given, const std::string& option) {
  const auto count = parse_count(given.at(option));
  if (!count || *count < 1 || *count > kMostCpus) {
    return fail("{}: {} is not a number from 1 to {}", option, quote(given.at(option)), kMostCpus);
  }
  return count;
}

Result<Machine> machine_for(Arguments given) {
  Machine machine;
  given.try_emplace("--node-cpus", given["--cpus"]);
  machine.cpus = TRY(count_of_cpus(given, "--cpus"));
  machine.node_cpus = TRY(count_of_cpus(given, "--node-cpus"));
  if (machine.cpus % machine.node_cpus != 0 || machine.cpus / machine.node_cpus > kMostNodes) {
    return fail("--cpus must be a multiple of --node-cpus, and make at most {} nodes", kMostNodes);
  }
  for (const std::string_view item : split(given["--shares"], ", ")) {
    const auto sides = split(item, "=");
    const auto shares = to_number<uint32_t>(sides.size() == 2 ? sides[1] : "");
    if (!shares) {
      return fail("--shares: {} is not GROUP=SHARES, such as 1=70", quote(item));
    }
    machine.shares[std::string(sides[0])] = *shares;
  }
  return machine;
}

Result<PlacementSettings> policy_for(const Arguments& given) {
  const std::string order = given.contains("--order") ? given.at("--order") : "priority";
  if (order != "priority" && order != "fifo") {
    return fail("--order: {} is neither priority nor fifo", quote(order));
  }
  PlacementSettings policy = given.contains("--config")
                                 ? TRY(read_controller_settings(given.at("--config"))).placement
                                 : PlacementSettings();
  if (order == "fifo") {
    policy.priority = {
        .fair_share = 0, .aging = 0, .size = 0, .choice = 0, .backfills_shortest_first = false};
    policy.fair_share.stakeholders = false;
  }
  return policy;
}

Result<Trace> load_trace(const std::string& path, const Machine& machine) {
  Trace trace = parse_trace(TRY(read_text_file(path)), machine.cpus);
  for (const UnusableRow& row : trace.unusable) {
    fmt::print(stderr, "bridle-controller: {}: line {} is not used: {}\n", printable(path), row.line,
               row.reason);
  }
  if (trace.jobs.empty()) {
    return fail(
        "{} has no job to replay; it must be in the Standard Workload Format, with 18 numbers on a line",
        printable(path));
  }
  for (const auto& [group, shares] : machine.shares) {
    if (std::ranges::count(trace.jobs, group, &TraceJob::group) == 0) {
      return fail("--shares: the trace has no job of group {}", quote(group));
    }
  }
  return trace;
}

}  // namespace

std::string_view simulate_usage() {
  return R"(Usage: bridle-controller simulate TRACE.swf --cpus N [OPTIONS]
Replays a log in the Standard Workload Format through the scheduler, and sums up the result.

  --config FILE        takes [fair_share] and [priority] from these settings
  --order fifo         first come, first served, with backfill (default: priority)
  --shares GROUP=N,..  each group of the log is a bank, by default with 1 share
  --node-cpus N        the size of a node (default: a job may have any of the CPUs)
  --out FILE           writes the log back, with the waits filled in
  --svg FILE           draws the result
  --json               prints the summary as JSON
)";
}

Status simulate(std::span<const std::string> words) {
  const Arguments given = TRY(sort_arguments(words));
  const Machine machine = TRY(machine_for(given));
  const PlacementSettings policy = TRY(policy_for(given));
  Trace trace = TRY(load_trace(given.at(""), machine));
  replay(trace.jobs, machine, policy);
  const auto stranded = std::stable_partition(trace.jobs.begin(), trace.jobs.end(),
                                              [](const TraceJob& job) { return job.wait.has_value(); });
  if (stranded != trace.jobs.end()) {
    return fail("under this policy the job on line {} never starts, and nor do {} others", stranded->line,
                trace.jobs.end() - stranded - 1);
  }
  const Summary summary = summarise(trace.jobs, machine);
  TRY(write_all(STDOUT_FILENO,
                given.contains("--json") ? summary_json(summary, trace) : summary_text(summary, trace)));
  TRY(given.contains("--out") ? write_text_file(given.at("--out"), format_trace(trace)) : Status());
  return given.contains("--svg") ? write_text_file(given.at("--svg"), summary_chart(summary)) : Status();
}

}  // namespace bridle::simulator
