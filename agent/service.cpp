#include "agent/service.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "agent/checkpoint/images.h"
#include "agent/checkpoint/operations.h"
#include "agent/cluster/reconcile.h"
#include "agent/launch/scope.h"
#include "agent/lifecycle/shutdown.h"
#include "agent/lifecycle/strays.h"
#include "agent/scheduling/gang_scheduler.h"
#include "agent/scheduling/own_cores.h"
#include "agent/settings/load_settings.h"
#include "agent/steps/exec_step.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

constexpr auto kIdleCheck = std::chrono::seconds(10);
constexpr auto kStopPatience = std::chrono::seconds(3);
constexpr auto kStopCheck = std::chrono::milliseconds(2);
constexpr auto kWindDownCheck = std::chrono::milliseconds(20);
constexpr Duration kExpiryInterval = std::chrono::hours(1);
// Small, so that deadlines are served in between.
constexpr int64_t kExpiryBatch = 200;

// Its starter reads our standard error until it is closed.
Status leave_starter(const std::string& state_directory) {
  const auto log = open_file(state_directory + "/agent.log", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
  const Fd null = TRY(open_file("/dev/null", O_WRONLY));
  dup2(log ? log->get() : null.get(), STDERR_FILENO);
  return {};
}

void configure_guards(Api& api) {
  for (Guard* guard : api.guards.all()) {
    guard->configure();
  }
}

// For pam_bridle, which must know them while the agent is down.
Status list_operators(const Core& core) {
  return replace_file(core.instance.state_directory + "/operators",
                      fmt::format("{}\n", fmt::join(core.settings.access.operators, "\n")));
}

bool is_steady(const JobPtr& job) {
  return job->phase() == Phase::kQueued || job->phase() == Phase::kRunning ||
         (job->phase() == Phase::kEnding && !job->runtime.attempt.leader_gone);
}

}  // namespace

Status Service::run(const Loaded<Settings>& loaded) {
  TRY(server_.listen());
  tend_wal(api_.core);
  keep_ballast(api_.core);
  reconcile_from_now_on(api_.lifecycle);
  start_scheduling(api_.scheduler);
  api_.launcher.gpu_finder.configure();
  api_.launcher.health.configure();
  TRY(api_.guards.login.recover());
  TRY(api_.launcher.gpu_lock.recover());
  TRY(recover(api_.lifecycle));
  api_.core.node_changed.subscribe([this] { api_.launcher.gpu_lock.configure(); });
  // Before the controller hears of the node.
  api_.core.has_owner = api_.core.settings.owner.on;
  clear_abandoned_work_directories(api_.core);
  // Live jobs need an agent more than the node needs its cluster.
  if (Status joined = join_cluster(); !joined && api_.core.jobs.size() == 0) {
    return joined;
  }
  if (loaded.status) {
    api_.core.log.warn_if(keep_last_good(loaded.files, api_.core.instance.state_directory));
  }
  report_settings(loaded.status);
  if (loaded.status && !loaded.references.empty()) {
    api_.core.queries.run([references = loaded.references] { return check_references(references); },
                          [this](const Status& found) {
                            if (!found && !api_.settings_are_stale) {
                              report_settings(found);
                            }
                          });
  }
  watches_.push_back(watch_for_strays(api_.lifecycle));
  watches_.push_back(api_.core.loop.on_signal(SIGHUP, [this] { reload(); }));
  for (const int signal : {SIGTERM, SIGINT}) {
    watches_.push_back(api_.core.loop.on_signal(signal, [this] { on_stop_signal(); }));
  }
  watches_.push_back(api_.core.loop.on_signal(SIGPWR, [this] { shut_down(); }));
  apply_settings();
  if (options_.embedded) {
    TRY(leave_starter(api_.core.instance.state_directory));
    leave_if_idle(false);
  }
  malloc_trim(0);
  api_.core.log.info(fmt::format("listening on {}, with {} cgroups and the {} sampler",
                                 api_.core.instance.socket, api_.core.layout.is_hybrid() ? "hybrid" : "v2",
                                 api_.accounting.sampler->name()));
  sd_notify(0, "READY=1");
  TRY(api_.core.loop.run());
  clear_up();
  return {};
}

