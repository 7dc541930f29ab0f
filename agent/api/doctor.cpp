#include <poll.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include <csignal>

#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/checkpoint/operations.h"
#include "agent/core/drain.h"
#include "agent/launch/process_tree.h"
#include "agent/settings/load_settings.h"
#include "bpf/device_filter.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "enforce/cgroup/members.h"
#include "enforce/cgroup/readings.h"
#include "enforce/cgroup/write_limits.h"

// Tries each thing that the agent does to a job on a real process, in a cgroup made for the purpose.
namespace bridle::agent {
namespace {

constexpr int kPatienceMsec = 5000;
constexpr Duration kControllerPatience = std::chrono::seconds(3);

// An error reads "cause; remedy".
Check check_of(std::string name, const Status& status, std::string detail, bool essential = false) {
  Check check{
      .name = std::move(name), .ok = status.has_value(), .essential = essential, .detail = std::move(detail)};
  if (!status) {
    const std::string& message = status.error().message;
    const size_t split = message.rfind("; ");
    check.detail = message.substr(0, split);
    check.remedy = split == std::string::npos ? std::nullopt : std::optional(message.substr(split + 2));
  }
  return check;
}

Status wait_until(const cgroup::Group& trial, const std::function<bool()>& reached, std::string_view what) {
  const cgroup::Alarm alarm = TRY(cgroup::state_alarm(trial));
  pollfd changed{.fd = alarm.fd(), .events = POLLPRI};
  while (alarm.reset() && !reached()) {
    if (poll(&changed, 1, kPatienceMsec) <= 0) {
      return fail("the kernel did not {} a process within {} s", what, kPatienceMsec / 1000);
    }
  }
  return {};
}

Status try_freezing(const cgroup::Group& trial) {
  TRY(cgroup::set_frozen(trial, true));
  TRY(wait_until(
      trial, [&] { return cgroup::is_frozen(trial); }, "freeze"));
  return cgroup::set_frozen(trial, false);
}

Status try_killing(const cgroup::Group& trial) {
  if (const Status killed = cgroup::kill_all(trial); !killed) {
    return fail("{}; Bridle needs Linux 5.15 or later", killed.error().message);
  }
  return wait_until(
      trial, [&] { return !cgroup::is_populated(trial); }, "kill");
}

void try_limits(const cgroup::Group& parent_cgroup, const cgroup::Group& trial, std::vector<Check>& checks) {
  const auto attempt = [&](const char* option, const Limits& limits, std::string_view caveat = "") {
    const Status held = cgroup::check_enforceable(parent_cgroup, limits).and_then([&] {
      return cgroup::write_limits(trial, limits, Limits());
    });
    checks.push_back(check_of(option, held, fmt::format("written and read back{}", caveat)));
  };
  attempt("cpus", {.cpus = Cpus{500}});
  attempt("cores", {.cores = {cgroup::usable_cores(parent_cgroup).back()}});
  attempt("mem", {.memory = mebibytes(64)});
  attempt("swap", {.memory = mebibytes(64), .swap = mebibytes(16)});
  attempt("pids", {.pids = 16});
  attempt("io-rate", {.io_rate = mebibytes(64)},
          parent_cgroup.layout().on_v1(cgroup::Controller::kIo)
              ? ", but cgroup v1 does not hold buffered writes to it"
              : "");
  const DeviceNumber full{.number = makedev(1, 7)};
  checks.push_back(check_of("device", deny_devices(trial.fd(), {&full, 1}), "a device filter was attached"));
}

Status try_sampler(const Accounting& accounting, const cgroup::Group& trial) {
  const auto exit = TRY(accounting.sampler->finish(trial.id())).leader_exit;
  if (accounting.why_not_bpf) {
    return fail("the slower /proc sampler stands in, as {}", *accounting.why_not_bpf);
  }
  return exit && exit->wait_status == SIGKILL ? Status()
                                              : fail("the BPF sampler missed the end of a process");
}

Status try_all(const Lifecycle& lifecycle, const cgroup::Group& parent_cgroup, const cgroup::Group& trial,
               std::vector<Check>& checks) {
  const HelperProcess process = TRY(lifecycle.launcher.helper.start());
  Status held =
      start_sampling(*lifecycle.accounting.sampler, trial, nullptr, process.pidfd.get()).and_then([&] {
        return move_into_job(process.pid, trial, false);
      });
  if (held) {
    checks.push_back(
        check_of("cgroups", held,
                 "a process was held in " + lifecycle.core.layout.directory(parent_cgroup.position()), true));
    try_limits(parent_cgroup, trial, checks);
    checks.push_back(check_of("freeze", try_freezing(trial), "a process was frozen and thawed", true));
    checks.push_back(check_of("kill", try_killing(trial), "a process was killed through its cgroup", true));
    checks.push_back(
        check_of("bpf", try_sampler(lifecycle.accounting, trial), "the sampler saw a process end"));
  }
  kill_and_reap(process.pidfd.get());
  return held;
}

Status try_checkpoint(const Checkpoints& checkpoints, const ParentCgroup& parent_cgroup,
                      checkpoint::Order order) {
  const auto position = parent_cgroup.group->position().child("trial-" + random_name());
  const auto trial = cgroup::Group::make_job(checkpoints.core.layout, position, false);
  order.series = "trial-" + random_name();
  order.cgroup = fmt::format("{}/{}", checkpoints.core.layout.directory(position), cgroup::kLeaf);
  const auto error = trial ? run_operation_and_wait(checkpoints, order).error : trial.error().message;
  checkpoints.core.log.warn_if(cgroup::remove(checkpoints.core.layout, position));
  return error ? fail("{}", *error) : Status();
}

std::vector<Check> examine(const Checkpoints& checkpoints,
                           const Result<std::shared_ptr<const ParentCgroup>>& parent_cgroup,
                           const checkpoint::Order& rehearsal) {
  std::vector<Check> checks;
  const Status tried = parent_cgroup.and_then([&](const auto& found) {
    const auto position = found->group->position().child("trial-" + random_name());
    const auto trial = cgroup::Group::make_job(checkpoints.core.layout, position, false);
    Status status = trial.and_then(
        [&](const auto& group) { return try_all(checkpoints.lifecycle, *found->group, *group, checks); });
    checkpoints.core.log.warn_if(dismantle(checkpoints.core, *checkpoints.lifecycle.accounting.sampler,
                                           position, trial.value_or(nullptr)));
    return status;
  });
  if (!tried) {
    checks.push_back(check_of("cgroups", tried, "", true));
  } else {
    checks.push_back(check_of("checkpoint", try_checkpoint(checkpoints, **parent_cgroup, rehearsal),
                              "CRIU saved and restored a job of yours"));
  }

  return checks;
}

// The settings have checks of their own.
void add_health_checks(const Launcher& launcher, std::vector<Check>& checks) {
  const auto& faults = launcher.health.faults();
  const auto add = [&](HealthCheck check, const std::string& detail) {
    checks.push_back(check_of(std::string(word_for(check)),
                              faults.contains(check) ? fail("{}", faults.at(check)) : Status(), detail,
                              true));
  };
  std::map<HealthCheck, std::string> shown{
      {HealthCheck::kStore, launcher.core.instance.state_directory + " has room"}};
  if (const ClusterSettings& cluster = launcher.core.settings.cluster; cluster.on && cluster.runs_jobs) {
    shown[HealthCheck::kScratch] = cluster.scratch + " has room";
  }
  if (!launcher.core.settings.hooks.health.empty()) {
    shown[HealthCheck::kHealth] = "the site's own check passes";
  }
  shown.insert(faults.begin(), faults.end());
  shown.erase(HealthCheck::kSettings);
  for (const auto& [check, detail] : shown) {
    add(check, detail);
  }
}

// A check for each line of the error. The lines quote files that may be closed to other users.
void add_settings_checks(const Core& core, const Call& call, const std::string& name, const Status& checked,
                         std::vector<Check>& checks) {
  if (checked) {
    checks.push_back(check_of(name, checked, "the settings are valid, and all that they name exists"));
  } else if (!may(core, call, Act::kDrain)) {
    checks.push_back(
        check_of(name, fail("the settings have a mistake; have an operator run `bridle doctor`"), ""));
  } else {
    for (const std::string_view line : split(checked.error().message, "\n")) {
      checks.push_back(check_of(name, fail("{}", line), ""));
    }
  }
}

// `checked` is of the files as they are now, which may not be what is in force.
void add_own_settings_checks(const Api& api, const Call& call, const Status& checked,
                             std::vector<Check>& checks) {
  if (!checked || !api.settings_are_stale) {
    add_settings_checks(api.core, call, "settings", checked, checks);
  }
  if (api.settings_are_stale) {
    const Status stale = fail("they had a mistake when the agent last read them, so {}; {}",
                              api.core.settings_fault ? "no new job starts" : "older ones are in force",
                              checked ? "reload the agent" : "correct them, and reload the agent");
    checks.push_back(check_of("settings", stale, "", api.core.settings_fault.has_value()));
  }
  if (api.join_fault) {
    checks.push_back(check_of(
        "broker", fail("{}; correct the certificates in [cluster], and reload the agent", *api.join_fault),
        ""));
  }
}

// The controller's first check is of its own settings.
void reply_with_controllers_word(Api& api, const Call& call, Diagnosis diagnosis) {
  if (!api.link || api.link->trouble()) {
    call.reply(std::move(diagnosis));
    return;
  }
  // The timer holds this, and the question is repeated for as long as this lives.
  const auto timer = std::make_shared<Watch>();
  const auto finish = [&api, call, diagnosis, weak = std::weak_ptr(timer)](const Reply* reply) {
    Diagnosis whole = diagnosis;
    const auto held = weak.lock();
    if (!held) {
      return;
    }
    if (reply == nullptr) {
      whole.checks.push_back(
          check_of("controller", fail("it does not answer; see `systemctl status bridle-controller`"), ""));
    } else if (const auto* theirs = std::get_if<Diagnosis>(reply);
               theirs != nullptr && !theirs->checks.empty()) {
      const Check& settings = theirs->checks.front();
      add_settings_checks(api.core, call, "controller", settings.ok ? Status() : fail("{}", settings.detail),
                          whole.checks);
      whole.checks.insert(whole.checks.end(), theirs->checks.begin() + 1, theirs->checks.end());
    }
    call.reply(std::move(whole));
    *held = {};
  };
  *timer = api.core.loop.after(kControllerPatience, [timer, finish] { finish(nullptr); });
  api.link->remote.ask(
      {.caller = call.caller, .connection = timer, .reply = [finish](const Reply& reply) { finish(&reply); }},
      DoctorRequest{});
}

void add_gpu_checks(const Launcher& launcher, std::vector<Check>& checks) {
  if (const DeviceSettings& devices = launcher.core.settings.devices; devices.finds_gpus) {
    checks.push_back(
        check_of("nvml", launcher.gpu_finder.outcome(),
                 fmt::format("it has {}, {} of them MIG instances", counted(std::ssize(devices.gpus), "GPU"),
                             devices.instances.size())));
  }
  if (launcher.gpu_lock.is_in_use()) {
    checks.push_back(check_of("gpu-lock", launcher.gpu_lock.status(), "the GPUs are closed outside jobs"));
  }
}

void diagnose(Api& api, const Call& call, const Result<std::shared_ptr<const ParentCgroup>>& parent_cgroup) {
  const Namespaces host = host_namespaces(api.core.under_systemd).value_or(nullptr);
  api.core.queries.run(
      [&api, parent_cgroup, host,
       rehearsal = base_order(api.core, checkpoint::Task::kRehearse, call.caller->credentials, host)] {
        return std::pair(examine(api.checkpoints, parent_cgroup, rehearsal),
                         load_settings(api.settings_source).check());
      },
      [&api, call](std::pair<std::vector<Check>, Status> found) {
        std::vector<Check>& checks = found.first;
        add_health_checks(api.launcher, checks);
        add_own_settings_checks(api, call, found.second, checks);
        add_gpu_checks(api.launcher, checks);
        if (api.core.drain) {
          checks.push_back(check_of(
              "drain", fail("{}, so no job starts; `bridle undrain` ends that", drain_text(*api.core.drain)),
              ""));
        }
        if (const auto trouble = api.link ? api.link->trouble() : std::nullopt; api.link) {
          checks.push_back(
              check_of("broker", trouble ? fail("{}", *trouble) : Status(), "the agent is connected"));
        }
        for (const Guard* guard : api.guards.all()) {
          for (const auto& [name, status] : guard->health()) {
            checks.push_back(check_of(name, status, "this host can apply the rule"));
          }
        }
        utsname names{};
        uname(&names);
        api.launcher.parent_cgroups.release_unused_soon();
        reply_with_controllers_word(api, call,
                                    {.version = BRIDLE_VERSION,
                                     .kernel = names.release,
                                     .cgroups = api.core.layout.is_hybrid() ? "hybrid" : "v2",
                                     .sampler = std::string(api.accounting.sampler->name()),
                                     .checks = std::move(checks)});
      });
}

}  // namespace

Status handle(Api& api, const Call& call, const DoctorRequest& /*request*/) {
  const auto go_on = [&api, call] {
    api.launcher.parent_cgroups.find(
        call.caller->cgroup, call.caller->identity,
        [&api, call](const auto& parent_cgroup) { diagnose(api, call, parent_cgroup); });
  };
  // The site's program is root's, and so runs only at an operator's word.
  may(api.core, call, Act::kDrain) ? api.launcher.health.check_afresh(go_on)
                                   : api.launcher.health.run_own_checks(go_on);
  return {};
}

}  // namespace bridle::agent
