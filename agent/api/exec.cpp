// Starts steps, and takes the ends of their streams.
#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/core/records.h"
#include "agent/steps/exec_step.h"
#include "common/text/record_text.h"

namespace bridle::agent {

Status handle(Api& api, const Call& call, const ExecRequest& request) {
  if (!call.caller->identity.is_cluster_operator.has_value()) {
    return fail("that is for a cluster's jobs, whose ids begin with {}", kClusterPrefix);
  }
  const JobPtr part = TRY(find_live_job(api.core, call, request.id));
  if (request.command.empty() || !is_stream_token(request.token)) {
    return fail("the request lacks a command or a token");
  }
  const auto earlier = TRY(api.core.store.job_with_token(part->record.uid, request.token));
  if (earlier && !api.core.jobs.find(*earlier)) {
    call.reply(Refusal{.message = "the command has ended",
                       .exit_status = exit_status(TRY(stored_record(api.core, *earlier)))});
    return {};
  }
  if (!earlier && (part->phase() != Phase::kRunning || !part->group)) {
    return fail("job {} is ending", part->record.public_id().text);
  }
  return earlier ? answer_when_started(api.core, call, *earlier)
                 : apply_for_job(api.scheduler, call, TRY(step_application(api.core, *part, request)));
}

Status handle(Api& api, const Call& call, const AttachRequest& request) {
  return api.link && call.take_socket ? api.streams.attach(call, request)
                                      : fail("this node is in no cluster, so it has no streams");
}

}  // namespace bridle::agent
