#include "controller/schedule/empty_cluster.h"

#include "controller/schedule/packing.h"

namespace bridle {

Status EmptyCluster::check_could_run(JobRequest request) const {
  request.standing = Standing::kQueued;
  TRY(placing::pools_for(board_, request, false));
  return {};
}

}  // namespace bridle
