// This node's ranks of a `bridle launch`: where each runs, what it sees, and the servers that it may ask.
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <span>

#include "tools/step/pmi_server.h"
#include "tools/step/pmix_server.h"
#include "tools/step/task.h"

namespace bridle::step {

class Ranks {
 public:
  Ranks(stream::Peer& caller, stream::RankLayout layout);
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks();

  // `common` has the caller's environment, and `own_environment` is the job's on this node. Those that were
  // started are in `tasks` even if it fails.
  Status start(const stream::StartStep& order, TaskPlan common, std::span<const std::string> own_environment,
               const std::string& token, std::vector<Task>& tasks);

  void watch(std::vector<pollfd>& watched) const;
  void serve(std::span<const pollfd> watched);
  void finish_fence(std::string data);
  void report_exit(size_t local_rank, int wait_status);

 private:
  RankEvents events();

  stream::Peer& caller_;
  stream::RankLayout layout_;
  std::string directory_;
  std::optional<Topology> topology_;
  PmiServer pmi_;
  std::optional<PmixServer> pmix_;
  std::deque<std::function<void(std::string)>> fences_;
  std::set<int64_t> finalized_;
  bool has_joined_ = false;
};

}  // namespace bridle::step
