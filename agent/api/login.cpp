// Lets pam_bridle's caller, such as sshd, into the job of the user who is logging in.
#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/core/processes.h"
#include "agent/scheduling/admission.h"
#include "common/proto/wire.h"
#include "common/util/environment.h"

namespace bridle::agent {
namespace {

// The newest that can take a login. In a frozen one it would hang.
Result<JobPtr> job_for_login(const Core& core, uid_t uid) {
  JobPtr chosen;
  JobPtr suspended;
  for (const JobPtr& job : core.jobs.unqueued()) {
    if (job->record.uid == uid && !job->record.parent && job->phase() == Phase::kRunning && job->group &&
        !job->runtime.origin.guest && !is_vacating(*job) && !job->runtime.vacated) {
      (is_set_aside(*job) ? suspended : chosen) = job;
    }
  }
  const ClusterSettings& cluster = core.settings.cluster;
  const std::string& node = cluster.on ? cluster.name : core.instance.hostname;
  if (!chosen && suspended) {
    return fail("your job {0} on {1} is suspended, so you cannot log in; `bridle why {0}` says until when",
                suspended->record.public_id().text, node);
  }
  if (!chosen) {
    return fail("you have no job running on {}, so you cannot log in{}", node,
                cluster.on ? "; `bridle shell` asks for one" : "");
  }
  return chosen;
}

// The rest of the job's environment is not for a process of root's to have.
std::vector<std::string> cluster_variables(Core& core, const Job& job) {
  const Launch launch = core.store.launch(job.record.id).and_then(decode<Launch>).value_or(Launch());
  std::vector<std::string> variables;
  for (const char* name : {"BRIDLE_NODES", "BRIDLE_NODE", "BRIDLE_NODE_RANK", "BRIDLE_SCRATCH"}) {
    if (const auto value = job.runtime.desired ? value_in(launch.environment, name) : std::nullopt) {
      variables.push_back(fmt::format("{}={}", name, *value));
    }
  }
  return variables;
}

Status enter_job(Api& api, const Call& call, uid_t uid, const cgroup::Position& position) {
  if (const JobPtr holder = api.core.jobs.holding(position.unified)) {
    if (holder->record.uid != uid) {
      return fail("the login comes from inside another user's job, and no process is taken out of a job");
    }
    return answer_when_started(api.core, call, holder->record.id);
  }
  const JobPtr allocation = TRY(job_for_login(api.core, uid));
  const auto step = std::make_shared<Job>();
  step->record = {{.command = {"login"}, .part_of = allocation->record.part_of}};
  step->leader = reopen(call.caller->process);
  if (!step->leader) {
    return fail("the login has ended");
  }
  step->runtime.attempt.leader = call.caller->process;
  step->runtime.origin = {.way = WayIn::kAdopt,
                          .owner = call.caller->credentials,
                          .cgroups = position,
                          .environment = cluster_variables(api.core, *allocation),
                          .is_login = true};
  accept(
      api.scheduler,
      {.caller = call.caller->identity,
       .owner = allocation->runtime.origin.identity,
       .job = step,
       .inside = allocation},
      [&core = api.core, call](const Result<JobId>& id) {
        call.refuse_if(id.and_then([&](const JobId& made) { return answer_when_started(core, call, made); }));
      });
  return {};
}

}  // namespace

Status handle(Api& api, const Call& call, const LoginRequest& request) {
  if (!request.enter) {
    TRY(job_for_login(api.core, request.uid));
    call.reply(Done{});
    return {};
  }
  api.core.queries.run(
      [&layout = api.core.layout, pid = call.caller->pid] { return layout.position_of(pid); },
      [&api, call, uid = request.uid](const Result<cgroup::Position>& position) {
        call.refuse_if(position.and_then(
            [&](const cgroup::Position& found) { return enter_job(api, call, uid, found); }));
      });
  return {};
}

}  // namespace bridle::agent
