// What Bridle adds to CRIU's own time, and what tracking a job's changes saves.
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

// It changes 1% of its memory each second, or as much less as the machine is slower.
std::string start_scribbler(const Agent& agent) {
  std::string id = agent.detach({"--checkpoint-dir", agent.path("images"), "--", "payload", "touch", "1024",
                                 "mark", "ready", "scribble", std::to_string(1.0 / slowness()), "go"});
  agent.await_pid("ready");
  return id;
}

Json evidence_of_a_save(const Agent& agent, const std::string& id, const Args& options) {
  output_of(agent.bridle(join(join({"checkpoint"}, options), {id}), {.timeout = Seconds(600)}));
  return events_with_rule(agent.record(id), "request").back().at("evidence");
}

// A job that is suspended is not copied in rounds.
RoundTrip pauses_of_a_move(bool is_live) {
  const Agent agent;
  const std::string id = start_scribbler(agent);
  time_script(agent, is_live ? "true" : "bridle suspend " + id);
  const double save = evidence_of_a_save(agent, id, {"--vacate"}).at("pause_seconds");
  return {1000 * save, time_script(agent, "bridle restore " + id)};
}

// Nothing if the kernel does not track changes.
std::optional<double> share_written_again() {
  const Agent agent;
  const std::string id = start_scribbler(agent);
  const Json first = evidence_of_a_save(agent, id, {});
  if (first.at("pre_dumps") == 0) {
    return std::nullopt;
  }
  return evidence_of_a_save(agent, id, {}).at("written_bytes").get<double>() /
         first.at("written_bytes").get<double>();
}

}  // namespace

Figures bench_checkpoint() { return compare_with_criu(false); }

Figures bench_checkpoint_shared() { return compare_with_criu(true); }

Figures bench_live() {
  const Goal tenth{Goal::kMedianAtMost, 0.1};
  Figure written{.what = "A second save of 1 GiB writes, against the first", .unit = "x", .goal = tenth};
  Figure save{.what = "Pause of a live vacate, against a plain one", .unit = "x"};
  Figure move{.what = "That pause with the restore, against a plain one", .unit = "x", .goal = tenth};
  for (int round = 0; round < (in_vm() ? 1 : kCheckpointRounds); ++round) {
    const auto share = share_written_again();
    if (!share) {
      fmt::print(stderr, "bench: live cannot be measured here: the kernel lacks soft-dirty page tracking\n");
      return {};
    }
    written.samples.push_back(*share);
    const RoundTrip live = pauses_of_a_move(true);
    const RoundTrip plain = pauses_of_a_move(false);
    save.samples.push_back(live.save_milliseconds / plain.save_milliseconds);
    move.samples.push_back((live.save_milliseconds + live.restore_milliseconds) /
                           (plain.save_milliseconds + plain.restore_milliseconds));
  }
  return {written, save, move};
}

}  // namespace bridle::test
