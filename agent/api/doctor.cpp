#include <poll.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include <csignal>

#include "agent/api/lookup.h"
#include "agent/checkpoints/errands.h"
#include "agent/cluster/link.h"
#include "agent/guards/guard.h"
#include "agent/jobs/finishing.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/making_way.h"
#include "agent/jobs/measure.h"
#include "agent/launch/process_tree.h"
#include "agent/settings/load_settings.h"
#include "bpf/device_filter.h"
#include "common/base/files.h"
#include "enforce/cgroup/alarms.h"
#include "enforce/cgroup/members.h"
#include "enforce/cgroup/readings.h"
#include "enforce/cgroup/write_limits.h"

// Tries each thing that the agent does to a job on a real process, in a cgroup made for the purpose.
namespace bridle {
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

void try_limits(const cgroup::Group& home, const cgroup::Group& trial, std::vector<Check>& checks) {
  const auto attempt = [&](const char* option, const Limits& limits, std::string_view caveat = "") {
    const Status held = cgroup::check_enforceable(home, limits).and_then([&] {
      return cgroup::write_limits(trial, limits, Limits());
    });
    checks.push_back(check_of(option, held, fmt::format("written and read back{}", caveat)));
  };
  attempt("cpus", {.cpus = Cpus{500}});
  attempt("cores", {.cores = {cgroup::usable_cores(home).back()}});
  attempt("mem", {.memory = mebibytes(64)});
  attempt("swap", {.memory = mebibytes(64), .swap = mebibytes(16)});
  attempt("pids", {.pids = 16});
  attempt("io-rate", {.io_rate = mebibytes(64)},
          home.layout().on_v1(cgroup::Controller::kIo) ? ", but cgroup v1 does not hold buffered writes to it"
                                                       : "");
  const DeviceNumber full{.number = makedev(1, 7)};
  checks.push_back(check_of("device", deny_devices(trial.fd(), {&full, 1}), "a device filter was attached"));
}

Status try_sampler(const Node& node, const cgroup::Group& trial) {
  const auto exit = TRY(node.sampler->finish(trial.id())).leader_exit;
  if (node.why_not_bpf) {
    return fail("the slower /proc sampler stands in, as {}", *node.why_not_bpf);
  }
  return exit && exit->wait_status == SIGKILL ? Status()
                                              : fail("the BPF sampler missed the end of a process");
}

Status try_all(const Node& node, const cgroup::Group& home, const cgroup::Group& trial,
               std::vector<Check>& checks) {
  const HelperProcess process = TRY(node.helper.start());
  Status held = start_sampling(node, trial, nullptr, process.pidfd.get()).and_then([&] {
    return move_into_job(process.pid, trial, false);
  });
  if (held) {
    checks.push_back(
        check_of("cgroups", held, "a process was held in " + node.layout.directory(home.position()), true));
    try_limits(home, trial, checks);
    checks.push_back(check_of("freeze", try_freezing(trial), "a process was frozen and thawed", true));
    checks.push_back(check_of("kill", try_killing(trial), "a process was killed through its cgroup", true));
    checks.push_back(check_of("bpf", try_sampler(node, trial), "the sampler saw a process end"));
  }
  kill_and_reap(process.pidfd.get());
  return held;
}

Status try_checkpoint(const Node& node, const Home& home, checkpoint::Order order) {
  const auto position = home.group->position().child("trial-" + random_name());
  const auto trial = cgroup::Group::make_job(node.layout, position, false);
  order.series = "trial-" + random_name();
  order.cgroup = fmt::format("{}/{}", node.layout.directory(position), cgroup::kLeaf);
  const auto error = trial ? run_errand_and_wait(node, order).error : trial.error().message;
  node.log.warn_if(cgroup::remove(node.layout, position));
  return error ? fail("{}", *error) : Status();
}

std::vector<Check> examine(const Node& node, const Result<std::shared_ptr<const Home>>& home,
                           const checkpoint::Order& rehearsal) {
  std::vector<Check> checks;
  const Status tried = home.and_then([&](const auto& found) {
    const auto position = found->group->position().child("trial-" + random_name());
    const auto trial = cgroup::Group::make_job(node.layout, position, false);
    Status status =
        trial.and_then([&](const auto& group) { return try_all(node, *found->group, *group, checks); });
    node.log.warn_if(dismantle(node, position, trial.value_or(nullptr)));
    return status;
  });
  if (!tried) {
    checks.push_back(check_of("cgroups", tried, "", true));
  } else {
    checks.push_back(check_of("checkpoint", try_checkpoint(node, **home, rehearsal),
                              "CRIU saved and restored a job of yours"));
  }

  return checks;
}

// The settings have checks of their own.
void add_health_checks(const Node& node, std::vector<Check>& checks) {
  const auto& faults = node.health.faults();
  const auto add = [&](HealthCheck check, const std::string& detail) {
    checks.push_back(check_of(std::string(word_for(check)),
                              faults.contains(check) ? fail("{}", faults.at(check)) : Status(), detail,
                              true));
  };
  std::map<HealthCheck, std::string> shown{
      {HealthCheck::kStore, node.instance.state_directory + " has room"}};
  if (const ClusterSettings& cluster = node.settings.cluster; cluster.on && cluster.runs_jobs) {
    shown[HealthCheck::kScratch] = cluster.scratch + " has room";
  }
  if (!node.settings.hooks.health.empty()) {
    shown[HealthCheck::kHealth] = "the site's own check passes";
  }
  shown.insert(faults.begin(), faults.end());
  shown.erase(HealthCheck::kSettings);
  for (const auto& [check, detail] : shown) {
    add(check, detail);
  }
}

// A check for each line of the error. The lines quote files that may be closed to other users.
void add_settings_checks(const Node& node, const Call& call, const std::string& name, const Status& checked,
                         std::vector<Check>& checks) {
  if (checked) {
    checks.push_back(check_of(name, checked, "the settings are valid, and all that they name exists"));
  } else if (!may(node, call, Act::kDrain)) {
    checks.push_back(
        check_of(name, fail("the settings have a mistake; have an operator run `bridle doctor`"), ""));
  } else {
    for (const std::string_view line : split(checked.error().message, "\n")) {
      checks.push_back(check_of(name, fail("{}", line), ""));
    }
  }
}

// `checked` is of the files as they are now, which may not be what is in force.
void add_own_settings_checks(const Node& node, const Call& call, const Status& checked,
                             std::vector<Check>& checks) {
  if (!checked || !node.settings_are_stale) {
    add_settings_checks(node, call, "settings", checked, checks);
  }
  if (node.settings_are_stale) {
    const Status stale = fail("they had a mistake when the agent last read them, so {}; {}",
                              node.settings_fault ? "no new job starts" : "older ones are in force",
                              checked ? "reload the agent" : "correct them, and reload the agent");
    checks.push_back(check_of("settings", stale, "", node.settings_fault.has_value()));
  }
  if (node.join_fault) {
    checks.push_back(check_of(
        "broker", fail("{}; correct the certificates in [cluster], and reload the agent", *node.join_fault),
        ""));
  }
}

// The controller checks its own settings, and refuses with whatever it finds wrong.
void reply_with_controllers_word(Node& node, const Call& call, Diagnosis diagnosis) {
  if (!node.link || node.link->trouble()) {
    call.reply(std::move(diagnosis));
    return;
  }
  // The timer holds this, and the question is repeated for as long as this lives.
  const auto timer = std::make_shared<Watch>();
  const auto finish = [&node, call, diagnosis, weak = std::weak_ptr(timer)](const Reply* reply) {
    Diagnosis whole = diagnosis;
    const auto held = weak.lock();
    if (!held) {
      return;
    }
    if (reply == nullptr) {
      whole.checks.push_back(
          check_of("controller", fail("it does not answer; see `systemctl status bridle-controller`"), ""));
    } else {
      const auto* refusal = std::get_if<Refusal>(reply);
      add_settings_checks(node, call, "controller",
                          refusal != nullptr ? fail("{}", refusal->message) : Status(), whole.checks);
    }
    call.reply(std::move(whole));
    *held = {};
  };
  *timer = node.loop.after(kControllerPatience, [timer, finish] { finish(nullptr); });
  node.link->questions.ask(
      {.caller = call.caller, .connection = timer, .reply = [finish](const Reply& reply) { finish(&reply); }},
      DoctorRequest{});
}

void diagnose(Node& node, const Call& call, const Result<std::shared_ptr<const Home>>& home) {
  const Namespaces host = host_namespaces(node.under_systemd).value_or(nullptr);
  node.errands.run(
      [&node, home, host,
       rehearsal = base_order(node, checkpoint::Task::kRehearse, call.caller->credentials, host)] {
        return std::pair(examine(node, home, rehearsal), load_settings(node.settings_source).check());
      },
      [&node, call](std::pair<std::vector<Check>, Status> found) {
        std::vector<Check>& checks = found.first;
        add_health_checks(node, checks);
        add_own_settings_checks(node, call, found.second, checks);
        if (node.drain) {
          checks.push_back(check_of(
              "drain", fail("{}, so no job starts; `bridle undrain` ends that", drain_text(*node.drain)),
              ""));
        }
        if (const auto trouble = node.link ? node.link->trouble() : std::nullopt; node.link) {
          checks.push_back(
              check_of("broker", trouble ? fail("{}", *trouble) : Status(), "the agent is connected"));
        }
        for (const auto& guard : node.guards) {
          for (const auto& [name, status] : guard->health()) {
            checks.push_back(check_of(name, status, "this host can apply the rule"));
          }
        }
        utsname names{};
        uname(&names);
        node.homes.release_unused_soon();
        reply_with_controllers_word(node, call,
                                    {.version = BRIDLE_VERSION,
                                     .kernel = names.release,
                                     .cgroups = node.layout.is_hybrid() ? "hybrid" : "v2",
                                     .sampler = std::string(node.sampler->name()),
                                     .checks = std::move(checks)});
      });
}

}  // namespace

Status handle(Node& node, const Call& call, const DoctorRequest& /*request*/) {
  TRY(may(node, call, Act::kDiagnose));
  const auto go_on = [&node, call] {
    node.homes.find(call.caller->cgroup, [&node, call](const auto& home) { diagnose(node, call, home); });
  };
  // The site's program is root's, and so runs only at an operator's word.
  may(node, call, Act::kDrain) ? node.health.check_afresh(go_on) : node.health.run_own_checks(go_on);
  return {};
}

}  // namespace bridle
