// The requests that come through nodes. Each is handled within a round.
#pragma once

#include "common/runtime/workers.h"
#include "controller/model/call.h"
#include "controller/rounds/cluster.h"

namespace bridle::controller {

struct Api {
  explicit Api(Cluster& its_cluster);

  Cluster& cluster;
  Workers workers{cluster.loop, 2};
  RpcClient client;
  RpcServer server;
};
void on_request(Api& api, const std::string& node, const RpcRequest& rpc);
// Sees to it that the call is answered.
void serve_any(Api& api, Call call, const Request& request);
// Has each of the nodes carry out the request for the caller. `done` gets their replies in that order.
void relay(Api& api, const Call& call, const std::vector<std::string>& nodes, Request request,
           const std::function<void(std::vector<Reply>)>& done);

// Changes the limits of a job that is not placed, or of a copy, if the caller may.
Status change_limits(const Call& call, ClusterJob& job, const Limits& change);
// The nodes of its parts that are not over. It is an error if there are none.
Result<std::vector<std::string>> running_on(const ClusterJob& job);
// The live job, or null for one that has ended. An act that the caller may not do to it is an error.
Result<ClusterJobPtr> find_job(Cluster& cluster, const Call& call, const JobId& id);
Result<ClusterJobPtr> find_live_job(Cluster& cluster, const Call& call, const JobId& id);
// By the rules that a node has for its own jobs.
Status may(const Call& call, Act act, std::optional<uid_t> owner = std::nullopt);
// With its place in the queue, and without what is not the caller's to see.
JobRecord record_for(Cluster& cluster, const Call& call, const ClusterJob& job);
// Why it waits, as of the last plan, and for an array how many of its tasks run.
void add_outlook(Cluster& cluster, const ClusterJob& job, JobRecord& record);
JobRecord as_seen_by(const Call& call, JobRecord record);
void reply_at_rest(Cluster& cluster, const Call& call, const ClusterJobPtr& job,
                   std::optional<JobState> or_unlike = std::nullopt);

// Each either fails at once, or sees to it that the call is answered.
Status serve(Api& api, const Call& call, const SubmitRequest& request);
Status serve(Api& api, const Call& call, const ListRequest& request);
Status serve(Api& api, const Call& call, const ShowRequest& request);
Status serve(Api& api, const Call& call, const WaitRequest& request);
Status serve(Api& api, const Call& call, const EventsRequest& request);
Status serve(Api& api, const Call& call, const NodesRequest& request);
Status serve(Api& api, const Call& call, const KillRequest& request);
Status serve(Api& api, const Call& call, const HoldRequest& request);
Status serve(Api& api, const Call& call, const CheckpointRequest& request);
Status serve(Api& api, const Call& call, const MigrateRequest& request);
Status serve(Api& api, const Call& call, const RestoreRequest& request);
Status serve(Api& api, const Call& call, const DiscardRequest& request);
Status serve(Api& api, const Call& call, const SetRequest& request);
Status serve(Api& api, const Call& call, const ExecRequest& request);
Status serve(Api& api, const Call& call, const DrainRequest& request);
Status serve(Api& api, const Call& call, const UsageRequest& request);
Status serve(Api& api, const Call& call, const BankRequest& request);
Status serve(Api& api, const Call& call, const ShareRequest& request);
Status serve(Api& api, const Call& call, const ReserveRequest& request);
Status serve(Api& api, const Call& call, const RequeueRequest& request);
Status serve(Api& api, const Call& call, const BatchRequest& request);
Status serve(Api& api, const Call& call, const PurgeRequest& request);
Status serve(Api& api, const Call& call, const QueuesRequest& request);
Status serve(Api& api, const Call& call, const BriefsRequest& request);

Status check_labels(const std::vector<std::string>& labels);
// For a request that only the nodes of a running job can carry out.
Status serve_on_nodes(Api& api, const Call& call, Request request);

}  // namespace bridle::controller
