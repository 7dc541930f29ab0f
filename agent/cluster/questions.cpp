#include "agent/cluster/questions.h"

#include "agent/cluster/exec.h"
#include "agent/cluster/link.h"

namespace bridle {
namespace {

constexpr Duration kQuestionInterval = std::chrono::seconds(1);
constexpr Duration kAnswerLife = std::chrono::seconds(30);

// A list can do without the controller, and a wait outlasts it.
Duration patience_for(const Request& request) {
  if (std::holds_alternative<WaitRequest>(request) || std::holds_alternative<ExecRequest>(request)) {
    return Duration::max();
  }
  const bool only_lists =
      std::holds_alternative<ListRequest>(request) || std::holds_alternative<EventsRequest>(request) ||
      std::holds_alternative<UsageRequest>(request) || std::holds_alternative<NodesRequest>(request);
  return std::chrono::seconds(only_lists ? 3 : 20);
}

std::optional<JobId> cluster_job_around(const Node& node, const Caller& caller) {
  JobPtr job = node.jobs.holding(caller.cgroup);
  while (job && !job->life.terms) {
    job = node.jobs.parent_of(*job);
  }
  return job ? job->record.part_of : std::nullopt;
}

Error unanswered(const Request& request, const std::optional<std::string>& trouble) {
  return {fmt::format("{}; {}", trouble.value_or("the controller does not answer"),
                      std::holds_alternative<SubmitRequest>(request)
                          ? "when that is mended, look in `bridle ls` before you submit the job again"
                          : "the cluster's jobs run on meanwhile")};
}

}  // namespace

void Questions::ask(const Call& call, Request request) {
  const Identity& caller = call.caller->identity;
  const std::string number = fmt::format("{}.{}", session_, ++count_);
  const auto message =
      std::make_shared<const ClusterMessage>(Question{.number = number,
                                                      .caller = {caller.uid, caller.user, caller.groups},
                                                      .request = std::move(request),
                                                      .inside = cluster_job_around(node_, *call.caller)});
  node_.link->send(message);
  asked_[number] = {call, message, instant_now()};
  if (!timer_) {
    timer_ = node_.loop.after(kQuestionInterval, [this] { repeat(); });
  }
}

void Questions::hear(const Answer& answer) {
  if (const auto found = asked_.find(answer.number); found != asked_.end() && answer.reply) {
    const Asked asked = std::move(asked_.extract(found).mapped());
    const auto& question = std::get<Question>(*asked.message);
    const auto* work = std::get_if<SubmitRequest>(&question.request);
    if (const auto* accepted = std::get_if<Accepted>(&*answer.reply);
        accepted != nullptr && work != nullptr) {
      node_.link->note_id(accepted->id);
      node_.link->receipts.keep({.id = {accepted->id, 0, submission_of(question.caller.uid, work->token)},
                                 .owner = question.caller,
                                 .work = *work,
                                 .submitted_at = time_now()});
    }
    asked.call.reply(*answer.reply);
  } else if (found != asked_.end()) {
    found->second.heard = instant_now();
  }
}

void Questions::repeat() {
  std::erase_if(asked_, [this](const auto& entry) {
    const auto& [call, message, heard] = entry.second;
    const auto& question = std::get<Question>(*message);
    const bool is_overdue = instant_now() - heard > patience_for(question.request);
    if (is_overdue) {
      call.refuse(unanswered(question.request, node_.link->trouble()));
    } else if (!call.connection.expired() && message.use_count() == 1) {
      node_.link->send(message);
    }
    return is_overdue || call.connection.expired();
  });
  timer_ = asked_.empty() ? Watch() : node_.loop.after(kQuestionInterval, [this] { repeat(); });
}

void Questions::answer(Question question) {
  std::erase_if(answered_,
                [](const auto& entry) { return instant_now() - entry.second->asked > kAnswerLife; });
  auto& known = answered_[question.number];
  if (known) {
    known->asked = instant_now();
    node_.link->send(Answer{question.number, known->reply});
    return;
  }
  known = std::make_shared<Answered>(Answered{instant_now()});
  const JobPtr part = node_.link->parts.live_part(question.part);
  Caller caller{.identity = {.uid = question.caller.uid,
                             .user = question.caller.user,
                             .is_cluster_operator = question.is_operator}};
  caller.cgroup = part && question.inside == question.part.job ? part->life.position.unified : "";
  const Call call{.caller = std::make_shared<const Caller>(std::move(caller)),
                  .connection = known,
                  .reply = [this, number = question.number, weak = std::weak_ptr(known)](const Reply& reply) {
                    const auto* refusal = std::get_if<Refusal>(&reply);
                    // These may as well be asked afresh.
                    if ((refusal != nullptr && refusal->retry) || std::holds_alternative<ExecOutput>(reply)) {
                      answered_.erase(number);
                    } else if (const auto kept = weak.lock()) {
                      kept->reply = reply;
                    }
                    node_.link->send(Answer{number, reply});
                  }};
  call.refuse_if(carry_out(call, std::move(question)));
}

Status Questions::carry_out(const Call& call, Question question) {
  Request& request = question.request;
  JobId* id = job_named_in(request);
  if (id == nullptr) {
    return std::holds_alternative<DrainRequest>(request) ? handle_here(node_, call, std::move(request), {})
                                                         : fail("the controller may not ask that");
  }
  const JobPtr part = node_.link->parts.live_part(question.part);
  if (!part || part->phase() == Phase::kStarting) {
    call.reply(Refusal{
        .message = fmt::format("job {} is starting or ending on {}", id->text, node_.settings.cluster.name),
        .retry = true});
    return {};
  }
  *id = part->record.id;
  if (const auto* exec = std::get_if<ExecRequest>(&request)) {
    return exec_in_part(node_, call, part, *exec);
  }
  return handle_here(node_, call, std::move(request), {});
}

}  // namespace bridle
