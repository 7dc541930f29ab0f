#include "agent/health/hooks.h"

#include "agent/cluster/scratch.h"
#include "agent/jobs/ledger.h"

namespace bridle {
namespace {

constexpr Duration kSlowHook = std::chrono::seconds(1);

std::vector<std::string> hook_environment(const Node& node, const Job& job) {
  const JobRecord& record = job.record;
  std::vector<std::string> variables{"BRIDLE_JOB_ID=" + record.public_id().text, "BRIDLE_USER=" + record.user,
                                     fmt::format("BRIDLE_UID={}", record.uid),
                                     fmt::format("BRIDLE_NODES={}", fmt::join(record.nodes, ","))};
  if (record.part_of) {
    variables.push_back("BRIDLE_SCRATCH=" + scratch_of(node.settings.cluster, *record.part_of));
  }
  return variables;
}

void run_for_job(Node& node, const JobPtr& job, std::string_view title,
                 const std::vector<std::string>& command, const std::function<void(Status)>& done) {
  if (command.empty()) {
    done({});
    return;
  }
  job->hook =
      start_hook(node, title, command, hook_environment(node, *job), [job, done](const Status& outcome) {
        job->hook = nullptr;
        job->watches.retry = {};
        done(outcome);
      });
  job->watches.retry =
      node.loop.after(kSlowHook, while_alive(job, [&node, title](const JobPtr& waiting) {
                        note(node, *waiting,
                             {.action = waiting->phase() == Phase::kStarting ? "queue" : "notice",
                              .rule = "hooks",
                              .message = fmt::format("it waits for the site's {}", title)});
                        save_eventually(node, *waiting);
                      }));
  notify_observers(*job);
}

}  // namespace

std::shared_ptr<ProgramRun> start_hook(Node& node, std::string_view title, std::vector<std::string> command,
                                       std::vector<std::string> environment,
                                       std::function<void(Status)> done) {
  const std::string name = fmt::format("the {} {}", title, command.front());
  // The service has a /tmp of its own, and cannot write to /home or /etc.
  if (node.under_systemd) {
    command.insert(command.begin(), {"/usr/bin/nsenter", "--target=1", "--mount", "--"});
  }
  const ClusterSettings& cluster = node.settings.cluster;
  environment.push_back("BRIDLE_NODE=" + (cluster.on ? cluster.name : node.instance.hostname));
  environment.push_back("BRIDLE_SOCKET=" + node.instance.socket);
  return ProgramRun::start(node.loop, node.workers,
                           {.command = std::move(command),
                            .environment = std::move(environment),
                            .timeout = node.settings.hooks.timeout,
                            .may_leave_children = false,
                            .is_quoted = true},
                           [name, done = std::move(done)](const Status& outcome) {
                             done(outcome ? outcome : fail("{} failed: {}", name, outcome.error().message));
                           });
}

void run_prolog(Node& node, const JobPtr& job, const std::function<void(Status)>& done) {
  const HookSettings& hooks = node.settings.hooks;
  if (!hooks.epilog.empty()) {
    job->life.attempt.needs_epilog = true;
    save_eventually(node, *job);
  }
  run_for_job(node, job, "prolog", hooks.prolog, done);
}

void run_epilog(Node& node, const JobPtr& job, const std::function<void()>& done) {
  if (!job->life.attempt.needs_epilog) {
    done();
    return;
  }
  run_for_job(node, job, "epilog", node.settings.hooks.epilog, [&node, job, done](const Status& outcome) {
    job->life.attempt.needs_epilog = false;
    if (!outcome) {
      note(node, *job, {.action = "notice", .rule = "health", .message = outcome.error().message});
      node.health.report({HealthCheck::kEpilog, outcome.error().message});
    }
    done();
  });
}

}  // namespace bridle
