// The real controller and broker with 1,000 simulated agents, each on a TLS connection of its own.

#include <sys/resource.h>

#include <csignal>
#include <list>
#include <map>

#include "common/rpc/broker.h"
#include "common/util/files.h"
#include "tests/bench/daemon_use.h"
#include "tests/bench/rows.h"
#include "tests/cluster/lab.h"
#include "tests/support/checked.h"

namespace bridle::test {
namespace {

using namespace std::chrono_literals;

constexpr int kCrowd = 1000;
constexpr Duration kSimulatedJob = 20s;
constexpr Duration kCrowdWatch = 20s;

struct CrowdTally {
  int connected = 0;
  int ended = 0;
  Samples start_milliseconds;
  std::map<std::string, Instant> submitted;  // by token
};

// It beats as an agent does, submits a job every kSimulatedJob, and pretends to run those that it is given.
class SimulatedAgent {
 public:
  SimulatedAgent(EventLoop& loop, const BrokerSettings& settings, std::string name, CrowdTally& tally)
      : loop_(loop), name_(std::move(name)), tally_(tally) {
    const Broker::Listener listener{[this](std::span<Broker::Message> messages) { read(messages); },
                                    [this] { ++tally_.connected; }};
    broker_ = checked(Broker::open(loop, nullptr, settings, Broker::to_node(name_), listener));
  }

  void begin(double phase) {
    heartbeat_ = loop_.after(std::chrono::round<Duration>(kHeartbeat * phase), [this] { beat(); });
    submission_ =
        loop_.after(kHeartbeat + std::chrono::round<Duration>(kSimulatedJob * phase), [this] { submit(); });
  }

 private:
  void send(const ClusterMessage& message) { broker_->publish(Broker::from_node(name_), message); }

  void beat() {
    Report report{
        .offer =
            Offer{.instance = name_, .runs_jobs = true, .cpus = Cpus::whole(2), .memory = mebibytes(4096)},
        .sent = time_now(),
        .controller_session = controller_session_};
    for (auto& [id, part] : parts_) {
      if (time_now() - *part.record.started_at >= kSimulatedJob) {
        part.record.state = JobState::kEnded;
        part.record.reason = EndReason::kExited;
      }
      report.parts.push_back(part);
    }
    send(report);
    heartbeat_ = loop_.after(kHeartbeat, [this] { beat(); });
  }

  void submit() {
    const std::string token = fmt::format("{}-{}", name_, tally_.submitted.size());
    tally_.submitted[token] = instant_now();
    send(RpcRequest{
        token,
        {kOwner, "someone"},
        SubmitRequest{
            .token = token, .command = {"true"}, .directory = "/", .environment = {std::string(2000, 'x')}}});
    submission_ = loop_.after(kSimulatedJob, [this] { submit(); });
  }

  void read(std::span<Broker::Message> messages) {
    for (const auto& [node, message] : messages) {
      if (const auto* orders = std::get_if<Orders>(&message)) {
        take(*orders);
      }
    }
  }

  void take(const Orders& orders) {
    if (orders.session && std::exchange(controller_session_, orders.session) != orders.session) {
      beat();
    }
    for (const auto& [desired, owner, work, submitted_at] : orders.assignments) {
      if (work && !parts_.contains(desired.id)) {
        tally_.start_milliseconds.push_back(to_seconds(instant_now() - tally_.submitted.at(work->token)) *
                                            1000);
        parts_[desired.id] = {
            desired.id, desired.generation, {{}, {.state = JobState::kRunning, .started_at = time_now()}}};
        send(Report{.parts = {parts_[desired.id]}});
      }
    }
    for (const PartId& id : orders.acknowledged) {
      tally_.ended += static_cast<int>(parts_.erase(id));
    }
  }

  EventLoop& loop_;
  std::string name_;
  CrowdTally& tally_;
  std::unique_ptr<Broker> broker_;
  std::map<PartId, PartReport> parts_;
  std::optional<int64_t> controller_session_;
  Watch heartbeat_;
  Watch submission_;
};

void run_loop_for(EventLoop& loop, Duration span) {
  const Watch end = loop.after(span, [&] { loop.quit(); });
  checked(loop.run());
}

BrokerSettings settings_of_node(const Lab& lab, const std::string& name) {
  const std::string folder = lab.file("setup/nodes/" + name);
  const std::string settings = lab.read(folder + "/bridled.d/cluster.toml");
  const size_t url = settings.find("tls://");
  return {{settings.substr(url, settings.find('"', url) - url)},
          folder + "/cluster/authority.pem",
          folder + "/cluster/certificate.pem",
          folder + "/cluster/key.pem"};
}

}  // namespace

Figures bench_crowd() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  const Lab lab({.nodes = 1, .settings = {{"node1", "[cluster]\nruns_jobs = false"}}});
  const std::string enrol = fmt::format("seq {} | xargs -I % bridle-controller add-node {} sim% >/dev/null",
                                        kCrowd, lab.file("setup"));
  output_of(lab.shell(enrol, {.timeout = Seconds(300)}));
  lab.signal("broker", SIGHUP);

  EventLoop loop = checked(EventLoop::create());

  CrowdTally tally;
  std::list<SimulatedAgent> agents;
  for (int number = 1; number <= kCrowd; ++number) {
    const std::string name = fmt::format("sim{}", number);
    agents.emplace_back(loop, settings_of_node(lab, name), name, tally);
    run_loop_for(loop, 4ms);
  }
  if (!eventually([&] { return run_loop_for(loop, 100ms), tally.connected >= kCrowd; })) {
    throw std::runtime_error(fmt::format("only {} agents connected", tally.connected));
  }
  double place = 0;
  for (SimulatedAgent& agent : agents) {
    agent.begin(place++ / kCrowd);
  }
  run_loop_for(loop, kSimulatedJob + 2 * kHeartbeat);

  const pid_t controller = lab.await_pid(lab.file("controller.pid"));
  const double before = cpu_seconds(controller);
  tally.start_milliseconds.clear();
  tally.ended = 0;
  run_loop_for(loop, kCrowdWatch);
  const double cores = (cpu_seconds(controller) - before) / to_seconds(kCrowdWatch);
  const auto peak = static_cast<double>(
      keyed_number(lab.read(fmt::format("/proc/{}/status", controller)), "VmHWM:").value());
  return {{"Controller's CPU with 1,000 agents", "core", {cores}, Goal{Goal::kEveryAtMost, 0.5}},
          {"Its peak memory", "MiB", {peak / 1024}, Goal{Goal::kEveryAtMost, 200}},
          {"Jobs recorded, of 50 a second submitted", "/s", {tally.ended / to_seconds(kCrowdWatch)}},
          {"From submission to a node's order", "ms", tally.start_milliseconds}};
}

}  // namespace bridle::test
