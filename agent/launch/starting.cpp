// The order of a start is what makes a crash harmless at every line of it:
//   1. The job is stored, with where its cgroups will be.
//   2. The cgroups are made and limited, and a process that has not run the command yet is put in them.
//   3. That process is stored.
//   4. It is let go: by the answer to `bridle run`, or by the helper's plan.
// A successor undoes any start that it finds short of step 4.

#include "agent/launch/starting.h"

#include <sys/epoll.h>

#include "agent/checkpoints/followers.h"
#include "agent/checkpoints/restoring.h"
#include "agent/jobs/devices.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/measure.h"
#include "agent/jobs/suspension.h"
#include "agent/launch/accept.h"
#include "agent/launch/guests.h"
#include "agent/launch/process_tree.h"
#include "agent/launch/readiness.h"
#include "bpf/cgroup_programs.h"
#include "checkpoint/isolation.h"
#include "common/base/files.h"
#include "common/base/pidfd.h"
#include "enforce/cgroup/write_limits.h"

namespace bridle {
namespace {

constexpr Duration kLongestStart = std::chrono::seconds(10);

// A copy of what the worker needs of the job.
struct Order {
  cgroup::Position position;
  std::shared_ptr<const cgroup::Group> parent;
  WayIn way = WayIn::kAttach;
  cgroup::Position origin;
  uid_t caller = 0;
  Limits limits;
  std::vector<std::string> denied_devices;
  std::optional<ProcessRef> leader;
  int leader_pidfd = -1;
  bool isolated = false;
  bool launches_later = false;
  std::shared_ptr<const CgroupPrograms> callers_programs;
  bool needs_callers_programs = false;
};

// As far as it got.
struct Prepared {
  std::shared_ptr<const cgroup::Group> group;
  std::optional<HelperProcess> helper;
  ProcessRef leader;
  Status status;
};

Status restrict(const Order& order, const cgroup::Group& group) {
  TRY(cgroup::write_limits(group, order.limits, Limits{.slots = Cpus::whole(1)}));
  TRY(install_device_filter(group, order.denied_devices));
  if (order.callers_programs) {
    return add_cgroup_programs(group.fd(), *order.callers_programs);
  }
  return order.needs_callers_programs ? fail(
                                            "its caller's cgroup had a device filter that the job must keep, "
                                            "and went away while the agent was down; "
                                            "start the job again")
                                      : Status();
}

Status take_in_leader(const Order& order, const cgroup::Group& group) {
  const bool keep_affinity = order.limits.cores.empty();
  if (order.way == WayIn::kAdopt) {
    TRY(move_tree({*order.leader, order.origin, order.caller, order.denied_devices, keep_affinity}, group));
  } else if (!has_exited(order.leader_pidfd)) {
    TRY(move_into_job(order.leader->pid, group, keep_affinity));
    TRY(check_holds_none(order.leader->pid, order.denied_devices));
  }
  return has_exited(order.leader_pidfd) ? fail_with_code(ESRCH, "the process ended before its job began")
                                        : Status();
}

Status start_helper(const Node& node, bool isolated, Prepared& prepared) {
  const cgroup::Group& group = *prepared.group;
  const Fd leaf = TRY(open_file(std::string(cgroup::kLeaf), O_RDONLY | O_DIRECTORY, 0, group.fd()));
  prepared.helper = TRY(node.helper.start_in_job(leaf.get(), isolated));
  prepared.leader = TRY(facts_of(prepared.helper->pid)).ref;
  return isolated ? Status() : node.sampler->mark_leader(group.id(), prepared.helper->pidfd.get());
}

Status prepare(const Node& node, const Order& order, Prepared& prepared) {
  prepared.group = TRY(cgroup::Group::make_job(node.layout, order.position, order.parent != nullptr)
                           .map_error(as_nodes_error));
  const cgroup::Group& group = *prepared.group;
  TRY(restrict(order, group));
  TRY(start_sampling(node, group, order.parent.get(), order.leader_pidfd));
  if (order.leader) {
    prepared.leader = *order.leader;
    return take_in_leader(order, group);
  }
  return order.launches_later ? Status() : start_helper(node, order.isolated, prepared);
}

// A part that is told to end while it is being prepared must not get to run its command either.
bool awaits_other_parts(const Job& job) {
  const auto& terms = job.life.terms;
  return terms && (terms->want == Want::kPrepare || (terms->want == Want::kEnd && terms->nodes.size() > 1));
}

bool is_isolated(const Job& job) { return job.record.sharing.saving.by == SavedBy::kCriu; }

Result<LaunchPlan> plan_launch(Node& node, Job& job, const Fd& own_mounts) {
  if (!job.namespaces) {
    return fail("the namespaces of its caller went away while the agent was down");
  }
  Launch launch;
  if (job.launch) {
    launch = std::move(*std::exchange(job.launch, nullptr));
  } else {
    launch = TRY(node.store.launch(job.record.id).and_then(decode_launch));
  }
  if (!job.record.limits.cores.empty()) {
    launch.surroundings.affinity = job.record.limits.cores;
  }
  ActAs owner = act_as(job.life.origin.owner, job.namespaces);
  if (own_mounts) {
    owner.namespace_files.push_back(fmt::format("/proc/{}/fd/{}", getpid(), own_mounts.get()));
  }
  return LaunchPlan{
      .owner = std::move(owner),
      .cgroup = node.layout.directory(job.life.position),
      .v1_cgroups = v1_cgroups_of(node, job),
      .surroundings = std::move(launch.surroundings),
      .rlimits = job.record.limits.rlimits,
      .command = job.record.command,
      .directory = job.record.directory.value_or("/"),
      .environment = merge_environment(std::move(launch.environment), job_environment(node, job)),
      .paths = job.life.origin.paths,
      .has_run_before = job.record.restarts > 0 ||
                        (job.life.terms && job.life.terms->nodes.front() != node.settings.cluster.name),
      .pause_before_exec = job.record.sharing.is_gang() || awaits_other_parts(job),
      .streams = relayed_streams(job.life.origin),
      .isolated = is_isolated(job),
      .first_pid = is_isolated(job) ? checkpoint::first_pid_for(job.record.pid.value_or(0)) : 0,
      .script = std::move(launch.script)};
}

void hear_from_helper(Node& node, const JobPtr& job, std::optional<Refusal> refusal) {
  job->watches.helper = {};
  if (job->phase() == Phase::kStarting) {
    if (refusal) {
      abandon_start(node, job, std::move(refusal));
    } else {
      begin(node, job);
    }
  } else if (refusal && !job->life.attempt.end_reason) {
    job->life.attempt.end_reason = EndReason::kLaunchFailed;
    note(node, *job, {.action = "end", .rule = "launch", .message = refusal->message});
    save_eventually(node, *job);
  }
}

Status release_helper(Node& node, const JobPtr& job, HelperProcess process) {
  TRY(save(node, *job));
  const auto helper = std::make_shared<HelperProcess>(std::move(process));
  // The helper opens them through us.
  const auto mounts =
      std::make_shared<Fd>(is_isolated(*job) ? TRY(followers_mounts(node, job->life.position)) : Fd());
  TRY(helper->send(TRY(plan_launch(node, *job, *mounts))));
  job->watches.helper = node.loop.on_ready(helper->socket.get(), EPOLLIN,
                                           while_alive(job, [&node, helper, mounts](const JobPtr& heard) {
                                             hear_from_helper(node, heard, helper->outcome());
                                           }));
  // Its owner can hold the helper up for ever, as with a FIFO. It must not keep its slots and GPUs beyond the
  // reach of time limits, preemption and drains.
  // A job under an init cannot begin before its command has, so a short limit must not hurry it.
  const Duration limit =
      is_isolated(*job) ? kLongestStart : job->record.limits.wall_time.value_or(kLongestStart);
  job->watches.retry = node.loop.after(std::min(kLongestStart, limit),
                                       while_alive(job, [&node](const JobPtr& slow) { begin(node, slow); }));
  return {};
}

Status go_ahead(Node& node, const JobPtr& job, Prepared prepared) {
  job->group = prepared.group;
  if (prepared.helper) {
    job->leader = std::move(prepared.helper->pidfd);
  }
  TRY(prepared.status);
  if (abandon_if_unwanted(node, job)) {
    return {};
  }
  job->life.attempt.leader = prepared.leader;
  job->record.pid = prepared.leader.pid;
  start_clock(node, *job);
  if (prepared.helper) {
    return release_helper(node, job, std::move(*prepared.helper));
  }
  begin(node, job);
  return {};
}

void proceed(Node& node, const JobPtr& job, Prepared prepared) {
  if (const Status started = go_ahead(node, job, std::move(prepared)); !started) {
    const bool child_gone = started.error().code == ESRCH && job->life.origin.way == WayIn::kAttach;
    abandon_start(
        node, job,
        Refusal{.message = started.error().message, .code = started.error().code, .retry = child_gone});
  }
}

}  // namespace

void start_clock(const Node& node, Job& job) {
  job.life.attempt.started = instant_now();
  job.record.started_at = job.record.started_at.value_or(time_now());
  job.record.sampler = node.sampler->name();
  job.freezer_on = false;
}

void look_for_image(Node& node, const JobPtr& job) {
  restore_or_launch(node, job, [&node, job] {
    node.workers.run(
        [&node, group = job->group, isolated = is_isolated(*job), limits = job->record.limits,
         until_now = limits_while_starting(*job)] {
          Prepared prepared{.group = group};
          prepared.status = cgroup::write_limits(*group, limits, until_now).and_then([&] {
            return start_helper(node, isolated, prepared);
          });
          return prepared;
        },
        [&node, job](Prepared prepared) { proceed(node, job, std::move(prepared)); });
  });
}

namespace {

void make_cgroups(Node& node, const JobPtr& job) {
  // An earlier agent held them.
  if (!job->callers_programs && job->home && job->home->group) {
    node.log.warn_if(hold_callers_programs(node, *job, *job->home->group));
  }
  const JobPtr parent = node.jobs.parent_of(*job);
  const Order order{
      .position = job->life.position,
      .parent = parent ? parent->group : nullptr,
      .way = job->life.origin.way,
      .origin = job->life.origin.cgroups,
      .caller = job->life.origin.owner.uid,
      .limits = limits_while_starting(*job),
      .denied_devices = denied_devices(devices_managed_for(node.settings, *job), job->record.limits),
      .leader = job->life.attempt.leader,
      .leader_pidfd = job->leader.get(),
      .isolated = is_isolated(*job),
      .launches_later = starts_by_errand(*job),
      .callers_programs = job->callers_programs,
      .needs_callers_programs = job->life.origin.has_device_filter};
  node.workers.run(
      [&node, order] {
        Prepared prepared;
        prepared.status = prepare(node, order, prepared);
        return prepared;
      },
      [&node, job](Prepared prepared) {
        if (prepared.status && starts_by_errand(*job)) {
          job->group = prepared.group;
          look_for_image(node, job);
        } else {
          proceed(node, job, std::move(prepared));
        }
      });
}

}  // namespace

Status hold_callers_programs(const Node& node, Job& job, const cgroup::Group& place) {
  Origin& origin = job.life.origin;
  // A spawn's caller may have gone by now, and its cgroup too.
  if (const auto callers = open_file(node.layout.directory(origin.cgroups), O_RDONLY | O_DIRECTORY)) {
    job.callers_programs = std::make_shared<CgroupPrograms>(TRY(programs_shed(callers->get(), place.fd())));
    origin.has_device_filter |= has_device_filter(*job.callers_programs);
  }
  return {};
}

void enter_starting(Node& node, const JobPtr& job) {
  job->watches = {};
  get_ready(node, job, [&node, job] { make_cgroups(node, job); });
}

void begin(Node& node, const JobPtr& job) {
  if (const Status found =
          is_isolated(*job) && !job->life.attempt.init ? find_leader_under_init(node, *job) : Status();
      !found) {
    job->watches = {};
    abandon_start(node, job, Refusal{.message = found.error().message});
    return;
  }
  job->life.vacated.reset();
  job->failed_starts = 0;
  job->yields_until = {};
  node.health.note_good_start(job->record.uid != 0 && job->record.user != std::to_string(job->record.uid)
                                  ? std::optional(job->record.uid)
                                  : std::nullopt);
  job->record.comes_back = false;
  const bool adopted = job->life.origin.way == WayIn::kAdopt;
  note(node, *job,
       {.action = "start",
        .rule = adopted ? "adopt" : "request",
        .message = fmt::format(
            fmt::runtime(
                adopted
                    ? "process {} was adopted; the CPU time and memory that it had until now are not counted"
                    : "it started as process {}"),
            job->record.pid.value_or(0))});
  for (const Warning& warning : job->record.sharing.warnings) {
    job->life.attempt.registrations.push_back({.process = job->life.attempt.leader.value_or(ProcessRef()),
                                               .signal = warning.signal,
                                               .lead = warning.lead});
  }
  if (job->record.sharing.is_gang()) {
    set_hold(node, job, Hold::kGang, true);
  }
  if (awaits_other_parts(*job)) {
    set_hold(node, job, Hold::kCluster, true);
  }
  for (const Hold hold : std::vector(job->record.lasting_holds)) {
    set_hold(node, job, hold, true);
  }
  transition(node, job, Trigger::kBegan);
}

}  // namespace bridle
