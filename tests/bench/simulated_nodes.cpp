#include "tests/bench/simulated_nodes.h"

#include <csignal>

#include "tests/support/checked.h"

namespace bridle::test {
namespace {

// Of a node that may speak and listen for all.
BrokerSettings enrol_for_all(const Lab& lab) {
  output_of(lab.run({"bridle-controller", "add-node", lab.file("setup"), "sim"}));
  output_of(lab.run(
      {"sed", "-i", R"(s/\(bridle\.\(from\|to\)\.\)sim"/\1*"/g)", lab.file("setup/brokers/1/users.conf")}));
  lab.signal("broker", SIGHUP);
  const std::string folder = lab.file("setup/nodes/sim");
  const std::string settings = lab.read(folder + "/bridled.d/cluster.toml");
  const size_t url = settings.find("tls://");
  return {{settings.substr(url, settings.find('"', url) - url)},
          folder + "/cluster/authority.pem",
          folder + "/cluster/certificate.pem",
          folder + "/cluster/key.pem"};
}

Offer offer_of(const std::string& name) {
  constexpr int kUsualCpuFeatures = 100;
  Offer offer{.instance = name, .runs_jobs = true, .cpus = Cpus::whole(2), .memory = mebibytes(64 << 10)};
  for (int feature = 0; feature < kUsualCpuFeatures; ++feature) {
    offer.cpu_features.push_back(fmt::format("flag{:02}", feature));
  }
  return offer;
}

}  // namespace

LabOptions SimulatedNodes::lab_options(const Args& options) {
  return {.nodes = 1, .options = options, .settings = {{"node1", "[cluster]\nruns_jobs = false"}}};
}

SimulatedNodes::SimulatedNodes(const Lab& lab, int count, Duration job_length)
    : loop(checked(EventLoop::create())),
      job_length_(job_length),
      client_("sim", [this](const std::string& node, std::shared_ptr<const ClusterMessage> message) {
        broker_->publish(Broker::from_node(node), std::move(message));
      }) {
  for (int number = 0; number < count; ++number) {
    nodes_.push_back({fmt::format("sim{}", number)});
  }
  const auto read = [this](std::span<Broker::Message> messages) {
    for (auto& [name, message] : messages) {
      if (auto* response = std::get_if<RpcResponse>(&message)) {
        client_.on_response(name, std::move(*response));
      } else if (const auto* orders = std::get_if<Orders>(&message);
                 orders != nullptr && name.starts_with("sim")) {
        take(nodes_.at(std::stoul(name.substr(3))), *orders);
      }
    }
  };
  broker_ = checked(Broker::open(loop, nullptr, enrol_for_all(lab), Broker::to_node("*"), {read, [] {}}));
  tick();
  const auto is_known = [](const Node& node) { return node.controller_session.has_value(); };
  if (!eventually([&] { return run_for(kHeartbeat), std::ranges::all_of(nodes_, is_known); })) {
    throw std::runtime_error("not every simulated node was heard");
  }
  run_for(kHeartbeat);
}

void SimulatedNodes::submit(uid_t owner, SubmitRequest work) {
  work.token = fmt::format("job{}", ++submissions_);
  work.command = {"true"};
  work.directory = "/";
  work.environment = {std::string(2000, 'x')};
  submitted_[work.token] = instant_now();
  ++unanswered_;
  client_.start({.caller = {owner, std::to_string(owner)}, .request = std::move(work)},
                {.peer = nodes_[submissions_ % nodes_.size()].name,
                 .patience = std::chrono::minutes(1),
                 .done = [this](const RpcRequest& /*asked*/, const std::optional<Reply>& reply) {
                   --unanswered_;
                   const auto* refusal = reply ? std::get_if<Refusal>(&*reply) : nullptr;
                   EXPECT_TRUE(reply && refusal == nullptr) << (refusal != nullptr ? refusal->message : "");
                 }});
}

void SimulatedNodes::run_for(Duration span) {
  const Watch end = loop.after(span, [this] { loop.quit(); });
  checked(loop.run());
}

void SimulatedNodes::run_until_all_are_answered() {
  while (unanswered_ > 0) {
    run_for(std::chrono::milliseconds(2));
  }
}

void SimulatedNodes::send(Node& node, Report report) {
  report.number = ++node.reports;
  broker_->publish(Broker::from_node(node.name), std::move(report));
}

// Like an agent, it asks for an echo every fifth time, and reports its parts' usage as often.
void SimulatedNodes::beat(Node& node, bool whole) {
  const bool is_fifth = (++node.beats + (&node - nodes_.data())) % 5 == 0;
  Report report{.offer = whole ? std::optional(offer_of(node.name)) : std::nullopt,
                .sent = time_now(),
                .wants_echo = is_fifth,
                .controller_session = node.controller_session};
  for (const auto& [id, part] : node.parts) {
    if (whole || is_fifth || part.record.is_at_rest()) {
      report.parts.push_back(part);
    }
  }
  send(node, std::move(report));
}

void SimulatedNodes::take(Node& node, const Orders& orders) {
  node.controller_session = orders.session ? orders.session : node.controller_session;
  for (const auto& [desired, owner, work, submitted_at] : orders.assignments) {
    if (const auto asked = work ? submitted_.extract(work->token) : decltype(submitted_)::node_type()) {
      start_milliseconds.push_back(to_seconds(instant_now() - asked.mapped()) * 1000);
      const JobRecord record{{.limits = work->options.limits},
                             {.state = JobState::kRunning, .started_at = time_now()},
                             {.usage = {.wall = Duration(0)}}};
      send(node, {.parts = {node.parts[desired.id] = {desired.id, desired.generation, record}}});
      endings_.emplace_back(instant_now() + std::min<Duration>(job_length_, std::chrono::days(1)), &node,
                            desired.id);
    }
  }
  for (const PartId& id : orders.acknowledged) {
    if (node.parts.erase(id) > 0) {
      ++ended;
      on_job_end();
    }
  }
  if (orders.wants_heartbeat) {
    beat(node, true);
  }
}

void SimulatedNodes::tick() {
  const Instant now = instant_now();
  for (; beats_ < (now - began_) * std::ssize(nodes_) / kHeartbeat; ++beats_) {
    beat(nodes_[beats_ % nodes_.size()], false);
  }
  for (; !endings_.empty() && std::get<Instant>(endings_.front()) <= now; endings_.pop_front()) {
    const auto& [time, node, id] = endings_.front();
    PartReport& part = node->parts.at(id);
    part.record.state = JobState::kEnded;
    part.record.reason = EndReason::kExited;
    part.record.exit_code = 0;
    send(*node, {.parts = {part}});
  }
  if (now - repeated_ > std::chrono::seconds(1)) {
    repeated_ = now;
    client_.repeat();
  }
  timer_ = loop.after(std::chrono::milliseconds(1), [this] { tick(); });
}

}  // namespace bridle::test
