#include "agent/api/api.h"

#include "agent/api/lookup.h"
#include "enforce/policy/requests.h"

namespace bridle::agent {

Status route(Api& api, const Call& call, Request request, Fd descriptor) {
  const RequestRule rule = rule_for(request);
  if (rule.route != Route::kNode && api.link) {
    TRY(std::holds_alternative<SubmitRequest>(request) ? call.caller->named : Status());
    api.link->remote.ask(call, std::move(request));
    return {};
  }
  if (rule.route != Route::kNode && rule.without_cluster) {
    call.reply(*rule.without_cluster);
    return {};
  }
  return handle_here(api, call, std::move(request), std::move(descriptor));
}

Status handle_here(Api& api, Call call, Request request, Fd descriptor) {
  const RequestRule rule = rule_for(request);
  TRY(rule.needs ? may(api.core, call, *rule.needs) : Status());
  call.act = rule.on_job;
  return std::visit(
      [&]<typename Kind>(Kind& chosen) -> Status {
        if constexpr (requires { handle(api, call, std::move(chosen), Fd()); }) {
          return handle(api, call, std::move(chosen), std::move(descriptor));
        } else if constexpr (requires { handle(api, call, chosen); }) {
          return handle(api, call, chosen);
        } else {
          return fail("that is for a cluster's jobs, whose ids begin with {}", kClusterPrefix);
        }
      },
      request);
}

}  // namespace bridle::agent
