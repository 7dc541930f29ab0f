// bridle-controller: decides who runs where. The agents enforce it, whether or not the controller is there.
#include <sys/file.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <random>

#include "common/base/files.h"
#include "common/settings/cluster_values.h"
#include "controller/backup.h"
#include "controller/cluster.h"
#include "controller/settings_keeper.h"
#include "controller/setup/setup.h"
#include "controller/simulate/simulate.h"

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
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string name = words[index].substr(0, words[index].find('='));
    std::string* value = name == "--config"      ? &options.config
                         : name == "--state-dir" ? &options.state_directory
                                                 : nullptr;
    if (words[index] == "--check") {
      options.check = true;
    } else if (value != nullptr && name != words[index]) {
      *value = words[index].substr(name.size() + 1);
    } else if (value != nullptr && index + 1 < words.size()) {
      *value = words[++index];
    } else if (!words[index].starts_with('-')) {
      options.operands.push_back(words[index]);
    } else {
      return std::nullopt;
    }
  }
  const auto& operands = options.operands;
  const bool is_about_the_store =
      operands.size() == 2 && (operands[0] == "backup" || operands[0] == "restore") && !options.check;
  return operands.empty() || is_about_the_store ? std::optional(options) : std::nullopt;
}

void read_letters(Cluster& cluster, SettingsKeeper& keeper, std::span<Broker::Letter> letters) {
  for (auto& [node, message] : letters) {
    if (auto* report = std::get_if<Report>(&message)) {
      hear_report(cluster, node, std::move(*report));
    } else if (auto* question = std::get_if<Question>(&message)) {
      std::holds_alternative<DoctorRequest>(question->request) ? keeper.diagnose(node, question->number)
                                                               : hear_question(cluster, node, *question);
    } else if (auto* answer = std::get_if<Answer>(&message)) {
      hear_answer(cluster, node, std::move(*answer));
    } else if (const auto* replay = std::get_if<Replay>(&message)) {
      hear_replay(cluster, node, *replay);
    } else if (const auto* hello = std::get_if<Hello>(&message)) {
      hear_hello(cluster, node, *hello);
    }
  }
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
  sigset_t handled;
  sigemptyset(&handled);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ}) {
    sigaddset(&handled, signal);
  }
  sigprocmask(SIG_BLOCK, &handled, nullptr);
  const Fd lock = TRY(claim_state(options.state_directory));
  JobStore store =
      TRY(JobStore::open(fmt::format("{}/{}", options.state_directory, kStoreName), kClusterPrefix));
  TRY(store.make_durable());
  EventLoop loop = TRY(EventLoop::create());
  Cluster cluster{.log = log,
                  .session = fmt::format("{:08x}", std::random_device()()),
                  .settings = std::move(settings),
                  .store = std::move(store),
                  .loop = std::move(loop)};
  TRY(recover(cluster));
  SettingsKeeper keeper(cluster, options.config, options.state_directory);
  const Broker::Listener listener{[&](std::span<Broker::Letter> letters) {
                                    run_round(cluster, [&] { read_letters(cluster, keeper, letters); });
                                  },
                                  [&] { begin_resync(cluster); }};
  cluster.broker = TRY(
      Broker::open(cluster.loop, &cluster.log, cluster.settings.broker, Broker::from_node("*"), listener));
  const std::array signals{cluster.loop.on_signal(SIGHUP, [&] { keeper.reload(); }),
                           cluster.loop.on_signal(SIGINT, [&] { cluster.loop.quit(); }),
                           cluster.loop.on_signal(SIGTERM, [&] { cluster.loop.quit(); })};
  keeper.start(loaded);
  keep_ticking(cluster);
  log.info(fmt::format("started, with {} live jobs", cluster.jobs.size()));
  sd_notify(0, "READY=1");
  TRY(cluster.loop.run());
  return cluster.stored;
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
