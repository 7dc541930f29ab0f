// What Bridle adds to CRIU's own time.
#include <fmt/format.h>

#include <filesystem>

#include "tests/bench/rows.h"

namespace bridle::test {
namespace {

constexpr int kCheckpointRounds = 7;
constexpr std::string_view kLargePayload = "payload touch 1024 mark ready hold";

struct RoundTrip {
  double save_milliseconds = 0;
  double restore_milliseconds = 0;
};

double time_script(const Sandbox& sandbox, const std::string& script) {
  return milliseconds_for([&] { output_of(sandbox.shell(script, {.timeout = Seconds(600)})); });
}

std::string start_large_job(const Agent& agent, const Args& options) {
  std::string id = agent.detach(join(options, {"--checkpoint", "criu", "--output", "/dev/null", "--", "sh",
                                               "-c", fmt::format("exec {}", kLargePayload)}));
  agent.await_pid("ready");
  return id;
}

RoundTrip round_trip_by_criu() {
  const Sandbox sandbox;
  // The shell stays to reap it, so that its process id is free for the restore.
  Process parent = sandbox.background(
      {"sh", "-c", fmt::format("setsid {} </dev/null >/dev/null 2>&1; true", kLargePayload)});
  const pid_t pid = sandbox.await_pid("ready");
  std::filesystem::create_directory(sandbox.path("images"));
  const double save = time_script(
      sandbox,
      fmt::format(
          "bridle-criu dump --tree {} --images-dir images --manage-cgroups=ignore && sync images/* images",
          pid));
  parent.wait();
  return {save,
          time_script(sandbox,
                      "bridle-criu restore --restore-detached --images-dir images --manage-cgroups=ignore")};
}

RoundTrip round_trip_by_bridle(bool shared) {
  const Agent agent;
  const std::string id =
      start_large_job(agent, shared ? Args{"--checkpoint-dir", agent.path("images")} : Args());
  const double save = time_script(agent, "bridle checkpoint --vacate " + id);
  return {save, time_script(agent, "bridle restore " + id)};
}

Figures compare_with_criu(bool shared) {
  const Goal goal{Goal::kMedianAtMost, shared ? 1.4 : 1.25};
  Figure save{.what = "Vacating a job of 1 GiB", .unit = "ms", .floor_what = "criu dump and sync"};
  Figure restore{.what = "Restoring it", .unit = "ms", .floor_what = "criu restore"};
  Figure save_ratio{.what = "Vacating, against bare CRIU", .unit = "x", .goal = goal};
  Figure restore_ratio{.what = "Restoring, against bare CRIU", .unit = "x", .goal = goal};
  for (int round = 0; round < kCheckpointRounds; ++round) {
    const RoundTrip bare = round_trip_by_criu();
    const RoundTrip ours = round_trip_by_bridle(shared);
    save.floor.push_back(bare.save_milliseconds);
    save.samples.push_back(ours.save_milliseconds);
    save_ratio.samples.push_back(ours.save_milliseconds / bare.save_milliseconds);
    restore.floor.push_back(bare.restore_milliseconds);
    restore.samples.push_back(ours.restore_milliseconds);
    restore_ratio.samples.push_back(ours.restore_milliseconds / bare.restore_milliseconds);
  }
  return {save, save_ratio, restore, restore_ratio};
}

}  // namespace

Figures bench_checkpoint() { return compare_with_criu(false); }

Figures bench_checkpoint_shared() { return compare_with_criu(true); }

}  // namespace bridle::test
