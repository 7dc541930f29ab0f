// A real cluster on loopback: how closely its nodes switch gangs.

#include <sys/inotify.h>

#include <map>

#include "common/util/files.h"
#include "common/util/units.h"
#include "tests/bench/rows.h"
#include "tests/cluster/lab.h"
#include "tests/support/checked.h"
#include "tests/support/leftovers.h"

namespace bridle::test {
namespace {

constexpr int kSwitchingNodes = 3;

// Those of the first job on each node.
std::vector<std::string> first_freezers(const Lab& lab) {
  std::vector<std::string> files;
  const Args instances = {"sh", "-c", "cat $(find " + lab.file("") + " -name instance)"};
  const std::string names = output_of(lab.run(instances));
  for (const auto instance : split(names)) {
    for (const std::string& cgroup : cgroups_named(fmt::format("bridle-{}", instance))) {
      if (cgroup.ends_with("/job-1") && lab.exists(cgroup + "/cgroup.freeze")) {
        files.push_back(cgroup + "/cgroup.freeze");
      }
    }
  }
  return files;
}

// When each write to those files was seen, in milliseconds.
Samples times_of_writes(const std::vector<std::string>& files, size_t count) {
  const Fd watcher(checked(inotify_init1(IN_CLOEXEC), "inotify_init1"));
  for (const std::string& file : files) {
    checked(inotify_add_watch(watcher.get(), file.c_str(), IN_MODIFY), "inotify_add_watch");
  }
  Samples times;
  for (inotify_event event{}; times.size() < count;) {
    checked(static_cast<int>(read(watcher.get(), &event, sizeof(event))), "read");
    times.push_back(to_seconds(time_now().time_since_epoch()) * 1000);
  }
  return times;
}

}  // namespace

Figures bench_cluster_switch() {
  constexpr int kSlice = 100;
  constexpr size_t kSwitches = 60;
  const Lab lab({.nodes = kSwitchingNodes,
                 .settings = {{"controller", fmt::format("[gang]\nslice = '{}ms'", kSlice)}}});
  for (int gang = 0; gang < 2; ++gang) {
    lab.running_job({"--gang", "--slots", "2", "--nodes", std::to_string(kSwitchingNodes), "--each-node",
                     "--", "payload", "hold"});
  }
  const std::vector<std::string> freezers = first_freezers(lab);
  if (freezers.size() != kSwitchingNodes) {
    throw std::runtime_error(fmt::format("the gang is on {} nodes", freezers.size()));
  }
  std::map<int64_t, Samples> by_switch;
  for (const double time : times_of_writes(freezers, kSwitches * kSwitchingNodes)) {
    by_switch[static_cast<int64_t>(time / kSlice)].push_back(time);
  }
  Samples spreads;
  for (const auto& [turn, times] : by_switch) {
    if (times.size() == kSwitchingNodes) {
      spreads.push_back(times.back() - times.front());
    }
  }
  return {{"From the first node's switch to the third's", "ms", spreads, Goal{Goal::kMedianAtMost, 2}}};
}

}  // namespace bridle::test
