// bridle-controller: decides who runs where. The agents enforce it, whether or not the controller is there.
#include <sys/file.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <random>

#include "common/config/cluster_values.h"
#include "common/rpc/broker.h"
#include "common/text/command_line.h"
#include "common/util/files.h"
#include "controller/api/settings_keeper.h"
#include "controller/rounds/reports.h"
#include "controller/rounds/resync.h"
#include "controller/setup/setup.h"
#include "controller/simulate/simulate.h"
#include "controller/store/backup.h"

namespace bridle::controller {
namespace {

constexpr int kExitUsage = 2;
constexpr std::string_view kUsage = R"(Usage: bridle-controller [OPTIONS]
Queues and places a cluster's jobs. It runs in the foreground, and needs no privilege.

  --config FILE     the settings (default /etc/bridle/controller.toml)
  --state-dir DIR   where jobs are stored (default /var/lib/bridle-controller)
  --check           check the settings and exit
  --version, --help

SIGHUP reloads the settings, apart from [broker].

bridle-controller backup FILE [--state-dir DIR]
  Copies the whole store, while the controller runs or not.
bridle-controller restore FILE [--state-dir DIR]
  Puts such a copy in the store's place, while the controller is stopped.

{}
{})";

struct Options {
  std::string config = "/etc/bridle/controller.toml";
  std::string state_directory = "/var/lib/bridle-controller";
  bool check = false;
  std::vector<std::string> operands;
};

std::optional<Options> parse_options(std::span<const std::string> words) {
  Options options;
  CLI::App parser;
  parser.add_option("--config", options.config)->take_last();
  parser.add_option("--state-dir", options.state_directory)->take_last();
  parser.add_flag("--check", options.check);
  parser.add_option("operands", options.operands);
  if (!parse_words(parser, words)) {
    return std::nullopt;
  }
  const auto& operands = options.operands;
  const bool is_about_the_store =
      operands.size() == 2 && (operands[0] == "backup" || operands[0] == "restore") && !options.check;
  return operands.empty() || is_about_the_store ? std::optional(options) : std::nullopt;
}

void dispatch_messages(Api& api, SettingsKeeper& keeper, std::span<Broker::Message> messages) {
  Cluster& cluster = api.cluster;
  for (auto& [node, message] : messages) {
    if (auto* report = std::get_if<Report>(&message)) {
      on_report(cluster, node, std::move(*report));
    } else if (auto* rpc = std::get_if<RpcRequest>(&message)) {
      std::holds_alternative<DoctorRequest>(rpc->request) ? keeper.diagnose(node, rpc->number)
                                                          : on_request(api, node, *rpc);
    } else if (auto* response = std::get_if<RpcResponse>(&message)) {
      api.client.on_response(node, std::move(*response));
    } else if (const auto* replay = std::get_if<Replay>(&message)) {
      on_replay(cluster, node, *replay);
    } else if (const auto* hello = std::get_if<Hello>(&message)) {
      on_hello(cluster, node, *hello);
    } else {
      cluster.log.warn(node + " sent a message that is not meant for the controller");
    }
  }
}

void keep_ticking(Api& api, Watch& timer) {
  timer = api.cluster.loop.after(std::chrono::seconds(1), [&api, &timer] {
    run_round(api.cluster, [&] {
      api.client.repeat();
      api.server.forget_old_requests();
      do_upkeep(api.cluster);
    });
    keep_ticking(api, timer);
  });
}

Result<Fd> claim_state(const std::string& directory) {
  umask(077);
  std::error_code ignored;
  std::filesystem::create_directories(directory, ignored);
  Fd lock = TRY(open_file(directory + "/lock", O_RDWR | O_CREAT, 0600));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return fail("another controller uses {}; stop it, or choose another --state-dir", directory);
  }
  return lock;
}