Status Service::join_cluster() {
  api_.join_fault.reset();
  if (!api_.core.settings.cluster.on) {
    return {};
  }
  if (api_.scheduler.topology.empty()) {
    record_steps(api_.core);
    read_topology(api_.scheduler);
  }
  api_.link = std::make_unique<Link>(
      api_.checkpoints, api_.scheduler,
      [this](const Call& call, Request request) { return handle_here(api_, call, std::move(request), {}); });
  Status opened = api_.link->open();
  if (!opened) {
    api_.link = nullptr;
    api_.join_fault = "the node is out of its cluster: " + opened.error().message;
  }
  return opened;
}

// One at a time, so that the settings in force and the copy that is kept are both the latest.
void Service::reload() {
  if (std::exchange(reloading_, true)) {
    reload_again_ = true;
    return;
  }
  sd_notify(0, "RELOADING=1");
  api_.core.queries.run(
      [this] {
        const Loaded<Settings> loaded = load_settings(api_.settings_source);
        const Status kept =
            loaded.status ? keep_last_good(loaded.files, api_.core.instance.state_directory) : Status();
        return std::tuple(loaded.result(), loaded.check(), kept);
      },
      [this](const std::tuple<Result<Settings>, Status, Status>& outcome) {
        const auto& [settings, checked, kept] = outcome;
        if (settings) {
          take_settings(*settings);
        }
        api_.settings_are_stale = !settings;
        report_settings(checked);
        if (settings) {
          api_.core.log.info("reloaded the settings");
        }
        api_.core.log.warn_if(kept);
        sd_notify(0, "READY=1");
        reloading_ = false;
        if (std::exchange(reload_again_, false)) {
          reload();
        }
      });
}

void Service::take_settings(Settings settings) {
  if (settings.sampler.bpf != api_.core.settings.sampler.bpf) {
    api_.core.log.warn("a change of bpf in [sampler] takes effect when the agent is restarted");
  }
  const bool may_join = !api_.link && !api_.core.stopping && (api_.core.settings_fault || api_.join_fault);
  const ClusterSettings& joined = api_.core.settings.cluster;
  if (ClusterSettings& wanted = settings.cluster;
      !may_join && (wanted.on != joined.on || wanted.name != joined.name || wanted.broker != joined.broker)) {
    api_.core.log.warn(
        "a change of the name or the broker in [cluster] takes effect when the agent is restarted");
    wanted = joined;
  }
  api_.core.settings = std::move(settings);
  api_.core.settings_fault.reset();
  if (may_join) {
    std::ignore = join_cluster();  // it leaves its error in join_fault
  }
  api_.launcher.gpu_finder.configure();
  api_.launcher.health.configure();
  apply_settings();
}

// In the log, and on the status line of `systemctl status`.
void Service::report_settings(const Status& checked) {
  std::vector<std::string> lines;
  if (!checked) {
    lines.push_back(checked.error().message);
  }
  if (api_.settings_are_stale) {
    lines.emplace_back(api_.core.settings_fault
                           ? "no new job starts until the settings are corrected and reloaded"
                           : "the old settings stay in force");
  }
  if (api_.join_fault) {
    lines.push_back(*api_.join_fault);
  }
  api_.core.log.warn(fmt::format("{}", fmt::join(lines, "\n")));
  for (std::string& line : lines) {
    line = printable(line.substr(0, line.find('\n')));
  }
  sd_notify(0, fmt::format("STATUS={}", fmt::join(lines, "; ")).c_str());
}

void Service::apply_settings() {
  api_.core.log.warn_if(api_.accounting.sampler->set_peak_sampling(api_.core.settings.sampler.memory_peaks));
  measure_capacity(api_.scheduler);
  api_.launcher.gpu_lock.configure();
  api_.launcher.parent_cgroups.review_totals();
  api_.core.log.warn_if(api_.core.settings_fault ? Status() : list_operators(api_.core));
  configure_guards(api_);
  review_room(api_.scheduler);
  metrics_.configure(api_.core.settings.metrics.file, api_.core.settings.metrics.interval);
  expire_records();
}

