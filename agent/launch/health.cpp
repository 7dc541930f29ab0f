#include "agent/launch/health.h"

#include <sys/statvfs.h>

#include <algorithm>

#include "agent/core/event_log.h"
#include "agent/core/users.h"
#include "agent/launch/devices.h"
#include "agent/launch/hooks.h"
#include "agent/launch/scratch.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

constexpr Duration kCheckWhileSick = std::chrono::seconds(1);
constexpr Duration kCheckWhileWell = std::chrono::seconds(5);
constexpr Duration kHookWhileSick = std::chrono::seconds(10);
constexpr Duration kFirstLapse = std::chrono::seconds(10);
constexpr int kMostLapseDoublings = 5;
constexpr std::array kLapsing = {HealthCheck::kProlog, HealthCheck::kEpilog, HealthCheck::kStart};

Status check_cgroups(const Core& core) {
  const std::string directory = core.layout.directory(core.own_position);
  struct statvfs mount {};
  if (statvfs(directory.c_str(), &mount) != 0) {
    return fail_errno("cannot use the cgroup {}", directory);
  }
  return (mount.f_flag & ST_RDONLY) == 0
             ? Status()
             : fail("the cgroups in {} are read-only; mount them writable", directory);
}

struct SlowFindings {
  Status scratch;
  Result<std::optional<Credentials>> account;
};

}  // namespace

void Health::configure() {
  is_unchecked_ |= !std::exchange(is_configured_, true) && !core_.settings.hooks.health.empty();
  set(HealthCheck::kSettings, core_.settings_fault ? fail("{}", *core_.settings_fault) : Status());
  const ClusterSettings& cluster = core_.settings.cluster;
  // So that the controller's first orders do not meet it.
  if (core_.recovering && cluster.on && cluster.runs_jobs) {
    set(HealthCheck::kScratch, check_scratch(cluster));
  }
  check_afresh();
}

void Health::refresh() {
  set(HealthCheck::kStore, check_room_in_store(core_));
  set(HealthCheck::kCgroups, check_cgroups(core_));
  set(HealthCheck::kDevices, check_devices_exist(core_.settings.devices));
}

// At most one is under way, or else a file system that hangs would take every thread.
void Health::run_own_checks(const std::function<void()>& done) {
  refresh();
  const ClusterSettings& cluster = core_.settings.cluster;
  if (!cluster.on && !missing_user_ && !has(HealthCheck::kUsers)) {
    schedule_own_checks();
    done();
    return;
  }
  if (std::exchange(is_checking_, true)) {
    done();
    return;
  }
  own_timer_ = core_.loop.after(core_.settings.hooks.timeout, [this] {
    set(HealthCheck::kScratch, fail("its scratch directory or its user database does not answer"));
  });
  core_.queries.run(
      [cluster, uid = missing_user_.value_or(known_user_.value_or(0))] {
        return SlowFindings{cluster.on && cluster.runs_jobs ? check_scratch(cluster) : Status(),
                            find_account(uid)};
      },
      [this, done, looked_for = missing_user_](const SlowFindings& found) {
        is_checking_ = false;
        set(HealthCheck::kScratch, found.scratch);
        if (looked_for == missing_user_ && (!found.account || *found.account || !missing_user_)) {
          missing_user_ = found.account ? std::nullopt : missing_user_;
          set(HealthCheck::kUsers, found.account.map([](const auto& /*account*/) {}));
        }
        schedule_own_checks();
        done();
      });
}

// A lone agent that is well checks only when it is to start a job, so that it sleeps.
void Health::schedule_own_checks() {
  if (!is_checking_) {
    own_timer_ = (faults_.empty() && !core_.settings.cluster.on) || core_.stopping
                     ? Watch()
                     : core_.loop.after(faults_.empty() ? kCheckWhileWell : kCheckWhileSick,
                                        [this] { run_own_checks([] {}); });
  }
}

