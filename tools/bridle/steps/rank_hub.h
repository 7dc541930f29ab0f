// The middle of a `bridle launch`: it completes the nodes' barriers, and ends all ranks when one has failed.
#pragma once

#include <functional>

#include "tools/stream/peer.h"

namespace bridle::cli {

struct FailurePolicy {
  bool ends_the_others = true;  // they are ended in any case if they use MPI, since they would wait for ever
  // If there is one, it is told of each rank that fails, and the step has the highest of their statuses.
  std::function<void(const std::string& node, const stream::RankEnded& end)> report;
};

class RankHub {
 public:
  RankHub(std::vector<stream::Peer>& nodes, stream::RankLayout layout, FailurePolicy policy)
      : nodes_(nodes), layout_(std::move(layout)), policy_(std::move(policy)), fences_(nodes.size()) {}

  void take(size_t node, const stream::Control& message);
  // For a node whose step has gone without a word.
  void lose(size_t node);
  // A signal that was passed on is no failure to speak of.
  void excuse_signal(int signal) { excused_ = signal; }
  // Kills the ranks that have ignored SIGTERM. It must be called by `deadline`.
  void review();
  [[nodiscard]] bool has_lost_a_node() const { return has_lost_a_node_; }
  [[nodiscard]] Instant deadline() const { return kill_at_.value_or(Instant::max()); }
  [[nodiscard]] int wait_status() const;

 private:
  void take_fence(size_t node, const std::string& data);
  void take_end(size_t node, const stream::RankEnded& end);
  void report(size_t node, const stream::RankEnded& end);
  void end_ranks();
  void fail_step(const std::string& cause, int wait_status);
  void tell_all(const stream::Control& message);

  std::vector<stream::Peer>& nodes_;
  stream::RankLayout layout_;
  FailurePolicy policy_;
  std::vector<std::deque<std::string>> fences_;
  int64_t ended_ = 0;
  bool uses_mpi_ = false;
  bool has_lost_a_node_ = false;
  bool has_vacated_ = false;
  std::optional<std::string> deserter_;  // the first rank to succeed without MPI_Finalize
  std::optional<int> failure_;
  std::optional<int> worst_;  // that has been reported
  std::optional<Instant> kill_at_;
  int excused_ = 0;
};

// As a shell gives it.
int exit_status_of(int wait_status);

}  // namespace bridle::cli
