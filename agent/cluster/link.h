#pragma once

#include <set>

#include "agent/checkpoint/checkpoints.h"
#include "agent/cluster/local_billing.h"
#include "agent/cluster/parts.h"
#include "agent/cluster/receipts.h"
#include "agent/cluster/remote_requests.h"
#include "agent/scheduling/scheduler.h"
#include "common/rpc/broker.h"

namespace bridle::agent {

// The agent's side of a cluster: it tells the controller what the node has and does, and takes its orders.
class Link {
 public:
  Link(Checkpoints& its_checkpoints, Scheduler& its_scheduler, RemoteRequests::Handler handler)
      : core(its_scheduler.core),
        lifecycle(its_scheduler.lifecycle),
        checkpoints(its_checkpoints),
        scheduler(its_scheduler),
        remote(*this, std::move(handler)) {}

  // Once that has succeeded, it must live for as long as jobs can change.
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

  Core& core;
  Lifecycle& lifecycle;
  Checkpoints& checkpoints;
  Scheduler& scheduler;
  Parts parts{*this};
  RemoteRequests remote;
  Receipts receipts{core};
  Watch saved_parts_timer;

 private:
  void on_job_changed(const Job& job);
  void read(std::span<Broker::Message> messages);
  void take_orders(Orders orders);
  void on_connected();
  // A whole heartbeat has the offer and every part, and a brief one only what has changed.
  enum class Beat { kBrief, kWhole };
  void beat(Beat kind);
  void report(const std::set<PartId>& ids, Report blank);
  void offer_before_an_end();
  void send_report(Report report);
  void on_protocol(int64_t protocol);
  void raise_highest_id(int64_t number);
  void replay(int64_t after);
  void pass_on_mail(const std::vector<LoggedEvent>& mail);
  [[nodiscard]] Offer offer() const;

  std::unique_ptr<Broker> broker_;
  LocalBilling billing_{scheduler};
  std::vector<std::string> cpu_features_;
  std::string address_;
  std::optional<Duration> clock_offset_;
  std::set<PartId> unreported_;
  std::set<Time> mailed_;  // the latest, since the controller repeats one until it has our word
  std::optional<int64_t> highest_id_;
  std::optional<int64_t> controller_session_;
  int64_t protocol_ = kProtocol;  // the controller's
  std::optional<Instant> heard_;
  Instant echoed_;
  std::optional<Offer> offered_;
  int64_t reports_ = 0;
  bool has_part_ended_ = false;  // since the last report
  Watch report_timer_;
  Watch heartbeat_;
};

}  // namespace bridle::agent
