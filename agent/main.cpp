#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sysexits.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "agent/launch/scope.h"
#include "agent/service.h"
#include "agent/settings/load_settings.h"
#include "common/text/command_line.h"
#include "common/util/locations.h"

namespace bridle::agent {
namespace {

constexpr int kExitUsage = 2;
constexpr int kOwnNice = -5;
constexpr int kBadSettings = -1;  // as an Error's code, unlike any errno

constexpr std::string_view kUsage = R"(Usage: bridled [OPTIONS]

Holds this node's jobs to their limits. It runs in the foreground, as root.

  --config FILE     the settings, with drop-ins beside them (default {})
  --state-dir DIR   where jobs are stored (default {})
  --socket PATH     where to listen (default {})
  --check           check the settings and exit
  --version, --help

SIGHUP reloads the settings. SIGTERM stops the agent and leaves its jobs running.
SIGPWR, or SIGTERM while systemd shuts the host down, first saves or ends them.
)";

enum class Task { kServe, kCheck, kHelp, kVersion, kMisuse };

Task parse_arguments(int count, char** arguments, ServiceOptions& options) {
  CLI::App parser;
  const auto not_empty = [](const std::string& value) { return value.empty() ? "it is empty" : ""; };
  const auto* config = parser.add_option("--config", options.settings.file)->check(not_empty)->take_last();
  parser.add_option("--state-dir", options.state_directory)->check(not_empty)->take_last();
  parser.add_option("--socket", options.socket)->check(not_empty)->take_last();
  parser.add_flag("--embedded", options.embedded);
  const auto* check = parser.add_flag("--check");
  const auto* version = parser.add_flag("--version");
  parser.set_help_flag();
  const auto* help = parser.add_flag("-h,--help");
  if (const Status parsed =
          parse_words(parser, std::vector<std::string>(arguments + std::min(count, 1), arguments + count));
      !parsed) {
    fmt::print(stderr, "bridled: {}\n", parsed.error().message);
    return Task::kMisuse;
  }
  options.settings.required = !config->empty();
  return !help->empty()      ? Task::kHelp
         : !version->empty() ? Task::kVersion
         : !check->empty()   ? Task::kCheck
                             : Task::kServe;
}

void prepare_process() {
  block_signals({SIGHUP, SIGINT, SIGTERM, SIGPWR, SIGPIPE, SIGXFSZ});
  // If it was inherited as ignored, spawned jobs would leave no zombie to read.
  std::ignore = std::signal(SIGCHLD, SIG_DFL);
  // Runtimes such as Java's size themselves by reading their cgroup. Private files are given their own mode.
  umask(022);
  // An arena for each worker would cost more memory than the workers' brief calls gain from it.
  mallopt(M_ARENA_MAX, 1);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // Deadlines fall due when jobs have every CPU busy.
  setpriority(PRIO_PROCESS, 0, std::min(getpriority(PRIO_PROCESS, 0), kOwnNice));
}

struct ChosenSampler {
  std::unique_ptr<Sampler> sampler;
  std::optional<std::string> why_not_bpf;
};

ChosenSampler choose_sampler(const Instance& instance, const SamplerSettings& settings, const Log& log) {
  const PinPlace place{.instance = instance.id, .private_mount = instance.state_directory + "/bpf"};
  auto bpf = settings.bpf ? open_bpf_sampler(place) : fail("BPF is turned off; set bpf = true in [sampler]");
  if (bpf) {
    return {.sampler = std::move(*bpf)};
  }
  remove_bpf_pins(place);
  log.warn("measuring from /proc: " + bpf.error().message);
  return {.sampler = open_proc_sampler(), .why_not_bpf = bpf.error().message};
}

bool has_live_jobs(JobStore& store) {
  return store.live_jobs().map([](const auto& jobs) { return !jobs.empty(); }).value_or(true);
}

// Its code tells `run` that another try would end the same way.
Failure refuse_settings(const Loaded<Settings>& loaded) {
  return Failure(Error{loaded.status.error().message, kBadSettings});
}

struct ChosenSettings {
  Settings settings;
  std::optional<std::string> fault;
};

// No time limit acts without an agent, so a mistake in the settings stops only one that has nothing to hold.
Result<ChosenSettings> choose_settings(const Loaded<Settings>& loaded, const ServiceOptions& options,
                                       JobStore& store) {
  if (loaded.status) {
    return ChosenSettings{loaded.settings};
  }
  const bool is_needed = has_live_jobs(store);
  // Nobody reads the log of an embedded agent, but its starter shows why it gave up.
  if (const auto copy = read_last_good(options.state_directory); copy && (is_needed || !options.embedded)) {
    if (auto last_good = parse_settings(*copy).result()) {
      return ChosenSettings{std::move(*last_good)};
    }
  }
  if (!is_needed) {
    return refuse_settings(loaded);
  }
  return ChosenSettings{salvage(loaded.settings),
                        "the agent's settings have a mistake, which `bridled --check` shows"};
}

Status serve(const ServiceOptions& options, const Loaded<Settings>& loaded, const Log& log) {
  if (!loaded.status && access((options.state_directory + "/jobs.db").c_str(), F_OK) != 0) {
    return refuse_settings(loaded);
  }
  if (geteuid() != 0) {
    return fail(
        "the agent manages cgroups, so it must run as root; start it with sudo or as bridled.service");
  }
  prepare_process();
  TRY(socket_address(std::filesystem::absolute(options.socket)));
  HelperProgram helper = TRY(HelperProgram::find("bridle-helper"));
  const cgroup::Layout layout = TRY(cgroup::Layout::discover());
  const cgroup::Position position = TRY(layout.position_of(getpid()));
  Instance instance = TRY(claim_instance(options.state_directory, options.socket, options.embedded));
  TRY(check_socket_is_free(instance.socket));
  NodeStore store = TRY(NodeStore::open(instance.state_directory + "/jobs.db"));
  auto [settings, settings_fault] = TRY(choose_settings(loaded, options, store));
  EventLoop loop = TRY(EventLoop::create());
  ChosenSampler chosen = choose_sampler(instance, settings.sampler, log);

  Core core{.instance = std::move(instance),
            .log = log,
            .layout = layout,
            .own_position = position,
            .under_systemd = host_runs_systemd(),
            .settings = std::move(settings),
            .settings_fault = std::move(settings_fault),
            .store = std::move(store),
            .loop = std::move(loop)};
  Launcher launcher{core, std::move(helper)};
  Accounting accounting{core, std::move(chosen.sampler), chosen.why_not_bpf};
  Lifecycle lifecycle{core, launcher, accounting, [&](const AllocationOrder& order) {
                        return allocate(launcher, *accounting.sampler, order);
                      }};
  Checkpoints checkpoints(lifecycle, HelperProgram::find("bridle-checkpoint"));
  Scheduler scheduler{core, lifecycle};
  Guards guards(lifecycle);
  Api api{core,      launcher, accounting,       lifecycle,     checkpoints,
          scheduler, guards,   options.settings, !loaded.status};
  Status served = Service(api, options).run(loaded);
  if (!served && !has_live_jobs(core.store)) {
    accounting.sampler->dismantle();
  }
  // A worker that is stuck in the kernel still uses these. The broker's threads may still be closing, too.
  // A checkpoint operation outlives the agent, and holds its job until then.
  const bool is_saving =
      checkpoints.operations > 0 || std::ranges::any_of(core.jobs.all(), [](const JobPtr& job) {
        return job->runtime.attempt.operation.has_value();
      });
  if (core.workers.busy() || core.queries.busy() || api.link || is_saving) {
    log.warn_if(served);
    _exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  return served;
}

int run(int count, char** arguments) {
  ServiceOptions options{.settings = {.file = std::string(kDefaultConfig), .required = false},
                         .state_directory = std::string(kDefaultStateDirectory),
                         .socket = std::string(kDefaultSocket)};
  const Task task = parse_arguments(count, arguments, options);
  if (task == Task::kHelp || task == Task::kMisuse) {
    fmt::print(task == Task::kHelp ? stdout : stderr, kUsage, kDefaultConfig, kDefaultStateDirectory,
               kDefaultSocket);
    return task == Task::kHelp ? EXIT_SUCCESS : kExitUsage;
  }
  if (task == Task::kVersion) {
    fmt::print("bridled {}\n", BRIDLE_VERSION);
    return EXIT_SUCCESS;
  }
  const Log log(!options.embedded);
  const Loaded<Settings> loaded = load_settings(options.settings);
  const Status done = task == Task::kCheck ? loaded.check().map([&] { log.info("the settings are valid"); })
                                           : serve(options, loaded, log);
  log.warn_if(done);
  return done ? EXIT_SUCCESS : done.error().code == kBadSettings ? EX_CONFIG : EXIT_FAILURE;
}

}  // namespace
}  // namespace bridle::agent

int main(int argc, char** argv) { return bridle::agent::run(argc, argv); }
