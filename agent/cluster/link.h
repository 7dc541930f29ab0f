#pragma once

#include <set>

#include "agent/api/call.h"
#include "agent/cluster/parts.h"
#include "agent/cluster/questions.h"
#include "agent/cluster/receipts.h"
#include "common/broker/broker.h"

namespace bridle {

// The agent's side of a cluster: it tells the controller what the node has and does, and takes its orders.
class Link {
 public:
  explicit Link(Node& node) : parts(node), questions(node), receipts(node), node_(node) {}

  Status open();
  void close();
  void send(ClusterMessage message) const {
    send(std::make_shared<const ClusterMessage>(std::move(message)));
  }
  void send(std::shared_ptr<const ClusterMessage> message) const;
  // Why the controller cannot be reached, as far as is known.
  [[nodiscard]] std::optional<std::string> trouble() const;
  void note_id(const JobId& id);

  void report_soon(const PartId& part);
  void beat_soon();

  Parts parts;
  Questions questions;
  Receipts receipts;

 private:
  void read(std::span<Broker::Letter> letters);
  void take_orders(Orders orders);
  void beat();
  void report(const std::set<PartId>& ids, bool is_heartbeat);
  void hear_protocol(int64_t protocol);
  void raise_highest_id(int64_t number);
  void replay(int64_t after);
  [[nodiscard]] Offer offer() const;

  Node& node_;
  std::unique_ptr<Broker> broker_;
  std::vector<std::string> cpu_features_;
  std::optional<Duration> clock_offset_;
  std::set<PartId> unreported_;
  std::optional<int64_t> highest_id_;
  std::optional<int64_t> controller_session_;
  int64_t protocol_ = kProtocol;  // the controller's
  std::optional<Instant> heard_;
  Watch report_timer_;
  Watch heartbeat_;
};

// For any job that has changed. Only the parts of a cluster's jobs are reported.
void report_soon(const Node& node, const Job& job);

bool is_for_controller(const Node& node, Request& request);
Status ask_controller(Node& node, const Call& call, Request request);

}  // namespace bridle
