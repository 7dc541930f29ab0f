#include "enforce/policy/requests.h"

namespace bridle {
namespace {

constexpr Duration kForEver = Duration::max();

Refusal no_cluster() {
  return {.message =
              "this node is in no cluster (it has no [cluster] in its settings); `sudo bridle-controller "
              "init --here` makes one of this host, and `bridle run --detach` runs a job without one"};
}

RequestRule about_job(const std::optional<JobId>& id, Route if_in_cluster, RequestRule rule) {
  rule.route = id && id->text.starts_with(kClusterPrefix) ? if_in_cluster : Route::kNode;
  return rule;
}

RequestRule about_cluster(RequestRule rule = {}, bool is_so = true) {
  rule.route = is_so ? Route::kController : Route::kNode;
  rule.without_cluster = no_cluster();
  return rule;
}

// A list can do without the controller.
RequestRule listing(bool of_cluster, Reply empty, std::optional<Act> needs, Cost cost) {
  return {of_cluster ? Route::kController : Route::kNode,
          needs,
          Act::kList,
          cost,
          std::chrono::seconds(3),
          true,
          std::move(empty)};
}

// NOLINTBEGIN(readability-named-parameter)
// clang-format off
using enum Route;
using enum Cost;
RequestRule row(const RunRequest&)          { return {}; }
RequestRule row(const LoginRequest&)        { return {.needs = Act::kLetIn}; }
RequestRule row(const AdoptRequest&)        { return {.on_job = Act::kAdoptInto, .cost = kSlow}; }
RequestRule row(const DoctorRequest&)       { return {.needs = Act::kDiagnose, .cost = kSlow}; }
RequestRule row(const OverviewRequest&)     { return {.needs = Act::kList, .cost = kSlow}; }
RequestRule row(const StandingRequest&)     { return {.cost = kSlow}; }
RequestRule row(const PardonRequest&)       { return {.needs = Act::kPardon}; }
RequestRule row(const RegisterRequest&)     { return {}; }
RequestRule row(const ImagesRequest&)       { return {}; }
RequestRule row(const AttachRequest&)       { return {}; }
RequestRule row(const DiscardRequest&)      { return {.on_job = Act::kRunAgain, .cost = kSlow}; }
RequestRule row(const ExecFailedRequest& r) { return about_job(r.id, kController, {.on_job = Act::kKill}); }
RequestRule row(const ShowRequest& r)       { return about_job(r.id, kController, {.cost = kFindsJobs}); }
RequestRule row(const WaitRequest& r)       { return about_job(r.id, kController, {.on_job = Act::kWait, .patience = kForEver}); }
RequestRule row(const KillRequest& r)       { return about_job(r.id, kController, {.on_job = Act::kKill, .cost = kEndsJobs}); }
RequestRule row(const HoldRequest& r)       { return about_job(r.id, kController, {.on_job = Act::kHold}); }
RequestRule row(const MigrateRequest& r)    { return about_job(r.id, kController, {.on_job = Act::kChange}); }
RequestRule row(const RestoreRequest& r)    { return about_job(r.id, kController, {.on_job = Act::kRunAgain}); }
RequestRule row(const RequeueRequest& r)    { return about_job(r.id, kController, {.on_job = Act::kRunAgain}); }
RequestRule row(const SignalRequest& r)     { return about_job(r.id, kJobsNodes, {.on_job = Act::kSignal}); }
RequestRule row(const SuspendRequest& r)    { return about_job(r.id, kJobsNodes, {.on_job = Act::kSuspend}); }
RequestRule row(const ResumeRequest& r)     { return about_job(r.id, kJobsNodes, {.on_job = Act::kSuspend}); }
RequestRule row(const CheckpointRequest& r) { return about_job(r.id, kJobsNodes, {.on_job = Act::kSuspend}); }
RequestRule row(const StatusRequest& r)     { return about_job(r.id, kJobsNodes, {.on_job = Act::kInspect}); }
RequestRule row(const SubmitRequest&)       { return about_cluster(); }
RequestRule row(const BankRequest&)         { return about_cluster(); }
RequestRule row(const ReserveRequest&)      { return about_cluster(); }
RequestRule row(const ShareRequest&)        { return about_cluster({.is_repeatable = true}); }
RequestRule row(const DrainRequest& r)      { return about_cluster({.needs = Act::kDrain}, r.node.has_value()); }
RequestRule row(const PurgeRequest& r)      { return about_cluster({.needs = Act::kPurge}, r.cluster); }
RequestRule row(const NodesRequest&)        { return listing(true, no_cluster(), std::nullopt, kUsual); }
RequestRule row(const ListRequest& r)       { return listing(r.cluster, JobList{}, Act::kList, r.all ? kSlow : kFindsJobs); }
RequestRule row(const UsageRequest& r)      { return listing(r.cluster, UsageReport{}, Act::kList, kSlow); }
RequestRule row(const EventsRequest& r)     { return listing(r.cluster, EventList{}, std::nullopt, kSlow); }
// clang-format on
// NOLINTEND(readability-named-parameter)

// A coordinator may change a job's place in the queue, but not its limits.
RequestRule row(const SetRequest& r) {
  return about_job(
      r.id, kController,
      {.on_job = r.options.limits != Limits() || r.options.name || !r.wishes.labels.empty() ? Act::kChange
                                                                                            : Act::kHold});
}

RequestRule row(const BriefsRequest& /*r*/) {
  return about_cluster({.needs = Act::kList, .is_repeatable = true});
}

RequestRule row(const QueuesRequest& r) {
  return about_cluster({.needs = r.change ? Act::kControlQueue : Act::kList, .is_repeatable = !r.change});
}

RequestRule row(const ExecRequest& r) {
  return about_job(
      r.id, kController,
      {.on_job = Act::kExec, .patience = kForEver, .is_repeatable = true, .without_cluster = no_cluster()});
}

// The request for each of its jobs has its own row.
RequestRule row(const BatchRequest& r) {
  return {.route = r.cluster ? kController : kNode,
          .cost = std::holds_alternative<KillRequest>(r.action) ? kEndsJobs : kUsual};
}

}  // namespace

RequestRule rule_for(const Request& request) {
  return std::visit([](const auto& kind) { return row(kind); }, request);
}

}  // namespace bridle