void Service::expire_records() {
  expiry_timer_ = {};
  discard_expired_images(api_.checkpoints);
  const Duration keep = api_.core.settings.records.keep;
  const auto expired = keep == Duration::max() ? 0 : api_.core.store.expire(time_now() - keep, kExpiryBatch);
  if (!expired) {
    api_.core.log.warn(expired.error().message);
  }
  const int64_t reruns = api_.core.store.expire_reruns(kExpiryBatch).value_or(0);
  const Duration pause = std::clamp<Duration>(std::min(keep, api_.core.settings.checkpoint.keep) / 4,
                                              std::chrono::seconds(1), kExpiryInterval);
  expiry_timer_ = api_.core.loop.after(
      expired == kExpiryBatch || reruns >= kExpiryBatch ? std::chrono::milliseconds(10) : pause,
      [this] { expire_records(); });
}

void Service::leave_if_idle(bool was_idle) {
  const bool idle =
      api_.core.jobs.size() == 0 && server_.connections() == 0 && !api_.core.settings.login.on && !api_.link;
  if (idle && was_idle) {
    stop();
  } else {
    leave_timer_ = api_.core.loop.after(kIdleCheck, [this, idle] { leave_if_idle(idle); });
  }
}

void Service::on_stop_signal() {
  if (api_.launcher.health.has(HealthCheck::kShutdown)) {
    return;
  }
  if (!api_.core.under_systemd || api_.core.jobs.size() == 0) {
    stop();
    return;
  }
  api_.core.workers.run(host_is_shutting_down,
                        [this](bool is_shutting_down) { is_shutting_down ? shut_down() : stop(); });
}

// The agent still listens meanwhile, since a job that saves itself may call it.
void Service::shut_down() {
  if (api_.core.stopping || api_.launcher.health.has(HealthCheck::kShutdown)) {
    return;
  }
  api_.launcher.health.set(HealthCheck::kShutdown, fail("the host is shutting down"));
  const Duration patience = api_.core.settings.checkpoint.timeout + api_.core.settings.preemption.grace;
  sd_notify(0,
            fmt::format("STATUS=Saving jobs\nEXTEND_TIMEOUT_USEC={}", (patience + kStopPatience * 2).count())
                .c_str());
  stop_when_wound_down(instant_now() + patience);
}

void Service::stop_when_wound_down(Instant deadline) {
  if (wind_down(api_.lifecycle) || instant_now() >= deadline) {
    // A turn of the loop later, so that the controller hears of the last job.
    leave_timer_ = api_.core.loop.after(kWindDownCheck, [this] { stop(); });
  } else {
    leave_timer_ = api_.core.loop.after(kWindDownCheck, [this, deadline] { stop_when_wound_down(deadline); });
  }
}

void Service::stop() {
  metrics_.configure(std::nullopt, {});
  if (std::exchange(api_.core.stopping, true)) {
    return;
  }
  sd_notify(0, "STOPPING=1");
  server_.stop_listening();
  configure_guards(api_);
  review_gangs(api_.scheduler);
  stop_when_quiet(instant_now() + kStopPatience);
}

// A successor could finish whatever is under way, but there may not be one.
void Service::stop_when_quiet(Instant deadline) {
  const auto jobs = api_.core.jobs.all();
  const bool quiet = !api_.core.workers.busy() && !api_.core.queries.busy() && !notifier_.busy() &&
                     std::all_of(jobs.begin(), jobs.end(), is_steady);
  if (quiet || instant_now() >= deadline) {
    api_.core.loop.quit();
  } else {
    leave_timer_ = api_.core.loop.after(kStopCheck, [this, deadline] { stop_when_quiet(deadline); });
  }
}

void Service::clear_up() {
  if (api_.link) {
    api_.link->close();
  }
  api_.core.log.warn_if(save_before_exit(api_.core));
  watches_.clear();
  metrics_.remove();
  api_.launcher.parent_cgroups.release_unused_now();
  if (api_.core.jobs.size() > 0) {
    api_.core.log.info(fmt::format("stopped; live jobs left for the next agent: {}", api_.core.jobs.size()));
    return;
  }
  api_.launcher.gpu_lock.open_all();
  // A service is likely to be restarted, and clients wait a little only for a socket that is there.
  if (std::getenv("NOTIFY_SOCKET") == nullptr) {
    server_.remove_socket();
  }
  if (!api_.core.workers.busy() && !api_.core.queries.busy()) {
    api_.accounting.sampler->dismantle();
  }
  api_.core.log.info("stopped");
}

}  // namespace bridle::agent
