// `bridle-controller backup` and `restore`.
#pragma once

#include <string>

#include "common/store/job_store.h"

namespace bridle::controller {

constexpr std::string_view kStoreName = "cluster.db";

// The controller may be running. Each returns what to tell the administrator.
Result<std::string> back_up(const std::string& state_directory, const std::string& file);
// The caller has the directory's lock.
Result<std::string> restore_backup(const std::string& state_directory, const std::string& file);

// Since when the store is known to have been behind the nodes, until all of them have been heard.
Status mark_as_put_back(JobStore& store, std::optional<Time> time);
Result<std::optional<Time>> time_put_back(JobStore& store);

}  // namespace bridle::controller
