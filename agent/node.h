#pragma once

#include <map>
#include <memory>
#include <set>

#include "agent/health/health.h"
#include "agent/jobs/job_table.h"
#include "agent/launch/homes.h"
#include "agent/runtime/instance.h"
#include "bpf/sampler.h"
#include "common/runtime/event_loop.h"
#include "common/runtime/log.h"
#include "common/runtime/workers.h"
#include "common/settings/settings_files.h"
#include "common/store/job_store.h"
#include "enforce/policy/gangs.h"
#include "enforce/policy/room.h"
#include "enforce/policy/settings.h"

namespace bridle {

class Guard;
class Link;
class LoginGuard;
class Notifier;

// Since the agent started.
struct Tallies {
  std::map<EndReason, int64_t> ended;
  std::map<std::pair<std::string, std::string>, int64_t> events;  // by action and rule
  int64_t refusals = 0;
};

// Work that belongs to no one job, and is done when its timer runs out.
struct Chores {
  Watch retry_store;
  Watch review_room;
  Watch poll_sampler;
  Watch cluster_turn;
  Watch saved_parts;
  Watch take_points;
  Instant next_point = Instant::max();  // min() while points are being taken
  bool folding_log = false;
  Watch sync_log;
};

// Whose turn it is among the gangs.
struct Rota {
  std::vector<JobPtr> gangs;
  std::vector<Party> parties;
  Party current;
  std::optional<Instant> turn_began;  // absent during a switch
  std::set<JobPtr> unsaved;           // frozen or thawed in this switch
  Watch timer;
};

// The parts of the agent, for the functions that work on them. It has no behaviour of its own. A worker may
// use only the const members and the sampler.
struct Node {
  const Instance instance;
  const Log log;
  const cgroup::Layout layout;
  const cgroup::Position own_position;
  const bool under_systemd;
  const HelperProgram helper;
  const Result<HelperProgram> checkpointer;
  const std::unique_ptr<Sampler> sampler;
  const std::optional<std::string> why_not_bpf;
  const SettingsSource settings_source;

  Settings settings;
  // Why no new job may start: the site's settings have a mistake, and no earlier ones were kept.
  std::optional<std::string> settings_fault;
  bool settings_are_stale = false;        // the files had a mistake when they were last read
  std::optional<std::string> join_fault;  // why a node with [cluster] has no link
  JobStore store;
  EventLoop loop;
  // Apart, so that clients' questions and a slow user database cannot hold up the start or end of a job.
  Workers workers{loop, 16};
  Workers errands{loop, 8};
  Homes homes{*this};
  Health health{*this};
  JobTable jobs;
  Resources capacity;
  CoreList cores;  // that its jobs may use
  std::optional<Drain> drain;
  Rota rota;
  std::shared_ptr<Notifier> notifier;
  std::shared_ptr<LoginGuard> login;
  std::vector<std::shared_ptr<Guard>> guards;  // that one too
  std::shared_ptr<Link> link;                  // null on a node that stands alone
  Chores chores;
  Tallies tallies;
  std::set<std::string> said_once;
  std::set<JobId> discarding;  // whose images are being removed
  bool recovering = true;
  bool stopping = false;
};

}  // namespace bridle
