#pragma once

#include <set>

#include "agent/api/call.h"
#include "agent/cluster/parts.h"
#include "agent/cluster/questions.h"
#include "common/broker/broker.h"

namespace bridle {

// The agent's side of a cluster: it tells the controller what the node has and does, and takes its orders.
class Link {
 public:
  explicit Link(Node& node) : parts(node), questions(node), node_(node) {}

  Status open();
  void close();
  void send(const ClusterMessage& message) const;
  [[nodiscard]] std::optional<std::string> trouble() const {
    return broker_ ? broker_->trouble() : "the agent is stopping";
  }

  void report_soon(const PartId& part);
  void beat_soon();

  Parts parts;
  Questions questions;

 private:
  void read(std::span<Broker::Letter> letters);
  void take_orders(Orders orders);
  void beat();
  void report(const std::set<PartId>& ids, bool is_heartbeat);
  [[nodiscard]] Offer offer() const;

  Node& node_;
  std::unique_ptr<Broker> broker_;
  std::vector<std::string> cpu_features_;
  std::optional<Duration> clock_offset_;
  std::set<PartId> unreported_;
  Watch report_timer_;
  Watch heartbeat_;
};

// For any job that has changed. Only the parts of a cluster's jobs are reported.
void report_soon(const Node& node, const Job& job);

bool is_for_controller(const Node& node, Request& request);
Status ask_controller(Node& node, const Call& call, Request request);

}  // namespace bridle
