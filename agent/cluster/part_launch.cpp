#include "agent/cluster/part_launch.h"

#include <sys/resource.h>

#include <algorithm>

#include "agent/cluster/scratch.h"
#include "agent/launch/readiness.h"
#include "agent/runtime/accounts.h"

namespace bridle {
namespace {

constexpr int64_t kUsualOpenFiles = 1024;

// The agent's own, without what it has taken for its work.
Result<Surroundings> surroundings_for(const SubmitRequest& work) {
  Surroundings surroundings = TRY(surroundings_of(getpid()));
  surroundings.nice = std::max(surroundings.nice, 0);
  surroundings.oom_score_adj = std::max(surroundings.oom_score_adj, 0);
  surroundings.umask = static_cast<mode_t>(work.umask & 0777);
  for (Rlimit& limit : surroundings.rlimits) {
    limit.soft = limit.resource == RLIMIT_NOFILE ? std::min(limit.soft, kUsualOpenFiles) : limit.soft;
  }
  return surroundings;
}

Result<Application> application_as(const Node& node, const ClusterSettings& settings,
                                   const Assignment& assignment, const Credentials& owner) {
  const SubmitRequest& work = *assignment.work;
  const Terms& terms = assignment.terms;
  const auto rank = std::ranges::find(terms.nodes, settings.name) - terms.nodes.begin();
  const auto job = std::make_shared<Job>();
  job->record = {.command = work.command,
                 .directory = work.directory,
                 .restarts = terms.restarts,
                 .part_of = terms.id.job,
                 .lasting_holds = terms.lasting_holds};
  job->life.terms = terms;
  job->life.imposed = terms.imposed;
  job->life.restores_by_force = terms.restores_by_force;
  job->life.origin = {
      .way = WayIn::kSpawn, .owner = owner, .cgroups = node.own_position, .paths = work.paths};
  if (node.under_systemd) {
    job->life.origin.cgroups = {.controlled = std::vector<std::string>(cgroup::kControllers.size())};
  }
  job->namespaces = TRY(host_namespaces(node.under_systemd));
  job->life.origin.namespaces = refs_of(job->namespaces);
  std::vector<std::string> variables = TRY(make_scratch(settings, terms, owner, work.options.limits));
  variables.push_back(fmt::format("BRIDLE_NODES={}", fmt::join(terms.nodes, ",")));
  variables.push_back(fmt::format("BRIDLE_NODE_RANK={}", rank));
  variables.push_back("BRIDLE_NODE=" + settings.name);
  Launch launch{.environment = merge_environment(work.environment, variables), .script = work.script};
  launch.surroundings = TRY(surroundings_for(work));
  if (rank > 0) {
    job->life.origin.paths.report.reset();
  }
  // It only holds the job's place, for the commands of `bridle exec`.
  if (rank > 0 && !work.each_node) {
    job->record.command = {"/bin/sleep", "infinity"};
    launch.script.reset();
  }
  job->launch = std::make_unique<Launch>(std::move(launch));
  const Identity identity = TRY(find_identity(owner));
  Application application{identity,     identity,     part_token(terms.id, work.token),
                          work.options, std::nullopt, job};
  // The controller has granted the class, and preempts by it.
  auto& job_class = application.options.sharing.job_class;
  job_class = job_class == JobClass::kExpedite ? JobClass::kNormal : job_class;
  return application;
}

}  // namespace

// With the submission's own token, since a controller that has lost its store may count its jobs from 1
// again.
std::string part_token(const PartId& id, std::string_view submission) {
  return fmt::format("{}/{}/{}", id.job.text, id.attempt, submission);
}

// The owner's groups are those that this node knows, whatever the submitting node said.
tl::expected<Application, Fault> application_for(const Node& node, const ClusterSettings& settings,
                                                 const Assignment& assignment,
                                                 std::optional<uid_t> known_user) {
  const uid_t uid = assignment.owner.uid;
  const auto account = account_of_owner(uid, assignment.owner.user, known_user);
  if (!account) {
    return tl::unexpected(account.error());
  }
  if (const Status usable = check_scratch(settings); !usable) {
    return tl::unexpected(Fault{HealthCheck::kScratch, usable.error().message});
  }
  return application_as(node, settings, assignment, account->value_or(Credentials{.uid = uid, .gid = uid}))
      .map_error([](const Error& error) { return Fault{.message = error.message}; });
}

}  // namespace bridle
