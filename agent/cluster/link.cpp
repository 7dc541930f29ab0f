#include "agent/cluster/link.h"

#include <algorithm>
#include <set>

#include "agent/jobs/measure.h"
#include "agent/jobs/tenants.h"
#include "checkpoint/cpu_features.h"

namespace bridle {

Status Link::open() {
  TRY(parts.recover());
  cpu_features_ = checkpoint::cpu_features();
  std::ranges::sort(cpu_features_);
  const ClusterSettings& settings = node_.settings.cluster;
  broker_ =
      TRY(Broker::open(node_.loop, &node_.log, settings.broker, Broker::to_node(settings.name),
                       {[this](std::span<Broker::Letter> letters) { read(letters); }, [this] { beat(); }}));
  return {};
}

void Link::close() {
  broker_ = nullptr;
  heartbeat_ = {};
}

void Link::send(const ClusterMessage& message) const {
  if (broker_) {
    node_.log.warn_if(broker_->publish(Broker::from_node(node_.settings.cluster.name), message));
  }
}

void Link::read(std::span<Broker::Letter> letters) {
  for (auto& [name, message] : letters) {
    if (auto* orders = std::get_if<Orders>(&message); orders != nullptr && !node_.stopping) {
      take_orders(std::move(*orders));
    } else if (auto* question = std::get_if<Question>(&message)) {
      questions.answer(std::move(*question));
    } else if (auto* answer = std::get_if<Answer>(&message)) {
      questions.hear(*answer);
    }
  }
}

void Link::take_orders(Orders orders) {
  constexpr auto kSlowestUsefulEcho = std::chrono::milliseconds(50);
  // The controller read its clock somewhere within the round trip, so only a short one says much.
  if (const Duration trip = time_now() - orders.heartbeat.value_or(Time()); trip < kSlowestUsefulEcho) {
    const bool is_first = !std::exchange(clock_offset_, *orders.heartbeat + trip / 2 - orders.sent);
    orders.wants_heartbeat |= is_first;
  }
  for (Assignment& assignment : orders.assignments) {
    parts.take(std::move(assignment));
  }
  for (const PartId& id : orders.acknowledged) {
    parts.forget(id);
  }
  if (orders.wants_heartbeat) {
    beat();
    questions.repeat();
  }
}

void Link::beat_soon() {
  heartbeat_ = node_.loop.after(Duration(0), [this] { beat(); });
}

void Link::beat() {
  heartbeat_ = node_.loop.after(kHeartbeat, [this] { beat(); });
  report(parts.ids(), true);
}

void Link::report_soon(const PartId& part) {
  unreported_.insert(part);
  if (!report_timer_) {
    report_timer_ = node_.loop.after(Duration(0), [this] {
      report_timer_ = {};
      report(std::exchange(unreported_, {}), false);
    });
  }
}

// Nothing waits between reading the parts and sending them, so a heartbeat never omits one that has been
// reported. Their figures are those of the measurement that the last heartbeat began.
void Link::report(const std::set<PartId>& ids, bool is_heartbeat) {
  Report report;
  for (const PartId& id : ids) {
    if (auto part = parts.report(id, !is_heartbeat)) {
      report.parts.push_back(std::move(*part));
    }
  }
  if (is_heartbeat) {
    report.offer = offer();
    report.clock_offset = clock_offset_;
    report.sent = time_now();
    parts.measure_all();
  }
  if (is_heartbeat || !report.parts.empty()) {
    send(std::move(report));
  }
}

Offer Link::offer() const {
  const Settings& settings = node_.settings;
  Offer offer{.instance = node_.instance.id,
              .runs_jobs = settings.cluster.runs_jobs,
              .draining = node_.drain.has_value(),
              .cpus = node_.capacity.slots,
              .memory = node_.capacity.memory,
              .gpus = node_.capacity.gpus,
              .image_directory = settings.checkpoint.directory,
              .features = settings.cluster.features,
              .cpu_features = cpu_features_,
              .kept_bank = node_.drain ? node_.drain->kept_bank : std::nullopt,
              .cores = node_.cores,
              .devices = settings.devices.managed};
  for (const auto& job : node_.jobs.all()) {
    if (!job->record.parent && !job->life.terms && job->is_active()) {
      const Resources demand = demand_of(node_, *job, job->record.limits);
      offer.local_cpus = offer.local_cpus + demand.slots;
      offer.local_memory = offer.local_memory + demand.memory;
      offer.local_gpus += demand.gpus;
    }
  }
  return offer;
}

void report_soon(const Node& node, const Job& job) {
  if (node.link && job.life.terms) {
    node.link->report_soon(job.life.terms->id);
  }
}

bool is_for_controller(const Node& node, Request& request) {
  if (const JobId* id = job_named_in(request)) {
    return id->text.starts_with(kClusterPrefix) &&
           (node.link || std::holds_alternative<ExecRequest>(request));
  }
  return std::visit(
      [&]<typename Kind>(const Kind& chosen) {
        if constexpr (requires { chosen.cluster; }) {
          return chosen.cluster;
        } else if constexpr (std::is_same_v<Kind, DrainRequest>) {
          return chosen.node.has_value();
        } else {
          return std::is_same_v<Kind, SubmitRequest> || std::is_same_v<Kind, NodesRequest> ||
                 std::is_same_v<Kind, BankRequest> || std::is_same_v<Kind, ShareRequest> ||
                 std::is_same_v<Kind, ReserveRequest>;
        }
      },
      request);
}

Status ask_controller(Node& node, const Call& call, Request request) {
  if (node.link) {
    node.link->questions.ask(call, std::move(request));
  } else if (std::holds_alternative<ListRequest>(request)) {
    call.reply(JobList{});
  } else if (std::holds_alternative<EventsRequest>(request)) {
    call.reply(EventList{});
  } else if (std::holds_alternative<UsageRequest>(request)) {
    call.reply(UsageReport{});
  } else {
    return fail(
        "this node is in no cluster (it has no [cluster] in its settings); `bridle run --detach` runs a job "
        "here");
  }
  return {};
}

}  // namespace bridle
