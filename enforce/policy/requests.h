// The one table of how each request is routed, authorised and timed, for the agent and the controller.
#pragma once

#include "common/proto/messages.h"
#include "enforce/policy/access.h"

namespace bridle {

enum class Route {
  kNode,
  kController,
  kJobsNodes,  // through the controller, to each node that the job runs on
};

// How a request counts against its caller's quotas at the agent.
enum class Cost {
  kUsual,
  kSlow,  // it reads another process's memory, the whole store or the host, on threads that all users share
  kFindsJobs,  // it may use a spare connection
  kEndsJobs,   // no quota keeps a user from it
};

struct RequestRule {
  Route route = Route::kNode;
  std::optional<Act> needs;  // checked before its handler is called
  Act on_job = Act::kList;   // checked when its handler finds the job
  Cost cost = Cost::kUsual;
  Duration patience = std::chrono::seconds(20);  // with a controller that says nothing
  bool is_repeatable = false;                    // carrying it out twice does no harm
  std::optional<Reply> without_cluster;          // on a lone node, in place of the node's own handler
};

RequestRule rule_for(const Request& request);

}  // namespace bridle
