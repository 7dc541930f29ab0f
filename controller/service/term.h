#pragma once

#include "controller/service/service.h"
#include "controller/store/cluster_store.h"

namespace bridle::controller {

// Leads the cluster until the service stops or the store fails. Nothing in memory outlasts it, since that may
// then be ahead of the store. There is an epoch if other controllers may share the store.
Status serve_term(Service& service, ClusterStore& store, std::optional<int64_t> epoch);

}  // namespace bridle::controller
