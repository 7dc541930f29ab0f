#pragma once

#include <list>
#include <map>

#include "common/rpc/broker.h"
#include "common/rpc/remote_calls.h"
#include "tests/bench/figure.h"
#include "tests/cluster/lab.h"

namespace bridle::test {

// Nodes of two CPUs that speak to a real controller as agents do, and only pretend to run its jobs. They
// share one connection to the broker, which makes no difference to the controller.
class SimulatedNodes {
 public:
  // With node1 as its only real node, which runs no jobs.
  static LabOptions lab_options(const Args& options = {});

  SimulatedNodes(const Lab& lab, int count, Duration job_length);

  // Through the next node in turn. It is repeated until it is answered.
  void submit(uid_t owner, SubmitRequest work);
  void run_for(Duration span);
  void run_until_all_are_answered();

  std::function<void()> on_job_end = [] {};
  int64_t ended = 0;
  Samples start_milliseconds;  // from a submission to its node's order
  EventLoop loop;

 private:
  struct Node {
    std::string name;
    std::map<PartId, PartReport> parts;
    std::optional<int64_t> controller_session;
    int64_t reports = 0;
    int64_t beats = 0;
  };

  void send(Node& node, Report report);
  void beat(Node& node, bool whole);
  void take(Node& node, const Orders& orders);
  void tick();

  Duration job_length_;
  std::vector<Node> nodes_;
  std::unique_ptr<Broker> broker_;
  RpcClient client_;
  std::list<std::tuple<Instant, Node*, PartId>> endings_;
  std::map<std::string, Instant> submitted_;  // by token
  int64_t submissions_ = 0;
  int64_t unanswered_ = 0;
  int64_t beats_ = 0;
  const Instant began_ = instant_now();
  Instant repeated_ = began_;
  Watch timer_;
};

}  // namespace bridle::test
