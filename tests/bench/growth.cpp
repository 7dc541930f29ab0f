// How costs grow with ten times the jobs, processes or records.
#include <fmt/format.h>

#include <map>

#include "common/util/files.h"
#include "tests/bench/rows.h"
#include "tests/cluster/lab.h"
#include "tests/support/history.h"

namespace bridle::test {
namespace {

constexpr int kGrowth = 10;
constexpr int kGrowthRounds = 3;
constexpr int kQuestions = 11;
constexpr int kManyRecords = 1'000'000;

// Milliseconds, by what was done.
using Costs = std::map<std::string, Samples>;

double time_bridle(const Sandbox& sandbox, const Args& words) {
  return milliseconds_for(
      [&] { output_of(sandbox.run(join({"bridle"}, words), {.timeout = Seconds(600)})); });
}

double time_question(const Sandbox& sandbox, const Args& words) {
  return median(repeat(kQuestions, [&] { return time_bridle(sandbox, words); }));
}

void add_growth(const std::string& what, int large, const Samples& of_many, const Samples& of_few,
                Figures& figures) {
  figures.push_back({what, "ms", of_many});
  figures.push_back({fmt::format("That over the time for {}", large / kGrowth), "x", ratios(of_many, of_few),
                     Goal{Goal::kMedianAtMost, kGrowth}});
}

Figures compare_sizes(int large, const std::function<void(int, Costs&)>& measure) {
  Costs of_few;
  Costs of_many;
  for (int round = 0; round < kGrowthRounds; ++round) {
    measure(large / kGrowth, of_few);
    measure(large, of_many);
  }
  Figures figures;
  for (const auto& [what, samples] : of_many) {
    add_growth(fmt::format(fmt::runtime(what), large), large, samples, of_few[what], figures);
  }
  return figures;
}

void cost_of_jobs(int count, Costs& costs) {
  const Agent agent;
  Args ids;
  costs["Starting {} jobs"].push_back(milliseconds_for([&] {
    while (std::ssize(ids) < count) {
      ids.push_back(agent.detach(
          {"--mem", "100M", "--wall-time", "1h", "--output", "/dev/null", "--", "sleep", "600"}));
    }
  }));
  costs["ls of {} jobs"].push_back(time_question(agent, {"ls"}));
  costs["kill of {} jobs"].push_back(time_bridle(agent, join({"kill"}, ids)));
}

void cost_of_processes(int count, Costs& costs) {
  const Agent agent;
  const std::string id = agent.detach({"--output", "out", "payload", "storm", std::to_string(count), "hold"});
  if (!eventually([&] { return agent.read("out") == fmt::format("forked {}\n", count); })) {
    throw std::runtime_error(fmt::format("the host did not allow {} processes", count));
  }
  costs["show of a job of {} processes"].push_back(time_question(agent, {"show", id}));
  costs["kill of a job of {} processes"].push_back(time_bridle(agent, {"kill", id}));
}

void add_questions(const Sandbox& sandbox, std::string_view whose, const std::string& id, Figures& figures) {
  for (const Args& words : {Args{"ls"}, Args{"show", id}}) {
    figures.push_back({fmt::format("{} with a million records {}", words[0], whose), "ms",
                       repeat(kQuestions, [&] { return time_bridle(sandbox, words); }),
                       Goal{Goal::kEveryAtMost, 50}});
  }
}

void ask_a_node_of_many_records(Figures& figures) {
  Agent agent;
  output_of(agent.bridle({"run", "--mem", "100M", "true"}));
  agent.detach({"--output", "/dev/null", "--", "sleep", "600"});
  const auto usage_after_adding = [&](int copies) {
    agent.stop();
    multiply_first_record(agent.state() + "/jobs.db", "", copies);
    agent.start();
    return repeat(kGrowthRounds, [&] { return time_bridle(agent, {"usage"}); });
  };
  const Samples of_few = usage_after_adding(kManyRecords / kGrowth);
  const double listing_few = time_bridle(agent, {"ls", "--all"});
  const Samples of_many = usage_after_adding(kManyRecords - kManyRecords / kGrowth);
  add_growth("usage over a million records", kManyRecords, of_many, of_few, figures);
  add_growth("ls --all of a million", kManyRecords, {time_bridle(agent, {"ls", "--all"})}, {listing_few},
             figures);
  figures.at(figures.size() - 2).goal = Goal{Goal::kEveryAtMost, 10'000};
  const std::string lately = agent.detach({"--output", "/dev/null", "--", "true"});
  const std::string since = agent.await_end(lately)["submitted_at"];
  figures.push_back({"ls --since, which finds two of a million", "ms", repeat(kGrowthRounds, [&] {
                       return time_bridle(agent, {"ls", "--since", since});
                     })});
  add_questions(agent, "on a node", std::to_string(kManyRecords / 2), figures);
}

void ask_a_cluster_of_many_records(Figures& figures) {
  const Lab lab({.nodes = 1});
  lab.submit({"--wait", "--mem", "100M", "--output", "/dev/null", "--", "true"});
  const std::string live = lab.running_job({"--output", "/dev/null", "--", "sleep", "600"});
  lab.stop("controller");
  multiply_first_record(lab.file("controller.state/cluster.db"), "c", kManyRecords);
  lab.start("controller");
  if (!lab.node_comes_to("node1", "up") || !lab.comes_to(live, "running")) {
    throw std::runtime_error("the cluster did not come back");
  }
  add_questions(lab, "in a cluster", fmt::format("c{}", kManyRecords / 2), figures);
}

}  // namespace

Figures bench_more_jobs() { return compare_sizes(1000, cost_of_jobs); }

Figures bench_more_processes() { return compare_sizes(5000, cost_of_processes); }

Figures bench_more_records() {
  Figures figures;
  ask_a_node_of_many_records(figures);
  ask_a_cluster_of_many_records(figures);
  return figures;
}

}  // namespace bridle::test
