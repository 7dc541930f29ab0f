#pragma once

#include <functional>
#include <memory>

#include "agent/launch/inspect.h"
#include "agent/node.h"
#include "common/base/pidfd.h"

namespace bridle {

// The other end of a connection, as the kernel describes it.
struct Caller {
  Identity identity;
  Credentials credentials;
  pid_t pid = 0;
  ProcessRef process;  // not a pidfd, since a call that waits can outlast its connection
  std::string cgroup;  // its cgroup2 path when it connected
  Status named;  // an error if the user database failed. Rules go by names, so such a caller gets no new job

  [[nodiscard]] bool has_gone() const {
    const Fd pidfd = reopen(process);
    return !pidfd || has_exited(pidfd.get());
  }
};

// One request that is yet to be answered. The answer is dropped if the caller has gone.
struct Call {
  std::shared_ptr<const Caller> caller;
  std::weak_ptr<const void> connection;
  std::function<void(const Reply&)> reply;

  void refuse(const Error& error) const { reply(Refusal{.message = error.message, .code = error.code}); }
  void refuse_if(const Status& status) const {
    if (!status) {
      refuse(status.error());
    }
  }
};

// Each either fails at once, or sees to it that the call is answered.
Status handle_here(Node& node, const Call& call, Request request, Fd descriptor);
Status handle(Node& node, const Call& call, RunRequest request, Fd pidfd);
Status handle(Node& node, const Call& call, const AdoptRequest& request, Fd pidfd);
Status handle(Node& node, const Call& call, const ExecFailedRequest& request);
Status handle(Node& node, const Call& call, const ListRequest& request);
Status handle(Node& node, const Call& call, const ShowRequest& request);
Status handle(Node& node, const Call& call, const WaitRequest& request);
Status handle(Node& node, const Call& call, const KillRequest& request);
Status handle(Node& node, const Call& call, const SignalRequest& request);
Status handle(Node& node, const Call& call, const SetRequest& request);
Status handle(Node& node, const Call& call, const UsageRequest& request);
Status handle(Node& node, const Call& call, const DoctorRequest& request);
Status handle(Node& node, const Call& call, const SuspendRequest& request);
Status handle(Node& node, const Call& call, const ResumeRequest& request);
Status handle(Node& node, const Call& call, const DrainRequest& request);
Status handle(Node& node, const Call& call, const EventsRequest& request);
Status handle(Node& node, const Call& call, const StandingRequest& request);
Status handle(Node& node, const Call& call, const PardonRequest& request);
Status handle(Node& node, const Call& call, const OverviewRequest& request);
Status handle(Node& node, const Call& call, const CheckpointRequest& request);
Status handle(Node& node, const Call& call, const RestoreRequest& request);
Status handle(Node& node, const Call& call, const RequeueRequest& request);
Status handle(Node& node, const Call& call, const BatchRequest& request);
Status handle(Node& node, const Call& call, const PurgeRequest& request);
Status handle(Node& node, const Call& call, const ImagesRequest& request);
Status handle(Node& node, const Call& call, const DiscardRequest& request);
Status handle(Node& node, const Call& call, const StatusRequest& request);
Status handle(Node& node, const Call& call, const RegisterRequest& request, Fd descriptor);

}  // namespace bridle