void Health::run_hook() {
  const auto finish = [this](const Status& outcome) {
    const HookSettings& hooks = core_.settings.hooks;
    hook_ = nullptr;
    set(HealthCheck::kHealth, outcome);
    if (std::exchange(is_unchecked_, false)) {
      core_.node_changed.notify();
    }
    hook_timer_ = hooks.health.empty()
                      ? Watch()
                      : core_.loop.after(
                            outcome ? hooks.health_interval : std::min(hooks.health_interval, kHookWhileSick),
                            [this] { run_hook(); });
    for (const auto& done : std::exchange(awaiting_hook_, {})) {
      done();
    }
  };
  if (core_.settings.hooks.health.empty()) {
    finish({});
  } else if (!hook_) {
    hook_ = start_hook(core_, "health check", core_.settings.hooks.health, {}, finish);
  }
}

void Health::check_afresh(const std::function<void()>& done) {
  lapse_timer_ = {};
  missing_user_.reset();
  const auto lapse = [this, done] {
    // One that came meanwhile has its own time to wait.
    for (const HealthCheck check : lapse_timer_ ? std::span<const HealthCheck>() : kLapsing) {
      set(check, {});
    }
    done();
  };
  run_own_checks([this, lapse] {
    awaiting_hook_.emplace_back(lapse);
    run_hook();
  });
}

void Health::report(const Fault& fault) {
  refresh();
  if (fault.check == HealthCheck::kStart && (has(HealthCheck::kStore) || has(HealthCheck::kCgroups))) {
    return;
  }
  missing_user_ = fault.missing_user ? fault.missing_user : missing_user_;
  set(fault.check, fail("{}", fault.message));
  if (!lapse_timer_ && (fault.missing_user || std::ranges::count(kLapsing, fault.check) > 0)) {
    const Duration pause = kFirstLapse * (1 << std::min(failed_starts_++, kMostLapseDoublings));
    lapse_timer_ =
        core_.loop.after(std::min(pause, core_.settings.hooks.health_interval), [this] { check_afresh(); });
  }
}

void Health::note_good_start(std::optional<uid_t> account) {
  failed_starts_ = 0;
  known_user_ = account ? account : known_user_;
}

void Health::set(HealthCheck check, const Status& status) {
  const bool is_news = has(check) == status.has_value();
  if (status) {
    faults_.erase(check);
  } else {
    faults_[check] = status.error().message;
  }
  if (!is_news) {
    return;
  }
  const std::string name(word_for(check));
  const std::string message =
      !status ? fmt::format("{}, so no job starts: {}", kIsUnhealthy, status.error().message)
              : fmt::format("the check '{}' passes again{}", name, faults_.empty() ? ", so jobs start" : "");

  record_event(core_, {.event = {.action = status ? EventKind::kHealthy : EventKind::kUnhealthy,
                                 .rule = Rule::kHealth,
                                 .message = message,
                                 .evidence = {fact("check", name)}}});
  schedule_own_checks();
  core_.node_changed.notify();
}

std::vector<std::string> Health::texts() const {
  std::vector<std::string> texts;
  for (const auto& [check, message] : faults_) {
    texts.push_back(message);
  }
  if (is_unchecked_ && faults_.empty()) {
    texts.emplace_back("its health check has yet to finish");
  }
  return texts;
}

std::string Health::text() const { return fmt::format("{}: {}", kIsUnhealthy, fmt::join(texts(), "; and ")); }

tl::expected<std::optional<Credentials>, Fault> account_of_owner(uid_t uid, const std::string& user,
                                                                 std::optional<uid_t> known_user) {
  const auto account = find_account(uid);
  if (!account) {
    return tl::unexpected(
        Fault{.check = HealthCheck::kUsers, .message = account.error().message, .missing_user = uid});
  }
  if (*account || user == std::to_string(uid)) {
    return *account;
  }
  const bool knows_others = known_user && find_account(*known_user).value_or(std::nullopt);
  return tl::unexpected(Fault{HealthCheck::kUsers,
                              fmt::format("the user database does not know {} (uid {}){}", printable(user),
                                          uid, knows_others ? "" : ", and may be down"),
                              knows_others, uid});
}

}  // namespace bridle::agent