Status serve_cluster(const Options& options, const Loaded<ControllerSettings>& loaded,
                     ControllerSettings settings, const Log& log) {
  block_signals({SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ});
  const Fd lock = TRY(claim_state(options.state_directory));
  ClusterStore store = TRY(ClusterStore::open(fmt::format("{}/{}", options.state_directory, kStoreName)));
  TRY(store.make_durable());
  EventLoop loop = TRY(EventLoop::create());
  std::unique_ptr<Broker> broker;
  const auto publish = [&](const std::string& node, std::shared_ptr<const ClusterMessage> message) {
    broker->publish(Broker::to_node(node), std::move(message));
  };
  Cluster cluster{log, settings, store, loop, publish, fmt::format("{:08x}", std::random_device()())};
  TRY(recover(cluster));
  Api api(cluster);
  SettingsKeeper keeper(api, settings, options.config, options.state_directory);
  const Broker::Listener listener{[&](std::span<Broker::Message> messages) {
                                    run_round(cluster, [&] { dispatch_messages(api, keeper, messages); });
                                  },
                                  [&] { begin_resync(cluster); }};
  broker = TRY(Broker::open(loop, &log, settings.broker, Broker::from_node("*"), listener));
  cluster.broker_session = broker->session();
  const std::array signals{cluster.loop.on_signal(SIGHUP, [&] { keeper.reload(); }),
                           cluster.loop.on_signal(SIGINT, [&] { cluster.loop.quit(); }),
                           cluster.loop.on_signal(SIGTERM, [&] { cluster.loop.quit(); })};
  keeper.start(loaded);
  Watch tick;
  keep_ticking(api, tick);
  log.info(fmt::format("started, with {} live jobs", cluster.jobs.size()));
  sd_notify(0, "READY=1");
  TRY(cluster.loop.run());
  return cluster.store.status();
}

Status back_up_or_restore(const Options& options) {
  const std::string& file = options.operands.back();
  const bool restores = options.operands.front() == "restore";
  const Fd lock = restores ? TRY(claim_state(options.state_directory)) : Fd();
  // Or else a lock that root has made would keep the service's own user out.
  if (struct stat status{}; restores && stat(options.state_directory.c_str(), &status) == 0) {
    std::ignore = fchown(lock.get(), status.st_uid, status.st_gid);
  }
  const std::string said = TRY((restores ? restore_backup : back_up)(options.state_directory, file));
  fmt::print("{}\n", said);
  return {};
}

int exit_status_for(const Status& done, const Log& log) {
  log.warn_if(done);
  return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int check_or_serve(const Options& options, const Log& log) {
  const auto loaded = load_controller_settings(options.config);
  if (options.check) {
    return exit_status_for(loaded.check().map([&] { log.info("the settings are valid"); }), log);
  }
  const auto last_good = loaded.status ? std::nullopt : read_last_good(options.state_directory);
  auto settings = last_good ? parse_controller_settings(*last_good).result() : loaded.result();
  if (!settings || !check_broker_files(settings->broker)) {
    // The unit does not restart after this status, since another try would end the same way.
    log.warn_if(loaded.status);
    return EX_CONFIG;
  }
  return exit_status_for(serve_cluster(options, loaded, std::move(*settings), log), log);
}

int run(std::span<const std::string> words) {
  const std::string first = words.empty() ? "" : words.front();
  const auto options = parse_options(words);
  if (first == "--version") {
    fmt::print("bridle-controller {}\n", BRIDLE_VERSION);
    return EXIT_SUCCESS;
  }
  const bool simulates = first == "simulate";
  if (const bool is_asked = std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0;
      is_asked || (!options && !simulates && !is_setup_verb(first))) {
    fmt::print(is_asked ? stdout : stderr, kUsage, setup_usage(), simulator::simulate_usage());
    return is_asked ? EXIT_SUCCESS : kExitUsage;
  }
  const Log log(true);
  if (simulates || !options) {
    return exit_status_for(simulates ? simulator::simulate(words.subspan(1)) : set_up(words), log);
  }
  return options->operands.empty() ? check_or_serve(*options, log)
                                   : exit_status_for(back_up_or_restore(*options), log);
}

}  // namespace
}  // namespace bridle::controller

// No exit handlers, since the broker's threads may still be closing.
int main(int argc, char** argv) {
  const int status = bridle::controller::run(std::vector<std::string>(argv + std::min(argc, 1), argv + argc));
  std::fflush(nullptr);
  _exit(status);
}
