#include "agent/service.h"

#include <fmt/format.h>
#include <malloc.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "agent/checkpoints/images.h"
#include "agent/cluster/link.h"
#include "agent/cluster/saved_parts.h"
#include "agent/guards/login_guard.h"
#include "agent/guards/notifier.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/recovery.h"
#include "agent/jobs/rota.h"
#include "agent/jobs/shutdown.h"
#include "agent/jobs/strays.h"
#include "agent/launch/scope.h"
#include "agent/metrics.h"
#include "agent/settings/load_settings.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace bridle {
namespace {

constexpr auto kIdleCheck = std::chrono::seconds(10);
constexpr auto kStopPatience = std::chrono::seconds(3);
constexpr auto kStopCheck = std::chrono::milliseconds(2);
constexpr auto kWindDownCheck = std::chrono::milliseconds(20);
// The most that a power cut can lose, of what nobody has waited to see on disk.
constexpr auto kSyncDelay = std::chrono::milliseconds(500);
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

// A failure is left for the store's own writes to report.
void fold_log_soon(Node& node) {
  if (!node.stopping && !std::exchange(node.chores.folding_log, true)) {
    node.errands.run([path = node.store.path()] { return Database::fold_log(path); },
                     [&node](const Status& /*folded*/) { node.chores.folding_log = false; });
  }
}

void sync_log_soon(Node& node) {
  if (!node.chores.sync_log) {
    node.chores.sync_log = node.loop.after(kSyncDelay, [&node] {
      when_durable(node, [] {});
      node.chores.sync_log = {};
    });
  }
}

void configure_guards(const Node& node) {
  for (const auto& guard : node.guards) {
    guard->configure();
  }
}

bool is_steady(const JobPtr& job) {
  return job->phase() == Phase::kQueued || job->phase() == Phase::kRunning ||
         (job->phase() == Phase::kEnding && !job->life.attempt.leader_gone);
}

}  // namespace

Status Service::run(const Loaded<Settings>& loaded) {
  TRY(server_.listen());
  node_.store.database().tend_log_elsewhere(
      [&node = node_](bool is_long) { is_long ? fold_log_soon(node) : sync_log_soon(node); });
  keep_ballast(node_);
  node_.health.configure();
  node_.notifier = std::make_shared<Notifier>(node_);
  node_.login = std::make_shared<LoginGuard>(node_);
  node_.guards = {make_cpu_guard(node_), make_pressure_guard(node_), make_idle_guard(node_), node_.login};
  TRY(node_.login->recover());
  TRY(recover(node_));
  // Live jobs need an agent more than the node needs its cluster.
  if (Status joined = join_cluster(); !joined && node_.jobs.size() == 0) {
    return joined;
  }
  if (loaded.status) {
    node_.log.warn_if(keep_last_good(loaded.files, node_.instance.state_directory));
  }
  report_settings(loaded.status);
  if (loaded.status && !loaded.references.empty()) {
    node_.errands.run([references = loaded.references] { return check_references(references); },
                      [this](const Status& found) {
                        if (!found && !node_.settings_are_stale) {
                          report_settings(found);
                        }
                      });
  }
  watches_.push_back(watch_for_strays(node_));
  watches_.push_back(node_.loop.on_signal(SIGHUP, [this] { reload(); }));
  for (const int signal : {SIGTERM, SIGINT}) {
    watches_.push_back(node_.loop.on_signal(signal, [this] { on_stop_signal(); }));
  }
  watches_.push_back(node_.loop.on_signal(SIGPWR, [this] { shut_down(); }));
  apply_settings();
  if (options_.embedded) {
    TRY(leave_starter(node_.instance.state_directory));
    leave_if_idle(false);
  }
  malloc_trim(0);
  node_.log.info(fmt::format("listening on {}, with {} cgroups and the {} sampler", node_.instance.socket,
                             node_.layout.is_hybrid() ? "hybrid" : "v2", node_.sampler->name()));
  sd_notify(0, "READY=1");
  TRY(node_.loop.run());
  clear_up();
  return {};
}

