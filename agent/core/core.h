#pragma once

#include <map>
#include <set>

#include "agent/core/instance.h"
#include "agent/core/job_table.h"
#include "common/runtime/log.h"
#include "common/runtime/workers.h"
#include "common/store/node_store.h"
#include "common/util/subscribers.h"

namespace bridle::agent {

// Since the agent started.
struct Counts {
  std::map<EndReason, int64_t> ended;
  std::map<std::pair<std::string, std::string>, int64_t> events;  // by action and rule
  int64_t failed_saves = 0;
};

struct StoreUpkeep {
  Watch retry;  // set while changes are waiting to be stored
  Watch sync;
  bool is_checkpointing = false;
};

// What every part of the agent stands on: the host, the settings, the loop and the jobs. The loop's thread
// owns it, and a worker may use only the const members.
struct Core {
  const Instance instance;
  const Log log;
  const cgroup::Layout layout;
  const cgroup::Position own_position;
  const bool under_systemd = false;

  Settings settings;
  // Why no new job may start: the site's settings have a mistake, and no earlier ones were kept.
  std::optional<std::string> settings_fault;
  NodeStore store;
  EventLoop loop;
  // Apart, so that clients' questions and a slow user database cannot hold up the start or end of a job.
  Workers workers{loop, 16};
  Workers queries{loop, 8};

  JobTable jobs;
  std::set<JobId> discarding;  // stopped jobs whose images are being removed
  std::optional<Drain> drain;
  bool has_owner = false;  // a workstation's, and so it takes no job of the cluster's
  Instant controller_heard;
  Counts counts;
  StoreUpkeep upkeep;
  bool recovering = true;
  bool stopping = false;

  Subscribers<const Job&> job_changed;      // in a way that others should hear of
  Subscribers<> node_changed;               // its health, its drain, its GPUs or its owner
  Subscribers<const LoggedEvent&> notices;  // an event of which a user is to be told
};

}  // namespace bridle::agent
