#pragma once

#include "agent/cluster/link.h"
#include "agent/guards/guards.h"
#include "agent/steps/stream_relay.h"
#include "common/config/settings_files.h"

namespace bridle::agent {

// What the handlers of requests work with, which is every other part.
struct Api {
  Core& core;
  Launcher& launcher;
  Accounting& accounting;
  Lifecycle& lifecycle;
  Checkpoints& checkpoints;
  Scheduler& scheduler;
  Guards& guards;
  const SettingsSource settings_source;
  bool settings_are_stale = false;        // the files had a mistake when they were last read
  std::unique_ptr<Link> link;             // null on a node that stands alone
  std::optional<std::string> join_fault;  // why a node with [cluster] has no link
  int64_t refusals = 0;
  StreamRelay streams{core};
};

// Sends the request where its row of enforce/policy/requests.cpp says.
Status route(Api& api, const Call& call, Request request, Fd descriptor);
// Authorises it by that row, and calls its handler.
Status handle_here(Api& api, Call call, Request request, Fd descriptor);

// Each either fails at once, or sees to it that the call is answered.
Status handle(Api& api, const Call& call, RunRequest request, Fd pidfd);
Status handle(Api& api, const Call& call, const AdoptRequest& request, Fd pidfd);
Status handle(Api& api, const Call& call, const LoginRequest& request);
Status handle(Api& api, const Call& call, const ExecFailedRequest& request);
Status handle(Api& api, const Call& call, const ListRequest& request);
Status handle(Api& api, const Call& call, const ShowRequest& request);
Status handle(Api& api, const Call& call, const WaitRequest& request);
Status handle(Api& api, const Call& call, const KillRequest& request);
Status handle(Api& api, const Call& call, const SignalRequest& request);
Status handle(Api& api, const Call& call, const SetRequest& request);
Status handle(Api& api, const Call& call, const UsageRequest& request);
Status handle(Api& api, const Call& call, const DoctorRequest& request);
Status handle(Api& api, const Call& call, const SuspendRequest& request);
Status handle(Api& api, const Call& call, const ResumeRequest& request);
Status handle(Api& api, const Call& call, const DrainRequest& request);
Status handle(Api& api, const Call& call, const EventsRequest& request);
Status handle(Api& api, const Call& call, const StandingRequest& request);
Status handle(Api& api, const Call& call, const PardonRequest& request);
Status handle(Api& api, const Call& call, const OverviewRequest& request);
Status handle(Api& api, const Call& call, const CheckpointRequest& request);
Status handle(Api& api, const Call& call, const RestoreRequest& request);
Status handle(Api& api, const Call& call, const RequeueRequest& request);
Status handle(Api& api, const Call& call, const BatchRequest& request);
Status handle(Api& api, const Call& call, const PurgeRequest& request);
Status handle(Api& api, const Call& call, const ImagesRequest& request);
Status handle(Api& api, const Call& call, const DiscardRequest& request);
Status handle(Api& api, const Call& call, const ExecRequest& request);
Status handle(Api& api, const Call& call, const AttachRequest& request);
Status handle(Api& api, const Call& call, const StatusRequest& request);
Status handle(Api& api, const Call& call, const RegisterRequest& request, Fd descriptor);

}  // namespace bridle::agent
