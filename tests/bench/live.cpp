// What tracking a job's changes saves: in writing, and in the pause of a migration.
#include <sstream>

#include "checkpoint/formats/cpu_features.h"
#include "tests/bench/rows.h"
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

constexpr int kLiveRounds = 3;
const RunOptions kPatiently{.timeout = Seconds(600)};

// It changes 1% of its memory each second, or as much less as the machine is slower.
std::string start_scribbler(const Lab& lab) {
  std::string id =
      lab.running_job({"--checkpoint", "criu", "-o", "out", "--", "payload", "touch", "1024", "mark", "ready",
                       "scribble", std::to_string(1.0 / slowness()), "go", "stalls"});
  lab.await_pid("ready");
  return id;
}

double share_written_again() {
  const Lab lab({.nodes = 1});
  const std::string id = start_scribbler(lab);
  const auto written = [&]() -> double {
    lab.must({"checkpoint", id}, kPatiently);
    return events_with_action(lab.record(id), "checkpoint").back().at("evidence").at("written_bytes");
  };
  const double first = written();
  return written() / first;
}

struct Stalls {
  double longest_seconds = 0;
  double all_seconds = 0;
};

// By the job's own clock.
Stalls stalls_of_a_move(bool is_live) {
  const Lab lab({.settings = {{"nodes", fmt::format("[checkpoint]\nlive = {}\n", is_live)}}});
  const std::string id = start_scribbler(lab);
  lab.must({"migrate", id}, kPatiently);
  // Its last check touches every page, and is not counted, so it must not begin while they arrive.
  const std::string pagers = fmt::format(
      "find /sys/fs/cgroup -path '*/bridle-'$(cat {})'*-files/cgroup.procs' "
      "-exec cat {{}} + | wc -l",
      lab.file(lab.record(id)["nodes"][0].get<std::string>() + ".state/instance"));
  output_of(
      lab.shell(fmt::format("until sleep 1; [ $({}) -le 1 ]; do :; done; touch go", pagers), kPatiently));
  lab.must({"wait", id}, kPatiently);
  Stalls stalls;
  std::istringstream(lab.read("out")) >> stalls.longest_seconds >> stalls.all_seconds;
  return stalls;
}

}  // namespace

Figures bench_live() {
  if (!checkpoint::has_soft_dirty()) {
    fmt::print(stderr, "bench: live cannot be measured here: the kernel lacks soft-dirty page tracking\n");
    return {};
  }
  const Goal tenth{Goal::kMedianAtMost, 0.1};
  Figure written{.what = "A second save of 1 GiB writes, against the first", .unit = "x", .goal = tenth};
  Figure pause{.what = "Pause of a live migration", .unit = "s", .floor_what = "a plain one"};
  Figure ratio{.what = "That pause, against a plain one", .unit = "x", .goal = tenth};
  Figure all{.what = "With the stalls before and after it, against a plain one", .unit = "x"};
  written.samples.push_back(share_written_again());
  for (int round = 0; round < kLiveRounds; ++round) {
    const Stalls live = stalls_of_a_move(true);
    const Stalls plain = stalls_of_a_move(false);
    pause.samples.push_back(live.longest_seconds);
    pause.floor.push_back(plain.longest_seconds);
    ratio.samples.push_back(live.longest_seconds / plain.longest_seconds);
    all.samples.push_back(live.all_seconds / plain.all_seconds);
  }
  return {written, pause, ratio, all};
}

}  // namespace bridle::test
