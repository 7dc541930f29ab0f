#include "agent/cluster/part_launch.h"

#include <fmt/ranges.h>
#include <sys/resource.h>

#include <algorithm>

#include "agent/core/processes.h"
#include "agent/core/users.h"
#include "agent/launch/health.h"
#include "agent/launch/mpi_hosts.h"
#include "agent/launch/scratch.h"
#include "agent/launch/virtual_node.h"
#include "common/text/file_patterns.h"

namespace bridle::agent {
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

// They count as defaults, so that a job which this one submits does not inherit them.
std::vector<std::string> with_asked_variables(std::vector<std::string> environment,
                                              const ClusterSettings& settings, const Assignment& assignment,
                                              const std::vector<int64_t>& ranks) {
  const SubmitRequest& work = *assignment.work;
  const DesiredState& desired = assignment.desired;
  const std::vector<std::string> nodes = nodes_as_seen(desired);
  const size_t index = index_of_node(settings, desired);
  VariableValues values =
      values_of({{.id = desired.id.job, .name = work.options.name, .limits = work.options.limits},
                 {.nodes = nodes,
                  .queueing = Queueing{.bank = work.wishes.bank, .queue = work.wishes.queue},
                  .restarts = desired.restarts}});
  values["node"] = nodes.at(index);
  values["scratch"] = scratch_of(settings, desired.id.job);
  values["node-rank"] = std::to_string(index);
  add_host_values(values, directory_of_part(settings, desired.id.job), nodes, ranks);
  return with_defaults(std::move(environment), expand_variables(work.variables, values));
}

Result<Application> application_as(const Core& core, const ClusterSettings& settings,
                                   const Assignment& assignment, const Credentials& owner) {
  const SubmitRequest& work = *assignment.work;
  const DesiredState& desired = assignment.desired;
  const size_t rank = index_of_node(settings, desired);
  const std::vector<std::string> nodes = nodes_as_seen(desired);
  const auto job = std::make_shared<Job>();
  job->record = {{.command = work.command, .directory = work.directory, .part_of = desired.id.job},
                 {.lasting_suspensions = desired.lasting_suspensions, .restarts = desired.restarts}};
  job->runtime.desired = desired;
  job->runtime.imposed = desired.imposed;
  job->runtime.restores_by_force = desired.restores_by_force;
  job->runtime.origin = {
      .way = WayIn::kSpawn, .owner = owner, .cgroups = core.own_position, .paths = work.paths};
  if (core.under_systemd) {
    job->runtime.origin.cgroups = {.controlled = std::vector<std::string>(cgroup::kControllers.size())};
  }
  job->namespaces = TRY(host_namespaces(core.under_systemd));
  job->runtime.origin.namespaces = refs_of(job->namespaces);
  const std::vector<int64_t> ranks = ranks_of(work, desired.nodes.size());
  std::vector<std::string> variables = TRY(make_scratch(settings, desired, owner, ranks));
  variables.push_back(fmt::format("BRIDLE_NODES={}", fmt::join(nodes, ",")));
  variables.push_back(fmt::format("BRIDLE_NODE_RANK={}", rank));
  variables.push_back("BRIDLE_NODE=" + nodes.at(rank));
  Launch launch{.environment = merge_environment(without_defaults(work.environment), variables),
                .script = work.script};
  if (!work.variables.empty()) {
    launch.environment = with_asked_variables(std::move(launch.environment), settings, assignment, ranks);
  }
  launch.surroundings = TRY(surroundings_for(work));
  if (rank > 0) {
    job->runtime.origin.paths.report.reset();
  }
  job->runtime.origin.runs_command = rank == 0 || work.each_node;
  job->runtime.origin.stream = rank == 0 ? work.stream : std::nullopt;
  // A task must not empty a file that the others write.
  const auto is_shared = [&](const std::optional<std::string>& path) {
    return work.array && path && !has_pattern(*path, "ja");
  };
  job->runtime.origin.paths.appends_output |= is_shared(work.paths.output);
  job->runtime.origin.paths.appends_error |= is_shared(work.paths.error);
  job->start.launch = std::make_unique<Launch>(std::move(launch));
  const Identity identity = TRY(find_identity(owner));
  // The controller has placed the job by these two, so the node's defaults must not change them.
  JobOptions options = work.options;
  options.sharing.job_class = options.sharing.rank();
  options.sharing.gang = options.sharing.is_gang();
  return Application{identity, identity, part_token(desired.id, work.token), options, std::nullopt, job,
                     {},       true};
}

}  // namespace

// With the submission's own token, since a controller that has lost its store may count its jobs from 1
// again.
std::string part_token(const PartId& id, std::string_view submission) {
  return fmt::format("{}/{}/{}", id.job.text, id.attempt, submission);
}

// The owner's groups are those that this node knows, whatever the submitting node said.
tl::expected<Application, Fault> application_for(const Core& core, const ClusterSettings& settings,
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
  return application_as(core, settings, assignment, account->value_or(Credentials{.uid = uid, .gid = uid}))
      .map_error([](const Error& error) { return Fault{.message = error.message}; });
}

}  // namespace bridle::agent
