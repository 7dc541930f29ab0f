// bridle-controller: decides who runs where. The agents enforce it, whether or not the controller is there.
#include <sys/file.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "common/text/command_line.h"
#include "common/util/files.h"
#include "controller/service/service.h"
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
  --name NAME       what `bridle nodes` calls it (default: the host's name)
  --check           check the settings and exit
  --version, --help

SIGHUP reloads the settings, apart from [broker] and [store].

bridle-controller backup FILE [--config FILE] [--state-dir DIR]
  Copies the whole store, while the controller runs or not.
bridle-controller restore FILE [--config FILE] [--state-dir DIR]
  Puts such a copy in the store's place, in SQLite or PostgreSQL, while the controllers are stopped.

{}
{})";

constexpr const char* kUsualSettingsFile = "/etc/bridle/controller.toml";

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return {name.data(), std::strcspn(name.data(), ".")};
}

struct Options {
  std::string config = kUsualSettingsFile;
  std::string name = host_name();
  std::string state_directory = "/var/lib/bridle-controller";
  bool check = false;
  std::vector<std::string> operands;
};

std::optional<Options> parse_options(std::span<const std::string> words) {
  Options options;
  CLI::App parser;
  parser.add_option("--config", options.config)->take_last();
  parser.add_option("--state-dir", options.state_directory)->take_last();
  parser.add_option("--name", options.name)->take_last();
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

Result<Fd> claim_state(const std::string& directory) {
  umask(077);
  std::error_code ignored;
  std::filesystem::create_directories(directory, ignored);
  Fd lock = TRY(open_file(directory + "/lock", O_RDWR | O_CREAT, 0600));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return fail("a controller is using {}; stop it first", directory);
  }
  return lock;
}

// The settings say where the store is. A host that has none can still have a store.
Result<StorePlace> find_store(const Options& options, const Log& log) {
  Service service{.log = log, .settings_file = options.config, .state_directory = options.state_directory};
  const bool has_settings = options.config != kUsualSettingsFile || access(options.config.c_str(), F_OK) == 0;
  TRY(has_settings ? load_settings(service) : Status());
  return StorePlace{options.state_directory, service.settings.store.postgres};
}

Status back_up_or_restore(const Options& options, const Log& log) {
  const std::string& file = options.operands.back();
  const bool restores = options.operands.front() == "restore";
  const StorePlace place = TRY(find_store(options, log));
  const Fd lock = restores ? TRY(claim_state(options.state_directory)) : Fd();
  // Or else a lock that root has made would keep the service's own user out.
  if (struct stat status{}; restores && stat(options.state_directory.c_str(), &status) == 0) {
    std::ignore = fchown(lock.get(), status.st_uid, status.st_gid);
  }
  const std::string said = TRY((restores ? restore_backup : back_up)(place, file));
  fmt::print("{}\n", said);
  return {};
}

int exit_status_for(const Status& done, const Log& log) {
  log.warn_if(done);
  return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int check_or_serve(const Options& options, const Log& log) {
  if (options.check) {
    const Status checked = load_controller_settings(options.config).check();
    return exit_status_for(checked.map([&] { log.info("the settings are valid"); }), log);
  }
  Service service{log, options.name, options.config, options.state_directory};
  const Status loaded = load_settings(service);
  const Status served =
      loaded.and_then([&] { return claim_state(options.state_directory); }).and_then([&](const Fd& /*lock*/) {
        return serve_cluster(service);
      });
  const int status = exit_status_for(served, log);
  // The unit does not restart after this status, since another try would end the same way.
  return !loaded || (!served && served.error().code == EINVAL) ? EX_CONFIG : status;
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
                                   : exit_status_for(back_up_or_restore(*options, log), log);
}

}  // namespace
}  // namespace bridle::controller

// No exit handlers, since the broker's threads may still be closing.
int main(int argc, char** argv) {
  const int status = bridle::controller::run(std::vector<std::string>(argv + std::min(argc, 1), argv + argc));
  std::fflush(nullptr);
  _exit(status);
}
