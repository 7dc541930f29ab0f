// What the real controller costs with very many nodes, and with a very long queue.

#include <random>

#include "common/util/files.h"
#include "tests/bench/daemon_use.h"
#include "tests/bench/rows.h"
#include "tests/bench/simulated_nodes.h"

namespace bridle::test {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCrowdWatch = 20s;

pid_t controller_of(const Lab& lab) { return lab.await_pid(lab.file("controller.pid")); }

// Jobs of that length are submitted at the rate that keeps `running` of them running.
void measure_crowd(int count, int running, Duration job_length, Figures& figures) {
  const Lab lab(SimulatedNodes::lab_options());
  SimulatedNodes nodes(lab, count, job_length);
  const Instant began = instant_now();
  int64_t submitted = 0;
  const auto keep_submitting = [&](Duration span) {
    for (const Instant until = instant_now() + span; instant_now() < until; nodes.run_for(1ms)) {
      for (; submitted < (instant_now() - began) * running / job_length; ++submitted) {
        nodes.submit(kOwner, {});
      }
    }
  };
  keep_submitting(job_length + kHeartbeat);
  const double before = cpu_seconds(controller_of(lab));
  nodes.start_milliseconds.clear();
  nodes.ended = 0;
  keep_submitting(kCrowdWatch);
  const double cores = (cpu_seconds(controller_of(lab)) - before) / to_seconds(kCrowdWatch);
  const auto peak = static_cast<double>(
      keyed_number(lab.read(fmt::format("/proc/{}/status", controller_of(lab))), "VmHWM:").value());
  figures.insert(figures.end(),
                 {{fmt::format("Controller's CPU with {} agents", count),
                   "core",
                   {cores},
                   Goal{Goal::kEveryAtMost, 0.5}},
                  {"Its peak memory", "MiB", {peak / 1024}},
                  {fmt::format("Jobs recorded, of {} a second submitted", running * 1s / job_length),
                   "/s",
                   {static_cast<double>(nodes.ended) / to_seconds(kCrowdWatch)}},
                  {"From submission to a node's order", "ms", nodes.start_milliseconds}});
}

// Of ten users, with one or two slots, and memory and time that vary by a factor of four.
void submit_varied_job(SimulatedNodes& nodes, std::mt19937& random) {
  const Limits limits{.slots = Cpus::whole(1 + static_cast<int64_t>(random() % 2)),
                      .memory = mebibytes(1024 + static_cast<int64_t>(random() % 3072)),
                      .wall_time = std::chrono::minutes(60 + random() % 180)};
  nodes.submit(kOwner + random() % 10, {.options = {.limits = limits}});
}

void submit_in_batches(SimulatedNodes& nodes, int count, const std::function<void(int)>& submit) {
  for (int index = 0; index < count; ++index) {
    submit(index);
    if (index % 500 == 499 || index == count - 1) {
      nodes.run_until_all_are_answered();
    }
  }
}

// Each job that ends is replaced, so the queue keeps its length.
void measure_queue(int waiting, Samples& milliseconds, Samples& rates) {
  const Lab lab(SimulatedNodes::lab_options());
  SimulatedNodes nodes(lab, 32, 500ms);
  std::mt19937 random(static_cast<unsigned>(waiting));
  nodes.on_job_end = [&] { submit_varied_job(nodes, random); };
  submit_in_batches(nodes, waiting, [&](int /*index*/) { submit_varied_job(nodes, random); });
  nodes.run_for(kHeartbeat);
  const double before = cpu_seconds(controller_of(lab));
  nodes.ended = 0;
  nodes.run_for(3 * kCrowdWatch);
  milliseconds.push_back((cpu_seconds(controller_of(lab)) - before) * 1000 /
                         static_cast<double>(nodes.ended));
  rates.push_back(static_cast<double>(nodes.ended) / to_seconds(3 * kCrowdWatch));
}

double time_cancelling_a_chain(int length) {
  const Lab lab(SimulatedNodes::lab_options());
  SimulatedNodes nodes(lab, 1, Duration::max());
  submit_in_batches(nodes, length, [&](int index) {
    nodes.submit(kOwner, {.after = std::vector<Dependency>(index > 0 ? 1 : 0,
                                                           {After::kOk, {fmt::format("c{}", index)}}),
                          .held = index == 0});
  });
  return milliseconds_for([&] {
    lab.must({"kill", "c1"});
    lab.await_end(fmt::format("c{}", length));
  });
}

// `queued` is how many the agent has, and is brought up to `wanted` first.
Samples time_submits(const Agent& agent, int& queued, int wanted) {
  constexpr int kTimed = 101;
  output_of(agent.shell(
      fmt::format("seq {} | xargs -P 8 -I % bridle run --detach -o /dev/null -- true >/dev/null 2>&1",
                  wanted - std::exchange(queued, wanted + kTimed)),
      {.timeout = Seconds(1200)}));
  return repeat(kTimed, [&] {
    return milliseconds_for([&] { agent.detach({"-o", "/dev/null", "--", "true"}); });
  });
}

}  // namespace

Figures bench_crowd() {
  Figures figures;
  measure_crowd(1000, 1000, 20s, figures);
  measure_crowd(10'000, 1000, 20s, figures);
  measure_crowd(10'000, 10'000, 20s, figures);
  return figures;
}

Figures bench_long_queue() {
  Samples few;
  Samples many;
  Samples rates;
  measure_queue(1000, few, rates);
  measure_queue(100'000, many, rates);
  return {{"Controller's CPU for each finished job, with 1,000 waiting", "ms", few},
          {"With 100,000", "ms", many},
          {"That over the first", "x", ratios(many, few), Goal{Goal::kEveryAtMost, 2}},
          {"Jobs finished, in the two runs", "/s", rates}};
}

Figures bench_chain() {
  const Samples few{time_cancelling_a_chain(5000)};
  const Samples many{time_cancelling_a_chain(20'000)};
  return {{"Cancelling a chain of 5,000 jobs", "ms", few},
          {"Of 20,000", "ms", many},
          {"That over the first, for each job", "x", {many[0] / few[0] / 4}, Goal{Goal::kEveryAtMost, 1.25}}};
}

Figures bench_own_queue() {
  const Agent agent({.settings = "[node]\ncpus = 1\nwhen_full = \"wait\"\n[quota]\nlive_jobs = 30000\n"});
  agent.detach({"-o", "/dev/null", "--", "sleep", "3600"});
  int queued = 0;
  const Samples few = time_submits(agent, queued, 1000);
  const Samples many = time_submits(agent, queued, 20'000);
  output_of(agent.bridle({"kill", "--state", "queued"}, {.timeout = Seconds(600)}));
  return {{"A submit to a lone agent with 1,000 queued", "ms", few},
          {"With 20,000", "ms", many},
          {"That over the first", "x", {median(many) / median(few)}, Goal{Goal::kEveryAtMost, 1.25}}};
}

}  // namespace bridle::test
