#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/core/records.h"
#include "agent/steps/exec_step.h"
#include "common/text/record_text.h"

namespace bridle::agent {
namespace {

// Its end is read before its files, so that nothing is written after what is taken for the last.
Status answer_with_output(Core& core, const Call& call, const JobId& id, const JobPaths& paths,
                          const ExecRequest& request) {
  const auto exit =
      core.jobs.find(id) ? std::nullopt : std::optional(exit_status(TRY(stored_record(core, id))));
  core.queries.run([paths, request, exit] { return read_step_output(paths, request, exit); },
                   [call](ExecOutput read) { call.reply(std::move(read)); });
  return {};
}

}  // namespace

Status handle(Api& api, const Call& call, const ExecRequest& request) {
  if (!call.caller->identity.is_cluster_operator.has_value()) {
    return fail("that is for a cluster's jobs, whose ids begin with {}", kClusterPrefix);
  }
  const JobPtr part = TRY(find_live_job(api.core, call, request.id));
  if (request.command.empty() || request.token.empty() ||
      request.token.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return fail("the request lacks a command or a token");
  }
  const JobPaths paths = step_paths(api.core.settings.cluster, *part, request.token);
  if (const auto id = TRY(api.core.store.job_with_token(part->record.uid, request.token))) {
    return answer_with_output(api.core, call, *id, paths, request);
  }
  if (part->phase() != Phase::kRunning || !part->group) {
    return fail("job {} is ending", part->record.part_of->text);
  }
  Call starter = call;
  starter.reply = [call](const Reply& reply) {
    call.reply(std::holds_alternative<Accepted>(reply) ? ExecOutput{} : reply);
  };
  return apply_for_job(api.scheduler, starter, TRY(step_application(api.core, *part, request, paths)));
}

}  // namespace bridle::agent
