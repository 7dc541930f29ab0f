#include "agent/cluster/link.h"

#include <algorithm>
#include <set>

#include "agent/jobs/measure.h"
#include "agent/jobs/tenants.h"
#include "checkpoint/cpu_features.h"
#include "common/base/files.h"

namespace bridle {

namespace {

constexpr std::string_view kHighestIdKind = "highest-id";

}  // namespace

Status Link::open() {
  TRY(parts.recover());
  for (const std::string& text : TRY(node_.store.node_values(kHighestIdKind))) {
    highest_id_ = to_number<int64_t>(text);
  }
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

void Link::send(std::shared_ptr<const ClusterMessage> message) const {
  if (broker_) {
    broker_->publish(Broker::from_node(node_.settings.cluster.name), std::move(message));
  }
}

std::optional<std::string> Link::trouble() const {
  if (const auto trouble = broker_ ? broker_->trouble() : "the agent is stopping") {
    return fmt::format("this node has no broker: {}; check servers and the certificate in [cluster]",
                       *trouble);
  }
  if (protocol_ != kProtocol) {
    return fmt::format(
        "the controller speaks protocol {}, and this node {}; give both the same version of Bridle",
        protocol_, kProtocol);
  }
  return std::nullopt;
}

void Link::hear_protocol(int64_t protocol) {
  heard_ = protocol == kProtocol ? std::optional(instant_now()) : std::nullopt;
  if (std::exchange(protocol_, protocol) != protocol && protocol != kProtocol) {
    node_.log.warn("jobs run on, but the node takes no orders: " + trouble().value_or(""));
  }
}

void Link::raise_highest_id(int64_t number) {
  if (number > highest_id_) {
    highest_id_ = number;
    node_.log.warn_if(node_.store.put_node_value(kHighestIdKind, "", std::to_string(number)));
  }
}

void Link::note_id(const JobId& id) { raise_highest_id(job_number(id, kClusterPrefix).value_or(0)); }

// A live part's terms have moved on since its receipt was written.
void Link::replay(int64_t after) {
  auto page = receipts.after(after);
  if (!page) {
    node_.log.warn(page.error().message);
    return;
  }
  for (Receipt& receipt : page->receipts) {
    if (const JobPtr part = receipt.terms ? parts.live_part(receipt.id) : nullptr) {
      receipt.terms = part->life.terms;
      receipt.terms->imposed = part->life.imposed;
      receipt.work.options.limits =
          part->life.attempt.started ? part->record.limits : receipt.work.options.limits;
    }
  }
  send(std::move(*page));
}

void Link::read(std::span<Broker::Letter> letters) {
  for (auto& [name, message] : letters) {
    const auto* hello = std::get_if<Hello>(&message);
    hear_protocol(hello != nullptr ? hello->protocol : kProtocol);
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
  for (const PartId& id : orders.let_go) {
    parts.let_go(id);
  }
  for (const PartReport& end : orders.ended) {
    receipts.close(end.id, std::nullopt, end.record);
  }
  raise_highest_id(orders.highest_id);
  controller_session_ = orders.session ? orders.session : controller_session_;
  if (orders.wants_replay_after) {
    replay(*orders.wants_replay_after);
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
  std::ignore = receipts.flush();
  report(parts.ids(), true);
  if (!heard_ || instant_now() - *heard_ > 2 * kHeartbeat) {
    send(Hello{});
  }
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
  Report blank{.faults = node_.health.texts()};
  if (is_heartbeat) {
    blank.offer = offer();
    blank.sent = time_now();
    blank.clock_offset = clock_offset_;
    blank.highest_id = highest_id_;
    blank.controller_session = controller_session_;
    blank.last_receipt = receipts.last_number();
  }
  Report page = blank;
  for (const PartId& id : ids) {
    if (auto part = parts.report(id, !is_heartbeat)) {
      page.parts.push_back(std::move(*part));
    }
    if (page.parts.size() == kMostPartsInAMessage) {
      page.until = blank.after = id;
      send(std::exchange(page, blank));
    }
  }
  if (is_heartbeat) {
    page.open_receipts = receipts.some_open();
    page.frozen = parts.frozen();
  }
  if (is_heartbeat || !page.parts.empty()) {
    send(std::move(page));
  }
  if (is_heartbeat) {
    parts.measure_all();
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
    TRY(std::holds_alternative<SubmitRequest>(request) ? call.caller->named : Status());
    node.link->questions.ask(call, std::move(request));
  } else if (std::holds_alternative<ListRequest>(request)) {
    call.reply(JobList{});
  } else if (std::holds_alternative<EventsRequest>(request)) {
    call.reply(EventList{});
  } else if (std::holds_alternative<UsageRequest>(request)) {
    call.reply(UsageReport{});

  } else if (std::holds_alternative<BatchRequest>(request)) {
    return handle_here(node, call, std::move(request), {});
  } else {
    return fail(
        "this node is in no cluster (it has no [cluster] in its settings); `bridle run --detach` runs a job "
        "here");
  }
  return {};
}

}  // namespace bridle
