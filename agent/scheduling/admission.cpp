#include "agent/scheduling/admission.h"

#include <sys/resource.h>

#include "agent/core/users.h"
#include "agent/launch/devices.h"
#include "agent/launch/guests.h"
#include "agent/lifecycle/change_limits.h"
#include "agent/lifecycle/starting.h"
#include "agent/lifecycle/time_grants.h"
#include "agent/scheduling/job_requests.h"
#include "agent/scheduling/own_cores.h"
#include "common/text/file_patterns.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/overlay.h"
#include "common/util/text.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/cgroup/write_limits.h"
#include "enforce/policy/admission.h"
#include "enforce/policy/admit_sharing.h"
#include "enforce/policy/totals.h"

namespace bridle::agent {
namespace {

constexpr int kDeepestNesting = 16;
constexpr Bytes kMostTextForEachUser = mebibytes(64);

// A job that is refused for one of these could start later.
Status check_live_quotas(const Core& core, const Application& application) {
  const auto share = core.jobs.share_of(application.owner.uid);
  if (share.jobs >= core.settings.quota.live_jobs) {
    return fail(
        "{} has {} live jobs, which is the most for one user (live_jobs in [quota]); wait for some to end",
        application.owner.user, share.jobs);
  }
  if (share.text_bytes + text_bytes(*application.job) > kMostTextForEachUser.count) {
    return fail("the command lines of {}'s live jobs would pass {} together; wait for some to end",
                application.owner.user, format_size(kMostTextForEachUser));
  }
  if (core.jobs.holding_descriptors() >= most_jobs_with_descriptors()) {
    return fail("the agent has {} live jobs, all that its limit on open files allows; wait for some to end",
                core.jobs.size());
  }
  return {};
}

Error as_passing(Error error) { return {std::move(error.message), EBUSY}; }

Status check_quotas(Core& core, const Application& application) {
  const Job& job = *application.job;
  TRY(check_live_quotas(core, application).map_error(as_passing));
  TRY(check_room_in_store(core));
  // The controller has held a cluster's job to its owner's share.
  if (job.record.part_of && job.runtime.desired) {
    return {};
  }
  Bytes size{text_bytes(job)};
  for (const std::string& variable :
       job.start.launch ? std::span(job.start.launch->environment) : std::span<std::string>()) {
    size.count += std::ssize(variable);
  }
  return core.store.check_share(application.owner.uid, application.owner.user, size,
                                core.settings.quota.store);
}

// Under each subordinate uid a user would have totals afresh, and be in none of their groups.
Status check_may_run(const Settings& settings, const Application& application) {
  TRY(authorise(settings.access, application.caller, Act::kRun));
  const Identity& owner = application.owner;
  if (settings.ceilings.empty() || owner.user != std::to_string(owner.uid)) {
    return {};
  }
  for (const auto& [user, first, count] : parse_subordinate_uids(read_file(kSubordinateUids).value_or(""))) {
    if (first <= owner.uid && owner.uid - first < count) {
      return fail(
          "uid {0} is subordinate to {1}, whose limits it would escape; start the job as {1}, with the "
          "container inside it",
          owner.uid, printable(user));
    }
  }
  return {};
}

Status check_parent(const Core& core, const JobPtr& parent) {
  if (parent->phase() != Phase::kRunning || !parent->group) {
    return fail("the caller is inside job {}, which is ending, so it can start no other",
                parent->record.id.text);
  }
  int depth = 1;
  for (JobPtr above = parent; above; above = core.jobs.parent_of(*above)) {
    ++depth;
  }
  return depth > kDeepestNesting ? fail("jobs nest at most {} deep", kDeepestNesting) : Status();
}

// The limits of the jobs around a nested job bind it anyway, so they only lower what it asks for. A copy
// would go on binding it after they were raised.
Limits bounds_on_asked(const Limits& around, const Limits& asked) {
  const auto if_asked = [](const auto& bound, const auto& own) { return own ? bound : std::nullopt; };
  return {.cpus = if_asked(around.cpus, asked.cpus),
          .cores = asked.cores.empty() ? CoreList() : around.cores,
          .memory = if_asked(around.memory, asked.memory),
          .swap = if_asked(around.swap, asked.swap),
          .pids = if_asked(around.pids, asked.pids),
          .io_rate = around.io_rate};
}

// GPUs that --device names count like those of --gpus.
Status check_named_gpus(const Settings& site, const Identity& owner, const Limits& limits) {
  const int64_t wanted = gpus_wanted(site.devices, limits);
  const int64_t most = std::min(ceiling_for(site.ceilings, owner).gpus.value_or(wanted),
                                totals_for(site.ceilings, owner).gpus);
  return wanted > most ? fail("--device names {}, and the site allows {} only {}", counted(wanted, "GPU"),
                              printable(owner.user), most)
                       : Status();
}

// It goes into every such job's record, but only the first caller and the log are told.
void note_shortcoming(Scheduler& scheduler, Job& job, std::vector<Event>& events, const Open<Rule>& rule,
                      const std::string& message) {
  events.push_back({.action = EventKind::kNotice, .rule = rule, .message = message});
  if (!scheduler.said_once.contains(rule)) {
    job.start.notices.push_back(message);
  }
}

Result<std::vector<Event>> set_limits(Scheduler& scheduler, const Application& application,
                                      const cgroup::Group& place, const JobPtr& parent) {
  Job& job = *application.job;
  job.runtime.inherited = TRY(cgroup::limits_left_behind(job.runtime.origin.cgroups, place));
  const Limits bounds =
      tightest(tightest(job.runtime.inherited, job.runtime.imposed),
               bounds_on_asked(limits_around(scheduler.core, parent), application.options.limits));
  // The site's defaults and ceilings have been applied to the job around a step.
  const Settings none;
  const Settings& site = is_step(job) ? none : scheduler.core.settings;
  Admitted admitted =
      TRY(admit(application.options, site, application.owner, bounds, time_now(), job.runtime.imposed));
  Limits& limits = admitted.options.limits;

  std::vector<Event> events;
  for (const auto& notice : admitted.notices) {
    events.push_back({.action = EventKind::kNotice, .rule = Rule::kCaller, .message = notice});
    job.start.notices.push_back(notice);
  }
  for (const std::string& notice : job.runtime.origin.guest
                                       ? leave_to_slurm(place, application.options.limits, limits)
                                       : std::vector<std::string>()) {
    note_shortcoming(scheduler, job, events, Rule::kSlurm, notice);
  }
  if (admitted.swap_is_implied && limits.swap && !cgroup::accounts_for_swap(place)) {
    limits.swap.reset();
    note_shortcoming(scheduler, job, events, Rule::kSwap,
                     "this host does not account for swap, so --mem does not keep a job from swapping");
  }
  TRY(cgroup::check_enforceable(place, limits));
  if (limits.io_rate && scheduler.core.layout.on_v1(cgroup::Controller::kIo)) {
    note_shortcoming(scheduler, job, events, Rule::kIoRate,
                     "on this host's cgroup v1, --io-rate holds reads and direct or synchronous writes, but "
                     "not buffered writes");
  }
  TRY(job.runtime.origin.guest ? Status()
                               : check_devices(scheduler.core.settings, application.caller, parent.get(),
                                               application.options.limits, limits));

  TRY(parent || job.runtime.origin.guest ? Status() : check_named_gpus(site, application.owner, limits));

  const SharingContext context{.limits = limits,
                               .can_run_again = job.runtime.origin.way == WayIn::kSpawn,
                               .parent = parent ? std::optional(parent->record.sharing) : std::nullopt};
  // The controller has granted the class of a cluster's job.
  Sharing asked = application.options.sharing;
  const bool is_granted = job.runtime.desired && asked.job_class == JobClass::kExpedite;
  asked.job_class = is_granted ? JobClass::kNormal : asked.job_class;
  job.record.sharing = TRY(admit_sharing(asked, site, application.caller, context));
  job.record.sharing.job_class = is_granted ? JobClass::kExpedite : job.record.sharing.job_class;
  job.record.name = admitted.options.name;
  job.record.limits = limits;
  const Limits& wanted = overlay(site.defaults.limits, application.options.limits);
  job.runtime.origin.has_share |=
      job.runtime.desired || wanted.slots || wanted.cpus.value_or(Cpus::max()) != Cpus::max();
  job.record.cores = choose_own_cores(scheduler, job);
  if (!job.record.cores.empty() && !cgroup::check_enforceable(place, {.cores = job.record.cores})) {
    job.record.cores.clear();
  }
  if (job.runtime.origin.way == WayIn::kAdopt) {
    job.record.limits.rlimits.clear();
  } else {
    job.runtime.origin.environment = admitted.options.environment;
  }
  return events;
}

// From an earlier run.
bool has_id(const Job& job) { return !job.record.id.text.empty(); }

// One that starts over has its limits afresh, whatever it has used.
Status grant_time(const Core& core, Job& job) {
  if (job.runtime.desired && job.runtime.desired->image_generation > 0) {
    TRY(check_has_time_left(core, job, job.runtime.desired->uncharged));
  }
  if (job.record.image || !job.runtime.earlier_runs) {
    return grant_afresh(core, job);
  }
  job.record.uncharged = {job.runtime.earlier_runs->cpu.value_or(Duration(0)),
                          job.runtime.earlier_runs->wall.value_or(Duration(0))};
  return {};
}

const std::string& node_name(const Core& core) {
  return core.settings.cluster.on ? core.settings.cluster.name : core.instance.hostname;
}

Status store_new(Core& core, const Application& application, const cgroup::Group& place) {
  Job& job = *application.job;
  const bool keep_launch = job.start.launch && (job.phase() == Phase::kQueued || is_detached(job) ||
                                                job.record.sharing.saving.by || job.runtime.desired ||
                                                job.record.sharing.on_preempt == OnPreempt::kRequeue);
  const auto launch =
      keep_launch ? std::optional(encode(*std::exchange(job.start.launch, nullptr))) : std::nullopt;
  const auto named_runtime = [&] {
    JobPaths& paths = job.runtime.origin.paths;
    for (auto* path : {&paths.input, &paths.output, &paths.error, &paths.report}) {
      if (*path && application.has_patterns) {
        *path = expand_patterns(**path, job.record, node_name(core));
      }
    }
    if (!paths.output && application.default_output_directory) {
      paths.output =
          expand_patterns(default_output_in(*application.default_output_directory), job.record, "");
    }
    job.record.output = paths.output;
    job.record.error = paths.error;
    const std::string prefix = job.runtime.origin.guest ? fmt::format("bridle-{}-", core.instance.id) : "";
    job.runtime.position = place.position().child(fmt::format("{}job-{}", prefix, job.record.id.text));
    return encode(job.runtime);
  };
  const Status added =
      has_id(job) ? core.store.revive(job.record, named_runtime(), application.token, launch.value_or(""))
                  : core.store.add(job.record, application.token, launch, named_runtime);
  return added ? added
               : Failure(Error{"the job cannot be recorded: " + added.error().message, added.error().code});
}

Status check_not_running(const Core& core, const JobRecord& record) {
  if (core.jobs.find(record.id) || core.discarding.contains(record.id)) {
    return fail("job {} has been taken up by another request", record.id.text);
  }
  const auto& key = record.sharing.saving.key;
  for (const auto& other : key ? core.jobs.all() : std::vector<JobPtr>()) {
    if (other->record.uid == record.uid && other->record.sharing.saving.key == key) {
      return fail("the key {} is in use by job {}; wait for that to stop, or choose another", quote(*key),
                  other->record.id.text);
    }
  }
  return {};
}

Result<JobId> enrol(Scheduler& scheduler, const Application& application,
                    const std::shared_ptr<const ParentCgroup>& parent_cgroup, const JobPtr& parent) {
  if (const auto earlier =
          TRY(scheduler.core.store.job_with_token(application.owner.uid, application.token))) {
    return *earlier;
  }
  TRY(check_quotas(scheduler.core, application));
  const JobPtr& job = application.job;
  if (!job->runtime.desired) {
    TRY(lift_to_restore(
        job->record,
        authorise(scheduler.core.settings.access, application.caller, Act::kOverrule).has_value()));
  }
  const cgroup::Group& place = parent ? *parent->group : *parent_cgroup->group;
  job->parent_cgroup = parent_cgroup;
  job->runtime.parent_cgroup = parent_cgroup ? parent_cgroup->record.name : "";
  job->runtime.origin.boot_id = scheduler.core.instance.boot_id;
  job->record.parent = parent ? std::optional(parent->record.id) : std::nullopt;
  job->record.user = application.owner.user;
  job->record.uid = application.owner.uid;
  job->record.nodes =
      job->runtime.desired ? job->runtime.desired->nodes : std::vector{node_name(scheduler.core)};
  job->runtime.origin.identity = application.owner;
  job->record.submitted_at = has_id(*job) ? job->record.submitted_at : time_now();

  auto events = TRY(set_limits(scheduler, application, place, parent));
  TRY(hold_callers_programs(scheduler.core, *job, place));
  TRY(check_not_running(scheduler.core, job->record).map_error(as_passing));
  TRY(grant_time(scheduler.core, *job));
  const Arrival arrival = TRY(plan_arrival(scheduler, job));
  const auto& wait = arrival.wait;
  job->runtime.was_queued = wait || has_id(*job) || job->runtime.desired;
  job->runtime.phase = wait ? Phase::kQueued : Phase::kStarting;
  TRY(store_new(scheduler.core, application, place));
  scheduler.core.jobs.add(job);
  for (const Event& event : application.events) {
    note(scheduler.core, *job, event);
  }

  for (auto& event : events) {
    if (event.rule != Rule::kCaller && scheduler.said_once.insert(event.rule).second) {
      scheduler.core.log.warn(event.message);
    }
    job->record.events.push_back(std::move(event));
    job->record.events.back().time = time_now();
  }
  if (wait) {
    job->queue.wait = wait;
    note(scheduler.core, *job, {.action = EventKind::kQueue, .rule = wait->rule, .message = wait->text});
    save_eventually(scheduler.core, *job);
  }
  enter_phase(scheduler.lifecycle, job);
  arrival.make_room();
  return job->record.id;
}

}  // namespace

void accept(Scheduler& scheduler, Application application, std::function<void(Result<JobId>)> done) {
  const cgroup::Position origin = application.job->runtime.origin.cgroups;
  if (const JobPtr parent =
          application.inside ? application.inside : scheduler.core.jobs.holding(origin.unified)) {
    done(check_parent(scheduler.core, parent).and_then([&] {
      return enrol(scheduler, application, nullptr, parent);
    }));
    return;
  }
  if (Origin& from = application.job->runtime.origin; from.way != WayIn::kAdopt &&
                                                      !application.job->runtime.desired &&
                                                      is_held_by_slurm(scheduler.core.layout, origin)) {
    from.guest = true;
    const auto place = from.foreground || from.relay ? place_for_guest(scheduler.core.layout, origin)
                                                     : fail(
                                                           "a job inside one of Slurm's must end with it; "
                                                           "run it in the foreground, with `&` if need be");
    done(place.and_then([&](const auto& group) {
      return enrol(scheduler, application, std::make_shared<const ParentCgroup>(ParentCgroup{.group = group}),
                   nullptr);
    }));
    return;
  }
  if (const Status allowed =
          application.job->runtime.desired ? Status() : check_may_run(scheduler.core.settings, application);
      !allowed) {
    done(Failure(allowed.error()));
    return;
  }
  application.job->runtime.origin.device_cgroup.reset();
  // A parent cgroup that is new has to be stored too, and that error would not say as much.
  scheduler.lifecycle.launcher.health.refresh();
  if (const Status room = check_room_in_store(scheduler.core); !room) {
    done(Failure(room.error()));
    return;
  }
  const Identity owner = application.owner;
  scheduler.lifecycle.launcher.parent_cgroups.find(
      origin.unified, owner,
      [&scheduler, application = std::move(application), done = std::move(done)](const auto& parent_cgroup) {
        done(parent_cgroup.map_error(as_nodes_error).and_then([&](const auto& found) {
          return enrol(scheduler, application, found, nullptr);
        }));
      });
}

}  // namespace bridle::agent