Status Service::join_cluster() {
  node_.join_fault.reset();
  if (!node_.settings.cluster.on) {
    return {};
  }
  node_.link = std::make_shared<Link>(node_);
  Status opened = node_.link->open();
  if (opened) {
    watch_saved_parts(node_);
  } else {
    node_.link = nullptr;
    node_.join_fault = "the node is out of its cluster: " + opened.error().message;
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
  node_.errands.run(
      [&node = node_] {
        const Loaded<Settings> loaded = load_settings(node.settings_source);
        const Status kept =
            loaded.status ? keep_last_good(loaded.files, node.instance.state_directory) : Status();
        return std::tuple(loaded.result(), loaded.check(), kept);
      },
      [this](const std::tuple<Result<Settings>, Status, Status>& outcome) {
        const auto& [settings, checked, kept] = outcome;
        if (settings) {
          take_settings(*settings);
        }
        node_.settings_are_stale = !settings;
        report_settings(checked);
        if (settings) {
          node_.log.info("reloaded the settings");
        }
        node_.log.warn_if(kept);
        sd_notify(0, "READY=1");
        reloading_ = false;
        if (std::exchange(reload_again_, false)) {
          reload();
        }
      });
}

void Service::take_settings(Settings settings) {
  if (settings.sampler.bpf != node_.settings.sampler.bpf) {
    node_.log.warn("a change of bpf in [sampler] takes effect when the agent is restarted");
  }
  const bool may_join = !node_.link && !node_.stopping && (node_.settings_fault || node_.join_fault);
  const ClusterSettings& joined = node_.settings.cluster;
  if (ClusterSettings& wanted = settings.cluster;
      !may_join && (wanted.on != joined.on || wanted.name != joined.name || wanted.broker != joined.broker)) {
    node_.log.warn(
        "a change of the name or the broker in [cluster] takes effect when the agent is restarted");
    wanted = joined;
  }
  node_.settings = std::move(settings);
  node_.settings_fault.reset();
  if (may_join) {
    std::ignore = join_cluster();  // it leaves its error in join_fault
  }
  node_.health.configure();
  apply_settings();
}

// In the log, and on the status line of `systemctl status`.
void Service::report_settings(const Status& checked) {
  std::vector<std::string> lines;
  if (!checked) {
    lines.push_back(checked.error().message);
  }
  if (node_.settings_are_stale) {
    lines.emplace_back(node_.settings_fault
                           ? "no new job starts until the settings are corrected and reloaded"
                           : "the old settings stay in force");
  }
  if (node_.join_fault) {
    lines.push_back(*node_.join_fault);
  }
  node_.log.warn(fmt::format("{}", fmt::join(lines, "\n")));
  for (std::string& line : lines) {
    line = printable(line.substr(0, line.find('\n')));
  }
  sd_notify(0, fmt::format("STATUS={}", fmt::join(lines, "; ")).c_str());
}

void Service::apply_settings() {
  node_.log.warn_if(node_.sampler->set_peak_sampling(node_.settings.sampler.memory_peaks));
  measure_capacity(node_);
  configure_guards(node_);
  review_room(node_);
  publish_metrics();
  expire_records();
}

void Service::publish_metrics() {
  metrics_timer_ = {};
  const auto& file = node_.settings.metrics.file;
  if (node_.stopping || writing_metrics_) {
    return;
  }
  // Or else its last figures would be reported for ever.
  if (const auto old = std::exchange(metrics_file_, file); old && old != file) {
    unlink(old->c_str());
  }
  if (!file) {
    return;
  }
  writing_metrics_ = true;
  write_metrics(node_, *file, [this](const Status& written) {
    writing_metrics_ = false;
    if (!std::exchange(metrics_failed_, !written)) {
      node_.log.warn_if(written);
    }
    metrics_timer_ = node_.loop.after(node_.settings.metrics.interval, [this] { publish_metrics(); });
  });
}

void Service::expire_records() {
  expiry_timer_ = {};
  discard_expired_images(node_);
  const Duration keep = node_.settings.records.keep;
  const auto expired = keep == Duration::max() ? 0 : node_.store.expire(time_now() - keep, kExpiryBatch);
  if (!expired) {
    node_.log.warn(expired.error().message);
  }
  const int64_t reruns = node_.store.expire_reruns(kExpiryBatch).value_or(0);
  const Duration pause = std::clamp<Duration>(std::min(keep, node_.settings.checkpoint.keep) / 4,
                                              std::chrono::seconds(1), kExpiryInterval);
  expiry_timer_ = node_.loop.after(
      expired == kExpiryBatch || reruns >= kExpiryBatch ? std::chrono::milliseconds(10) : pause,
      [this] { expire_records(); });
}

void Service::leave_if_idle(bool was_idle) {
  const bool idle =
      node_.jobs.size() == 0 && server_.connections() == 0 && !node_.settings.login.on && !node_.link;
  if (idle && was_idle) {
    stop();
  } else {
    leave_timer_ = node_.loop.after(kIdleCheck, [this, idle] { leave_if_idle(idle); });
  }
}

void Service::on_stop_signal() {
  if (node_.health.has(HealthCheck::kShutdown)) {
    return;
  }
  if (!node_.under_systemd || node_.jobs.size() == 0) {
    stop();
    return;
  }
  node_.workers.run(host_is_shutting_down,
                    [this](bool is_shutting_down) { is_shutting_down ? shut_down() : stop(); });
}

// The agent still listens meanwhile, since a job that saves itself may call it.
void Service::shut_down() {
  if (node_.stopping || node_.health.has(HealthCheck::kShutdown)) {
    return;
  }
  node_.health.set(HealthCheck::kShutdown, fail("the host is shutting down"));
  const Duration patience = node_.settings.checkpoint.timeout + node_.settings.preemption.grace;
  sd_notify(0,
            fmt::format("STATUS=Saving jobs\nEXTEND_TIMEOUT_USEC={}", (patience + kStopPatience * 2).count())
                .c_str());
  stop_when_wound_down(instant_now() + patience);
}

void Service::stop_when_wound_down(Instant deadline) {
  if (wind_down(node_) || instant_now() >= deadline) {
    // A turn of the loop later, so that the controller hears of the last job.
    leave_timer_ = node_.loop.after(kWindDownCheck, [this] { stop(); });
  } else {
    leave_timer_ = node_.loop.after(kWindDownCheck, [this, deadline] { stop_when_wound_down(deadline); });
  }
}

void Service::stop() {
  if (std::exchange(node_.stopping, true)) {
    return;
  }
  sd_notify(0, "STOPPING=1");
  server_.stop_listening();
  configure_guards(node_);
  review_gangs(node_);
  stop_when_quiet(instant_now() + kStopPatience);
}

// A successor could finish whatever is under way, but there may not be one.
void Service::stop_when_quiet(Instant deadline) {
  const auto jobs = node_.jobs.all();
  const bool quiet = !node_.workers.busy() && !node_.errands.busy() && !node_.notifier->busy() &&
                     std::all_of(jobs.begin(), jobs.end(), is_steady);
  if (quiet || instant_now() >= deadline) {
    node_.loop.quit();
  } else {
    leave_timer_ = node_.loop.after(kStopCheck, [this, deadline] { stop_when_quiet(deadline); });
  }
}

void Service::clear_up() {
  if (node_.link) {
    node_.link->close();
  }
  node_.log.warn_if(save_before_exit(node_));
  watches_.clear();
  node_.homes.release_unused_now();
  if (node_.jobs.size() > 0) {
    node_.log.info(fmt::format("stopped; live jobs left for the next agent: {}", node_.jobs.size()));
    return;
  }
  // A service is likely to be restarted, and clients wait a little only for a socket that is there.
  if (std::getenv("NOTIFY_SOCKET") == nullptr) {
    server_.remove_socket();
  }
  if (metrics_file_) {
    unlink(metrics_file_->c_str());
  }
  if (!node_.workers.busy() && !node_.errands.busy()) {
    node_.sampler->dismantle();
  }
  node_.log.info("stopped");
}

}  // namespace bridle
