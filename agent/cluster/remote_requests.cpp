#include "agent/cluster/remote_requests.h"

#include "agent/cluster/link.h"
#include "enforce/policy/requests.h"

namespace bridle::agent {
namespace {

constexpr Duration kRepeatInterval = std::chrono::seconds(1);

SendMessage through(const Link& link) {
  return [&link](const std::string& /*controller*/, std::shared_ptr<const ClusterMessage> message) {
    link.send(std::move(message));
  };
}

std::optional<JobId> cluster_job_around(const Core& core, const Caller& caller) {
  JobPtr job = core.jobs.holding(caller.cgroup);
  while (job && !job->runtime.desired) {
    job = core.jobs.parent_of(*job);
  }
  return job ? job->record.part_of : std::nullopt;
}

std::optional<std::string> why_no_mail(const NotifySettings& notify, const Principal& owner) {
  if (!notify.command.empty() || (notify.mail && owner.user != std::to_string(owner.uid))) {
    return std::nullopt;
  }
  return notify.mail ? "a user who has no name has no mailbox"
                     : "this node has neither mail nor a command in [notify]";
}

Error unanswered(const Request& request, const std::optional<std::string>& trouble) {
  return {fmt::format("{}; {}", trouble.value_or("the controller does not answer"),
                      std::holds_alternative<SubmitRequest>(request)
                          ? "when that is mended, look in `bridle ls` before you submit the job again"
                          : "the cluster's jobs run on meanwhile")};
}

}  // namespace

RemoteRequests::RemoteRequests(Link& link, Handler handler)
    : link_(link),
      handler_(std::move(handler)),
      client_(random_name(), through(link)),
      server_(through(link)) {}

void RemoteRequests::ask(const Call& call, Request request) {
  const Identity& caller = call.caller->identity;
  const Duration patience = rule_for(request).patience;
  client_.start({.caller = {caller.uid, caller.user, caller.groups},
                 .request = std::move(request),
                 .inside = cluster_job_around(link_.core, *call.caller)},
                {.patience = patience,
                 .interest = call.connection,
                 .done = [this, call](const RpcRequest& asked, const std::optional<Reply>& reply) {
                   on_reply(call, asked, reply);
                 }});
  if (!timer_) {
    timer_ = link_.core.loop.after(kRepeatInterval, [this] { repeat(); });
  }
}

void RemoteRequests::on_reply(const Call& call, const RpcRequest& rpc, const std::optional<Reply>& reply) {
  if (!reply) {
    call.refuse(unanswered(rpc.request, link_.trouble()));
    return;
  }
  const auto* work = std::get_if<SubmitRequest>(&rpc.request);
  if (const auto* accepted = std::get_if<Accepted>(&*reply); accepted != nullptr && work != nullptr) {
    link_.note_id(accepted->id);
    link_.receipts.keep({.id = {accepted->id, 0, submission_of(rpc.caller.uid, work->token)},
                         .owner = rpc.caller,
                         .work = *work,
                         .submitted_at = time_now()});
    if (const auto cause =
            work->mail.empty() ? std::nullopt : why_no_mail(link_.core.settings.notify, rpc.caller)) {
      Accepted warned = *accepted;
      warned.notices.push_back("--mail will send nothing: " + *cause);
      call.reply(warned);
      return;
    }
  }
  call.reply(*reply);
}

void RemoteRequests::repeat() {
  timer_ = client_.repeat() ? link_.core.loop.after(kRepeatInterval, [this] { repeat(); }) : Watch();
}

void RemoteRequests::on_request(RpcRequest rpc) {
  server_.forget_old_requests();
  const auto responder = server_.accept("", rpc.number, rule_for(rpc.request).is_repeatable);
  if (!responder) {
    return;
  }
  const JobPtr part = link_.parts.live_part(rpc.part);
  Caller caller{
      .identity = {.uid = rpc.caller.uid, .user = rpc.caller.user, .is_cluster_operator = rpc.is_operator}};
  caller.cgroup = part && rpc.inside == rpc.part.job ? part->runtime.position.unified : "";
  const Call call{std::make_shared<const Caller>(std::move(caller)), responder->interest, responder->reply};
  call.refuse_if(carry_out(call, std::move(rpc)));
}

Status RemoteRequests::carry_out(const Call& call, RpcRequest rpc) {
  Request& request = rpc.request;
  JobId* id = job_named_in(request);
  if (id == nullptr) {
    return std::holds_alternative<DrainRequest>(request) ? handler_(call, std::move(request))
                                                         : fail("the controller may not ask that");
  }
  const JobPtr part = link_.parts.live_part(rpc.part);
  if (!part || part->phase() == Phase::kStarting) {
    call.reply(Refusal{.message = fmt::format("job {} is starting or ending on {}", id->text,
                                              link_.core.settings.cluster.name),
                       .retry = true});
    return {};
  }
  *id = part->record.id;
  return handler_(call, std::move(request));
}

}  // namespace bridle::agent
