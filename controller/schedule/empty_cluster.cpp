#include "controller/schedule/empty_cluster.h"

#include "controller/schedule/packing.h"

namespace bridle {

Status EmptyCluster::check_could_run(JobRequest request) const {
  request.standing = Standing::kQueued;
  const auto check_on = [&](const placing::Board& board) -> Status {
    TRY(placing::pools_for(board, request, false));
    return {};
  };
  const NodeChoice& choice = request.node_choice;
  if (choice.among.empty() && choice.barred.empty() && !request.names_hardware() &&
      request.cpu_features.empty()) {
    return check_on(board_);
  }
  // A board tells nodes apart by those only if one of its own requests needs that.
  const Situation with_it{situation_.settings, hosts_, {&request, 1}, accounts_};
  return check_on(placing::Board(with_it));
}

}  // namespace bridle
