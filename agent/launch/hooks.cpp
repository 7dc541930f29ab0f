#include "agent/launch/hooks.h"

#include "agent/core/event_log.h"
#include "agent/launch/scratch.h"

namespace bridle::agent {
namespace {

constexpr Duration kSlowHook = std::chrono::seconds(1);

std::vector<std::string> hook_environment(const Core& core, const Job& job) {
  const JobRecord& record = job.record;
  std::vector<std::string> variables{"BRIDLE_JOB_ID=" + record.public_id().text, "BRIDLE_USER=" + record.user,
                                     fmt::format("BRIDLE_UID={}", record.uid),
                                     fmt::format("BRIDLE_NODES={}", fmt::join(record.nodes, ","))};
  if (record.part_of) {
    variables.push_back("BRIDLE_SCRATCH=" + scratch_of(core.settings.cluster, *record.part_of));
  }
  return variables;
}

void run_for_job(Core& core, const JobPtr& job, std::string_view title,
                 const std::vector<std::string>& command, const std::function<void(Status)>& done) {
  if (command.empty()) {
    done({});
    return;
  }
  job->hook =
      start_hook(core, title, command, hook_environment(core, *job), [job, done](const Status& outcome) {
        job->hook = nullptr;
        job->watches.retry = {};
        done(outcome);
      });
  job->watches.retry = core.loop.after(
      kSlowHook, while_alive(job, [&core, title](const JobPtr& waiting) {
        note(core, *waiting,
             {.action = waiting->phase() == Phase::kStarting ? EventKind::kQueue : EventKind::kNotice,
              .rule = Rule::kHooks,
              .message = fmt::format("it waits for the site's {}", title)});
        save_eventually(core, *waiting);
      }));
  notify_observers(*job);
}

}  // namespace

std::shared_ptr<ProgramRun> start_hook(Core& core, std::string_view title, std::vector<std::string> command,
                                       std::vector<std::string> environment,
                                       std::function<void(Status)> done) {
  const std::string name = fmt::format("the {} {}", title, command.front());
  // The service has a /tmp of its own, and cannot write to /home or /etc.
  if (core.under_systemd) {
    command.insert(command.begin(), {"/usr/bin/nsenter", "--target=1", "--mount", "--"});
  }
  const ClusterSettings& cluster = core.settings.cluster;
  environment.push_back("BRIDLE_NODE=" + (cluster.on ? cluster.name : core.instance.hostname));
  environment.push_back("BRIDLE_SOCKET=" + core.instance.socket);
  return ProgramRun::start(core.loop, core.workers,
                           {.command = std::move(command),
                            .environment = std::move(environment),
                            .timeout = core.settings.hooks.timeout,
                            .may_leave_children = false,
                            .is_quoted = true},
                           [name, done = std::move(done)](const Status& outcome) {
                             done(outcome ? outcome : fail("{} failed: {}", name, outcome.error().message));
                           });
}

void run_prolog(Core& core, const JobPtr& job, const std::function<void(Status)>& done) {
  const HookSettings& hooks = core.settings.hooks;
  if (!hooks.epilog.empty()) {
    job->runtime.attempt.needs_epilog = true;
    save_eventually(core, *job);
  }
  run_for_job(core, job, "prolog", hooks.prolog, done);
}

void run_epilog(Launcher& launcher, const JobPtr& job, const std::function<void()>& done) {
  if (!job->runtime.attempt.needs_epilog) {
    done();
    return;
  }
  run_for_job(
      launcher.core, job, "epilog", launcher.core.settings.hooks.epilog,
      [&launcher, job, done](const Status& outcome) {
        job->runtime.attempt.needs_epilog = false;
        if (!outcome) {
          note(launcher.core, *job,
               {.action = EventKind::kNotice, .rule = Rule::kHealth, .message = outcome.error().message});
          launcher.health.report({HealthCheck::kEpilog, outcome.error().message});
        }
        done();
      });
}

}  // namespace bridle::agent
