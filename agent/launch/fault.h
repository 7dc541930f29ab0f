// What can be wrong with a node, as opposed to a job.
#pragma once

#include <array>
#include <cerrno>
#include <optional>
#include <string>

#include "common/util/result.h"

namespace bridle::agent {

enum class HealthCheck {
  kShutdown,
  kSettings,
  kStore,
  kScratch,
  kCgroups,
  kUsers,
  kDevices,
  kGpus,
  kHealth,
  kProlog,
  kEpilog,
  kStart
};
BRIDLE_WORDS(HealthCheck, "shutdown", "settings", "store", "scratch", "cgroups", "users", "devices", "gpus",
             "health", "prolog", "epilog", "start");

struct Fault {
  HealthCheck check = HealthCheck::kStart;
  std::string message;
  bool may_be_the_jobs = false;  // that met it: another job might have started
  std::optional<uid_t> missing_user;
};

// Whether a start that failed with this errno value failed for want of something that the node should have.
constexpr bool is_nodes_error(int code) {
  return code == EIO || code == ENOSPC || code == EROFS || code == EMFILE || code == ENFILE ||
         code == ENOMEM || code == EAGAIN;
}

// For a step whose every failure is the node's.
inline Error as_nodes_error(Error error) { return {std::move(error.message), EIO}; }

}  // namespace bridle::agent
