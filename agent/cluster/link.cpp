#include "agent/cluster/link.h"

#include <algorithm>
#include <set>

#include "agent/cluster/own_address.h"
#include "agent/cluster/saved_parts.h"
#include "agent/scheduling/job_requests.h"
#include "checkpoint/formats/cpu_features.h"
#include "common/util/files.h"

namespace bridle::agent {

namespace {

constexpr std::string_view kHighestIdKind = "highest-id";

// A job that is suspended for another keeps its memory and GPUs.
void add_if_preemptible(const Job& job, const Resources& demand, std::map<JobClass, LocalLoad>& loads) {
  const Sharing& sharing = job.record.sharing;
  if (sharing.rank() != JobClass::kExpedite) {
    const bool leaves = sharing.preempt_mode(StopCause::kPreemption) != OnPreempt::kSuspend;
    LocalLoad& load = loads[sharing.rank()];
    load = {sharing.rank(), load.cpus + demand.slots, load.memory + (leaves ? demand.memory : Bytes{0}),
            load.gpus + (leaves ? demand.gpus : 0)};
  }
}

// The node's own jobs that hold room, or for which others are giving theirs up.
std::set<JobPtr> local_jobs_with_room(const Core& core) {
  std::set<JobPtr> jobs;
  for (const JobPtr& job : core.jobs.unqueued()) {
    if (job->is_active() || job->phase() == Phase::kStarting) {
      jobs.insert(job);
    }
    const auto& preemption = job->runtime.attempt.preemption;
    if (const JobPtr arrival = preemption ? core.jobs.find(preemption->for_job) : nullptr;
        arrival && arrival->phase() == Phase::kQueued) {
      jobs.insert(arrival);
    }
  }
  std::erase_if(jobs, [](const JobPtr& job) { return job->record.parent || job->runtime.desired; });
  return jobs;
}

}  // namespace

Status Link::open() {
  TRY(parts.recover());
  TRY(billing_.recover());
  for (const std::string& text : TRY(core.store.node_values(kHighestIdKind))) {
    highest_id_ = to_number<int64_t>(text);
  }
  cpu_features_ = checkpoint::cpu_features();
  std::ranges::sort(cpu_features_);
  const ClusterSettings& settings = core.settings.cluster;
  broker_ = TRY(Broker::open(
      core.loop, &core.log, settings.broker, Broker::to_node(settings.name),
      {[this](std::span<Broker::Message> messages) { read(messages); }, [this] { on_connected(); }}));
  core.job_changed.subscribe([this](const Job& job) { on_job_changed(job); });
  core.node_changed.subscribe([this] { beat_soon(); });
  checkpoints.image_expired.subscribe(
      [this](const JobRecord& record) { report_expired_image(*this, record); });
  watch_saved_parts(*this);
  return {};
}

// Until the name service answers, the heartbeats that are due go with the last address.
void Link::on_connected() {
  core.queries.run([settings = core.settings.cluster] { return own_address(settings); },
                   [this](std::string address) {
                     address_ = std::move(address);
                     beat(Beat::kWhole);
                   });
}

void Link::on_job_changed(const Job& job) {
  billing_.on_job_changed(job);
  if (!job.runtime.desired) {
    return;
  }
  if (job.start.may_be_its_fault) {
    parts.suspect(job.runtime.desired->id);
  }
  if (job.settled && job.record.image) {
    watch_saved_parts(*this);
  }
  has_part_ended_ |= job.record.is_at_rest();
  report_soon(job.runtime.desired->id);
}

void Link::close() {
  broker_ = nullptr;
  heartbeat_ = {};
}

void Link::send(std::shared_ptr<const ClusterMessage> message) const {
  if (broker_) {
    broker_->publish(Broker::from_node(core.settings.cluster.name), std::move(message));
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

void Link::on_protocol(int64_t protocol) {
  heard_ = protocol == kProtocol ? std::optional(instant_now()) : std::nullopt;
  if (std::exchange(protocol_, protocol) != protocol && protocol != kProtocol) {
    core.log.warn("jobs run on, but the node takes no orders: " + trouble().value_or(""));
  }
}

void Link::raise_highest_id(int64_t number) {
  if (number > highest_id_) {
    highest_id_ = number;
    core.log.warn_if(core.store.put_node_value(kHighestIdKind, "", std::to_string(number)));
  }
}

void Link::note_id(const JobId& id) {
  raise_highest_id(job_number(array_of(id), kClusterPrefix).value_or(0));
}

// A live part's desired state have moved on since its receipt was written.
void Link::replay(int64_t after) {
  auto page = receipts.after(after);
  if (!page) {
    core.log.warn(page.error().message);
    return;
  }
  for (Receipt& receipt : page->receipts) {
    if (const JobPtr part = receipt.desired ? parts.live_part(receipt.id) : nullptr) {
      receipt.desired = part->runtime.desired;
      receipt.desired->imposed = part->runtime.imposed;
      receipt.work.options.limits =
          part->runtime.attempt.started ? part->record.limits : receipt.work.options.limits;
    }
  }
  send(std::move(*page));
}

void Link::read(std::span<Broker::Message> messages) {
  for (auto& [name, message] : messages) {
    const auto* hello = std::get_if<Hello>(&message);
    on_protocol(hello != nullptr ? hello->protocol : kProtocol);
    if (auto* orders = std::get_if<Orders>(&message); orders != nullptr && !core.stopping) {
      take_orders(std::move(*orders));
    } else if (auto* rpc = std::get_if<RpcRequest>(&message)) {
      remote.on_request(std::move(*rpc));
    } else if (auto* response = std::get_if<RpcResponse>(&message)) {
      remote.on_response(std::move(*response));
    } else if (hello == nullptr && !core.stopping) {
      core.log.warn("the controller sent a message that is not meant for a node");
    }
  }
}

void Link::pass_on_mail(const std::vector<LoggedEvent>& mail) {
  constexpr size_t kMostRemembered = 10'000;
  Report report{.faults = lifecycle.launcher.health.texts()};
  for (const LoggedEvent& about : mail) {
    report.mailed.push_back(about.event.time);
    if (mailed_.insert(about.event.time).second) {
      core.notices.notify(about);
    }
    if (mailed_.size() > kMostRemembered) {
      mailed_.erase(mailed_.begin());
    }
  }
  send_report(std::move(report));
}

void Link::take_orders(Orders orders) {
  constexpr auto kSlowestUsefulEcho = std::chrono::milliseconds(50);
  core.controller_heard = instant_now();
  echoed_ = orders.heartbeat ? instant_now() : echoed_;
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
  for (const CancelledTasks& tasks : orders.cancelled) {
    receipts.note(tasks);
  }
  for (const PartReport& end : orders.ended) {
    receipts.close(end.id, std::nullopt, end.record);
  }
  if (!orders.mail.empty()) {
    pass_on_mail(orders.mail);
  }
  if (orders.settled_bill) {
    billing_.settle(*orders.settled_bill);
  }
  raise_highest_id(orders.highest_id);
  controller_session_ = orders.session ? orders.session : controller_session_;
  if (orders.wants_replay_after) {
    replay(*orders.wants_replay_after);
  }
  if (orders.wants_heartbeat) {
    beat(Beat::kWhole);
    remote.repeat();
  }
}

void Link::beat_soon() {
  heartbeat_ = core.loop.after(Duration(0), [this] { beat(Beat::kWhole); });
}

void Link::beat(Beat kind) {
  constexpr Duration kEchoInterval = 5 * kHeartbeat;
  heartbeat_ = core.loop.after(kHeartbeat, [this] { beat(Beat::kBrief); });
  std::ignore = receipts.flush();
  Report blank{.offer = offer(),
               .sent = time_now(),
               .clock_offset = clock_offset_,
               .highest_id = highest_id_,
               .last_receipt = receipts.last_number(),
               .controller_session = controller_session_};
  // A save on several nodes is called off if the controller falls silent.
  blank.wants_echo = instant_now() - echoed_ >= kEchoInterval || !clock_offset_ || checkpoints.operations > 0;
  if (kind == Beat::kBrief && blank.offer == offered_) {
    blank.offer.reset();
  } else {
    offered_ = blank.offer;
    receipts.review_soon();
  }
  const std::set<PartId> ids = blank.offer ? parts.ids() : parts.with_news();
  report(ids, std::move(blank));
  parts.measure_those_due();
  if (!heard_ || instant_now() - *heard_ > kEchoInterval + 2 * kHeartbeat) {
    send(Hello{});
  }
}

void Link::report_soon(const PartId& part) {
  unreported_.insert(part);
  if (!report_timer_) {
    report_timer_ = core.loop.after(Duration(0), [this] {
      report_timer_ = {};
      offer_before_an_end();
      report(std::exchange(unreported_, {}), {});
    });
  }
}

// The controller fills a part's room as soon as it hears of its end. The node's own job may have taken that
// room, as when it has preempted the part.
void Link::offer_before_an_end() {
  if (std::exchange(has_part_ended_, false)) {
    if (core.jobs.queued() > 0) {
      review_room(scheduler);
    }
    if (offer() != offered_) {
      beat(Beat::kWhole);
    }
  }
}

void Link::send_report(Report report) {
  report.number = ++reports_;
  send(std::move(report));
}

// Nothing waits between reading the parts and sending them, so a heartbeat never omits one that has been
// reported. Their figures are those of the last measurement.
void Link::report(const std::set<PartId>& ids, Report blank) {
  const bool is_heartbeat = blank.sent.has_value();
  blank.faults = lifecycle.launcher.health.texts();
  Report page = blank;
  for (const PartId& id : ids) {
    if (auto part = parts.report(id, !is_heartbeat)) {
      page.parts.push_back(std::move(*part));
    }
    if (page.parts.size() == kMostPartsInAMessage) {
      page.until = blank.after = id;
      send_report(std::exchange(page, blank));
    }
  }
  if (is_heartbeat) {
    page.open_receipts = receipts.some_open();
    page.frozen = parts.frozen();
    page.bill = billing_.outstanding_bill();
    page.wants_echo |= page.bill || !page.frozen.empty();
  }
  if (is_heartbeat || !page.parts.empty()) {
    send_report(std::move(page));
  }
}

Offer Link::offer() const {
  const Settings& settings = core.settings;
  Offer offer{.instance = core.instance.id,
              .runs_jobs = settings.cluster.runs_jobs,
              .draining = core.drain.has_value(),
              .cpus = scheduler.capacity.slots,
              .memory = scheduler.capacity.memory,
              .gpus = scheduler.capacity.gpus,
              .image_directory = settings.checkpoint.directory,
              .features = settings.cluster.features,
              .cpu_features = cpu_features_,
              .kept_bank = core.drain ? core.drain->kept_bank : std::nullopt,
              .cores = scheduler.cores,
              .devices = settings.devices.managed,
              .has_owner = core.has_owner,
              .address = settings.cluster.address.value_or(address_)};
  std::ranges::copy_if(settings.ceilings, std::back_inserter(offer.totals),
                       [](const TotalsRule& rule) { return rule.totals != Totals(); });
  std::map<uid_t, Resources> by_user;
  std::set<int> pinned;
  std::map<JobClass, LocalLoad> preemptible;
  for (const JobPtr& job : local_jobs_with_room(core)) {
    const Resources demand = demand_of(core, *job, job->record.limits);
    offer.local_cpus = offer.local_cpus + demand.slots;
    offer.local_memory = offer.local_memory + demand.memory;
    offer.local_gpus += demand.gpus;
    pinned.insert(job->record.limits.cores.begin(), job->record.limits.cores.end());
    add_if_preemptible(*job, demand, preemptible);
    if (!offer.totals.empty()) {
      by_user[job->record.uid] += demand;
    }
  }
  for (const auto& [uid, held] : by_user) {
    offer.local_users.push_back({uid, held});
  }
  offer.local_cores.assign(pinned.begin(), pinned.end());
  for (const auto& [rank, load] : preemptible) {
    offer.preemptible.push_back(load);
  }
  return offer;
}

}  // namespace bridle::agent
