// Mixed work on a cluster whose daemons keep being restarted: do they grow, or leave anything behind?
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/util/files.h"
#include "tests/bench/daemon_use.h"
#include "tests/bench/rows.h"
#include "tests/bench/soak_episodes.h"
#include "tests/support/leftovers.h"

namespace bridle::test {
namespace {

// Short jobs that run beside every episode.
constexpr const char* kTrickle = R"(set -e
  for _ in {1..5}; do
    bridle submit --wait --slots 0.1 --mem 50M --output /dev/null -- true
    bridle run --slots 0.01 --mem 50M -- true
  done)";

// What one daemon held after each episode since its last start.
struct Holdings {
  pid_t pid = 0;
  Samples descriptors;
  Samples kibibytes;
};

// The first quarter is left out, as the time in which caches fill.
std::pair<double, double> second_and_last_quarter(const Samples& samples) {
  const auto quarter = std::ssize(samples) / 4;
  if (quarter == 0) {
    throw std::runtime_error("the soak was too short to show a trend");
  }
  return {median({samples.begin() + quarter, samples.begin() + 2 * quarter}),
          median({samples.end() - quarter, samples.end()})};
}

class Soak {
 public:
  Soak()
      : witness_(lab_.running_job({"--slots", "0.1", "--nodes", std::to_string(kSoakNodes), "--each-node",
                                   "--output", "/dev/null", "--", "sleep", "infinity"})),
        at_start_(things_held()) {}

  void play(const Episode& episode, bool spare_controller) {
    try {
      Process trickle = lab_.background({"bash", "-c", kTrickle});
      episode.play(lab_, [&] { disturb(spare_controller); });
      output_of(trickle.wait());
      if (!eventually([&] { return leftovers().empty(); })) {
        throw std::runtime_error(fmt::format("it left {}", fmt::join(leftovers(), ", ")));
      }
    } catch (const std::exception& error) {
      throw std::runtime_error(fmt::format("episode {} ({}, with {} restarted): {}", episodes_ + 1,
                                           episode.name, last_restarted_, error.what()));
    }
    ++episodes_;
    note_holdings();
  }

  [[nodiscard]] Figures results() const {
    if (const Json record = lab_.record(witness_); record["state"] != "running" || record["restarts"] != 0) {
      throw std::runtime_error("the job that should have run throughout did not: " + record.dump());
    }
    Figures figures{{"Episodes, all with the right outcome", "", {static_cast<double>(episodes_)}},
                    {"Restarts of daemons", "", {static_cast<double>(restarts_)}}};
    for (const auto& [name, held] : holdings_) {
      const auto [early_count, late_count] = second_and_last_quarter(held.descriptors);
      const auto [early_size, late_size] = second_and_last_quarter(held.kibibytes);
      figures.insert(
          figures.end(),
          {{"Descriptors of " + name, "", {late_count}},
           {"Their growth", "", {late_count - early_count}, Goal{Goal::kEveryAtMost, 0}},
           {"Anonymous memory of " + name, "KiB", {late_size}},
           {"Its growth", "%", percent_over({late_size}, {early_size}), Goal{Goal::kEveryAtMost, 5}}});
    }
    return figures;
  }

 private:
  [[nodiscard]] pid_t pid_of_daemon(const std::string& name) const {
    return lab_.await_pid(lab_.file(name + ".pid"));
  }

  // Five kinds, against four episodes, so that each meets each.
  void disturb(bool spare_controller) {
    const std::vector<std::pair<std::string, bool>> kinds{
        {"controller", true}, {"node3", true}, {"broker", true}, {"controller", false}, {"node3", false}};
    const auto& [name, by_crash] = kinds[episodes_ % kinds.size()];
    last_restarted_ = spare_controller && name == "controller" ? "nothing" : name;
    if (last_restarted_ != name) {
      return;
    }
    by_crash ? lab_.crash(name) : lab_.stop(name);
    lab_.start(name);
    ++restarts_;
    for (int node = 1; node <= kSoakNodes; ++node) {
      if (!lab_.node_comes_to(fmt::format("node{}", node), "up")) {
        throw std::runtime_error(fmt::format("node{} did not come back", node));
      }
    }
  }

  // Jobs' cgroups, agents' children, and the files of jobs and images.
  [[nodiscard]] std::set<std::string> things_held() const {
    std::set<std::string> things;
    const auto add_files = [&](const std::string& folder) {
      std::error_code changed;
      for (std::filesystem::recursive_directory_iterator entry(lab_.file(folder), changed);
           entry != end(entry); entry.increment(changed)) {
        // A user's own folder of images stays.
        if (!entry->path().filename().string().starts_with("bridle-")) {
          things.insert(entry->path());
        }
      }
    };
    add_files("checkpoints");
    for (int number = 1; number <= kSoakNodes; ++number) {
      const std::string node = fmt::format("node{}", number);
      add_files(node + ".scratch");
      add_files(node + ".state/checkpoints");
      const std::string instance = lab_.read(lab_.file(node + ".state/instance"));
      std::ranges::copy(cgroups_named(fmt::format("bridle-{}", trim(instance))),
                        std::inserter(things, things.end()));
      const std::string children =
          lab_.run({"ps", "--ppid", std::to_string(pid_of_daemon(node)), "-o", "pid=,comm="}).out;
      for (const std::string_view child : split(children, "\n")) {
        things.emplace(trim(child));
      }
    }
    return things;
  }

  [[nodiscard]] Args leftovers() const {
    Args left;
    std::ranges::set_difference(things_held(), at_start_, std::back_inserter(left));
    return left;
  }

  void note_holdings() {
    for (const char* name : {"controller", "node1", "node2"}) {
      Holdings& held = holdings_[name];
      if (const pid_t pid = pid_of_daemon(name); pid != held.pid) {
        held = {.pid = pid};
      }
      held.descriptors.push_back(descriptor_count(held.pid));
      held.kibibytes.push_back(anonymous_kibibytes(held.pid));
    }
  }

  Lab lab_{{.nodes = kSoakNodes, .settings = {{"controller", "[gang]\nslice = '200ms'"}}}};
  std::string witness_;
  std::set<std::string> at_start_;
  std::map<std::string, Holdings> holdings_;
  size_t episodes_ = 0;
  size_t restarts_ = 0;
  std::string last_restarted_;
};

}  // namespace

// A restart would hide a leak, so two agents have none, and the controller has none after the first third.
Figures bench_soak(Seconds length) {
  Soak soak;
  const auto began = std::chrono::steady_clock::now();
  const auto elapsed = [&] { return std::chrono::steady_clock::now() - began; };
  while (elapsed() < length) {
    for (const Episode& episode : soak_episodes()) {
      soak.play(episode, elapsed() > length / 3);
    }
  }
  return soak.results();
}

}  // namespace bridle::test
