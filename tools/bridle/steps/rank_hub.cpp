#include "tools/bridle/steps/rank_hub.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "common/model/saving.h"
#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "common/util/job_files.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

constexpr Duration kRankGrace = std::chrono::seconds(5);
constexpr int kSavedItself = W_EXITCODE(kExitVacated, 0);

}  // namespace

int exit_status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? kExitSignalBase + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void RankHub::tell_all(const stream::Control& message) {
  for (stream::Peer& node : nodes_) {
    node.send(message);
  }
}

void RankHub::fail_step(const std::string& cause, int wait_status) {
  if (failure_) {
    return;
  }
  failure_ = wait_status;
  // The others have had that signal too, and may be saving their work.
  if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == excused_) {
    return;
  }
  say(cause + (ended_ < layout_.size() ? ", so the other ranks are ended" : ""));
  end_ranks();
}

void RankHub::end_ranks() {
  tell_all(stream::SendSignal{SIGTERM});
  kill_at_ = instant_now() + kRankGrace;
}

void RankHub::report(size_t node, const stream::RankEnded& end) {
  policy_.report(nodes_[node].node, end);
  // Those that were ended for another's failure would hide it.
  if (!failure_ && exit_status_of(end.wait_status) > exit_status_of(worst_.value_or(0))) {
    worst_ = end.wait_status;
  }
}

void RankHub::take_fence(size_t node, const std::string& data) {
  fences_[node].push_back(data);
  if (std::ranges::any_of(fences_, &std::deque<std::string>::empty)) {
    return;
  }
  stream::Fence all;
  for (auto& waiting : fences_) {
    all.data += waiting.front();
    waiting.pop_front();
  }
  tell_all(all);
}

void RankHub::take_end(size_t node, const stream::RankEnded& end) {
  const std::string rank = fmt::format("rank {} on {}", end.rank, nodes_[node].node);
  // A rank that has saved itself has not failed, and the others need their time to do so.
  const bool is_saved = !end.has_aborted && end.wait_status == kSavedItself;
  const int status = is_saved ? 0 : end.wait_status;
  has_vacated_ |= is_saved;
  ended_ += end.has_aborted ? 0 : 1;
  if (end.has_aborted) {
    fail_step(fmt::format("{} called MPI_Abort with code {}", rank, WEXITSTATUS(status)), status);
  } else if (status != 0 && policy_.report) {
    report(node, end);
  } else if (WIFSIGNALED(status)) {
    fail_step(fmt::format("{} was killed by {}", rank, format_signal(WTERMSIG(status))), status);
  } else if (status != 0) {
    fail_step(fmt::format("{} exited with status {}", rank, WEXITSTATUS(status)), status);
  } else if (!end.has_finalized && !deserter_) {
    deserter_ = rank;
  }
}

void RankHub::take(size_t node, const stream::Control& message) {
  if (const auto* fence = std::get_if<stream::Fence>(&message)) {
    take_fence(node, fence->data);
  } else if (const auto* end = std::get_if<stream::RankEnded>(&message)) {
    take_end(node, *end);
  } else if (const auto* step = std::get_if<stream::StepEnded>(&message);
             step != nullptr && step->wait_status != 0 && step->wait_status != kSavedItself && !worst_) {
    fail_step("the ranks could not be started on " + nodes_[node].node, step->wait_status);
  }
  uses_mpi_ |= std::holds_alternative<stream::Joined>(message);
  if (worst_ && !failure_ && (uses_mpi_ || policy_.ends_the_others)) {
    failure_ = worst_;
    end_ranks();
  }
  if (uses_mpi_ && deserter_) {
    fail_step(*deserter_ + " exited without calling MPI_Finalize", W_EXITCODE(1, 0));
  }
}

void RankHub::lose(size_t node) {
  has_lost_a_node_ = true;
  const int64_t first = layout_.first_on(static_cast<int64_t>(node));
  fail_step(fmt::format("the step on {}, with ranks {} to {}, was lost", nodes_[node].node, first,
                        first + layout_.ranks[node] - 1),
            W_EXITCODE(kExitRefused, 0));
}

int RankHub::wait_status() const {
  return worst_.value_or(failure_.value_or(has_vacated_ ? kSavedItself : 0));
}

void RankHub::review() {
  if (instant_now() >= deadline()) {
    kill_at_.reset();
    tell_all(stream::SendSignal{SIGKILL});
  }
}

}  // namespace bridle::cli
