// The soak's work. Each job needs little CPU time, since what is on trial is the daemons.
#include "tests/bench/soak_episodes.h"

#include <fmt/format.h>

#include <filesystem>

namespace bridle::test {
namespace {

using Disturb = std::function<void()>;

const Args kSmallJob{"--slots", "0.1", "--output", "/dev/null"};

void expect_end(const Lab& lab, const std::string& id, std::string_view reason,
                const RunOptions& where = {}) {
  lab.bridle({"wait", id}, where);
  const Json record = lab.json({"show", id}, where);
  if (record.at("reason") != reason || (reason == "exited" && record.at("exit_code") != 0)) {
    throw std::runtime_error(
        fmt::format("job {} should have ended as {}: {}", id, reason, lab.must({"why", id}, where)));
  }
}

// The reason for which each ends, and its options.
std::vector<std::pair<std::string, Args>> jobs_with_limits() {
  return {{"wall-time", {"--wall-time", "1s", "--", "payload", "fork", "2", "hold"}},
          {"cpu-time", {"--cpu-time", "50ms", "--cpus", "0.1", "--", "payload", "spin", "5"}},
          {"memory", {"--mem", "16M", "--", "payload", "sleep", "0.3", "touch", "32", "hold"}},
          {"exited", {"--pids", "8", "--", "payload", "storm", "20", "sleep", "0.5"}}};
}

void meet_limits(const Lab& lab, const Disturb& disturb, const Args& start, const RunOptions& where) {
  std::vector<std::pair<std::string, std::string>> expected;
  for (const auto& [reason, options] : jobs_with_limits()) {
    expected.emplace_back(lab.must(join(join(start, kSmallJob), options), where), reason);
  }
  const std::string paused = lab.must(join(join(start, kSmallJob), {"--", "payload", "hold"}), where);
  if (!eventually([&] { return lab.json({"show", paused}, where).at("state") == "running"; })) {
    throw std::runtime_error(lab.must({"why", paused}, where));
  }
  lab.must({"suspend", paused}, where);
  disturb();
  lab.must({"resume", paused}, where);
  lab.must({"kill", paused}, where);
  expect_end(lab, paused, "cancelled", where);
  for (const auto& [id, reason] : expected) {
    expect_end(lab, id, reason, where);
  }
}

void limits_in_the_cluster(const Lab& lab, const Disturb& disturb) {
  meet_limits(lab, disturb, {"submit"}, {});
}

void limits_on_nodes(const Lab& lab, const Disturb& disturb) {
  meet_limits(
      lab, [] {}, {"run", "--detach"}, lab.on("node2"));
  meet_limits(lab, disturb, {"run", "--detach"}, lab.on("node3"));
}

void gangs_on_every_node(const Lab& lab, const Disturb& disturb) {
  const Args gang{"--gang",      "--slots",  "1.5",       "--nodes", std::to_string(kSoakNodes),
                  "--each-node", "--output", "/dev/null", "--",      "payload",
                  "count",       "20",       "0.05"};
  const Args ids{lab.submit(gang), lab.submit(gang)};
  disturb();
  for (const std::string& id : ids) {
    expect_end(lab, id, "exited");
  }
}

// It prints 20 lines in each step, and cannot end before it is told to.
void checkpoint_and_migrate(const Lab& lab, const Disturb& disturb) {
  for (const char* file : {"counted", "may-end"}) {
    std::filesystem::remove(lab.path(file));
  }
  const std::string id =
      lab.running_job({"--slots", "0.1", "--checkpoint", "criu", "--output", "counted", "--", "payload",
                       "count", "20", "0.05", "await", "may-end", "count", "20", "0"});
  lab.must({"checkpoint", id});
  lab.must({"migrate", id});
  disturb();
  lab.must({"checkpoint", "--vacate", id});
  lab.must({"restore", id});
  lab.write("may-end", "");
  expect_end(lab, id, "exited");
  if (lab.read("counted") != lab.run({"payload", "count", "20", "0", "count", "20", "0"}).out) {
    throw std::runtime_error(fmt::format("job {} printed: {}", id, lab.read("counted")));
  }
}

}  // namespace

std::vector<Episode> soak_episodes() {
  return {{"limits in the cluster", limits_in_the_cluster},
          {"gangs", gangs_on_every_node},
          {"limits on nodes", limits_on_nodes},
          {"checkpoints", checkpoint_and_migrate}};
}

}  // namespace bridle::test
