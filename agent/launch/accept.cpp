#include "agent/launch/accept.h"

#include <sys/resource.h>

#include "agent/checkpoints/restoring.h"
#include "agent/jobs/change_limits.h"
#include "agent/jobs/devices.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/shutdown.h"
#include "agent/launch/guests.h"
#include "agent/launch/starting.h"
#include "common/base/text.h"
#include "common/base/unit_text.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/cgroup/write_limits.h"
#include "enforce/policy/admission.h"
#include "enforce/policy/admit_sharing.h"

namespace bridle {
namespace {

constexpr int kDeepestNesting = 16;
constexpr Bytes kMostTextForEachUser = mebibytes(64);
// Three quarters of the agent's descriptors are for jobs, and the rest for connections.
constexpr int64_t kDescriptorsForEachJob = 5;

// A job that is refused for one of these could start later.
Status check_live_quotas(const Node& node, const Application& application) {
  const auto share = node.jobs.share_of(application.owner.uid);
  if (share.jobs >= node.settings.quota.live_jobs) {
    return fail(
        "{} has {} live jobs, which is the most for one user (live_jobs in [quota]); wait for some to end",
        application.owner.user, share.jobs);
  }
  if (share.text_bytes + text_bytes(*application.job) > kMostTextForEachUser.count) {
    return fail("the command lines of {}'s live jobs would pass {} together; wait for some to end",
                application.owner.user, format_size(kMostTextForEachUser));
  }
  if (std::ssize(node.jobs) >= descriptor_limit() * 3 / 4 / kDescriptorsForEachJob) {
    return fail("the agent has {} live jobs, all that its limit on open files allows; wait for some to end",
                node.jobs.size());
  }
  return {};
}

Error as_passing(Error error) { return {std::move(error.message), EBUSY}; }

Status check_quotas(Node& node, const Application& application) {
  const Job& job = *application.job;
  TRY(check_live_quotas(node, application).map_error(as_passing));
  TRY(check_room_in_store(node));
  // The controller has held a cluster's job to its owner's share.
  if (job.record.part_of && job.life.terms) {
    return {};
  }
  Bytes size{text_bytes(job)};
  for (const std::string& variable :
       job.launch ? std::span(job.launch->environment) : std::span<std::string>()) {
    size.count += std::ssize(variable);
  }
  return node.store.check_share(application.owner.uid, application.owner.user, size,
                                node.settings.quota.store);
}

Status check_parent(const Node& node, const JobPtr& parent) {
  if (parent->phase() != Phase::kRunning || !parent->group) {
    return fail("the caller is inside job {}, which is ending, so it can start no other",
                parent->record.id.text);
  }
  int depth = 1;
  for (JobPtr above = parent; above; above = node.jobs.parent_of(*above)) {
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

// It goes into every such job's record, but only the first caller and the log are told.
void note_shortcoming(Node& node, Job& job, std::vector<Event>& events, const std::string& rule,
                      const std::string& message) {
  events.push_back({.action = "notice", .rule = rule, .message = message});
  if (!node.said_once.contains(rule)) {
    job.notices.push_back(message);
  }
}

Result<std::vector<Event>> set_limits(Node& node, const Application& application, const cgroup::Group& place,
                                      const JobPtr& parent) {
  Job& job = *application.job;
  job.life.inherited = TRY(cgroup::limits_left_behind(job.life.origin.cgroups, place));
  const Limits bounds = tightest(tightest(job.life.inherited, job.life.imposed),
                                 bounds_on_asked(limits_around(node, parent), application.options.limits));
  Admitted admitted =
      TRY(admit(application.options, node.settings, application.owner, bounds, time_now(), job.life.imposed));
  Limits& limits = admitted.options.limits;

  std::vector<Event> events;
  for (const auto& notice : admitted.notices) {
    events.push_back({.action = "notice", .rule = "caller", .message = notice});
    job.notices.push_back(notice);
  }
  for (const std::string& notice : job.life.origin.guest
                                       ? leave_to_slurm(place, application.options.limits, limits)
                                       : std::vector<std::string>()) {
    note_shortcoming(node, job, events, "slurm", notice);
  }
  if (admitted.swap_is_implied && limits.swap && !cgroup::accounts_for_swap(place)) {
    limits.swap.reset();
    note_shortcoming(node, job, events, "swap",
                     "this host does not account for swap, so --mem does not keep a job from swapping");
  }
  TRY(cgroup::check_enforceable(place, limits));
  if (limits.io_rate && node.layout.on_v1(cgroup::Controller::kIo)) {
    note_shortcoming(node, job, events, "io-rate",
                     "on this host's cgroup v1, --io-rate holds reads and direct or synchronous writes, but "
                     "not buffered writes");
  }
  TRY(job.life.origin.guest ? Status()
                            : check_devices(node.settings, application.caller, parent.get(),
                                            application.options.limits, limits));

  const SharingContext context{.limits = limits,
                               .can_run_again = job.life.origin.way == WayIn::kSpawn,
                               .parent = parent ? std::optional(parent->record.sharing) : std::nullopt};
  job.record.sharing =
      TRY(admit_sharing(application.options.sharing, node.settings, application.caller, context));
  job.record.name = admitted.options.name;
  job.record.limits = limits;
  if (job.life.origin.way == WayIn::kAdopt) {
    job.record.limits.rlimits.clear();
  } else {
    job.life.origin.environment = admitted.options.environment;
  }
  return events;
}

// From an earlier run.
bool has_id(const Job& job) { return !job.record.id.text.empty(); }

// One that starts over has its limits afresh, whatever it has used.
Status grant_time(const Node& node, Job& job) {
  if (job.life.terms && job.life.terms->generation > 0) {
    TRY(check_has_time_left(node, job, job.life.terms->uncharged));
  }
  if (job.record.image || !job.life.earlier_runs) {
    return grant_afresh(node, job);
  }
  job.record.uncharged = {job.life.earlier_runs->cpu.value_or(Duration(0)),
                          job.life.earlier_runs->wall.value_or(Duration(0))};
  return {};
}

Status store_new(Node& node, const Application& application, const cgroup::Group& place) {
  Job& job = *application.job;
  const bool keep_launch =
      job.launch && (job.phase() == Phase::kQueued || is_detached(job) || job.record.sharing.saving.by ||
                     job.life.terms || job.record.sharing.on_preempt == OnPreempt::kRequeue);
  const auto launch = keep_launch ? std::optional(encode(*std::exchange(job.launch, nullptr))) : std::nullopt;
  const auto named_life = [&] {
    JobPaths& paths = job.life.origin.paths;
    if (!paths.output && application.default_output_directory) {
      const std::string& directory = *application.default_output_directory;
      paths.output = fmt::format("{}/bridle-{}.out", directory == "/" ? "" : directory, job.record.id.text);
    }
    job.record.output = paths.output;
    const std::string prefix = job.life.origin.guest ? fmt::format("bridle-{}-", node.instance.id) : "";
    job.life.position = place.position().child(fmt::format("{}job-{}", prefix, job.record.id.text));
    return encode(job.life);
  };
  const Status added =
      has_id(job) ? node.store.revive(job.record, named_life(), application.token, launch.value_or(""))
                  : node.store.add(job.record, application.token, launch, named_life);
  return added ? added
               : Failure(Error{"the job cannot be recorded: " + added.error().message, added.error().code});
}

Status check_not_running(const Node& node, const JobRecord& record) {
  if (node.jobs.find(record.id) || node.discarding.contains(record.id)) {
    return fail("job {} has been taken up by another request", record.id.text);
  }
  const auto& key = record.sharing.saving.key;
  for (const auto& other : key ? node.jobs.all() : std::vector<JobPtr>()) {
    if (other->record.uid == record.uid && other->record.sharing.saving.key == key) {
      return fail("the key {} is in use by job {}; wait for that to stop, or choose another", quote(*key),
                  other->record.id.text);
    }
  }
  return {};
}

Result<JobId> enrol(Node& node, const Application& application, const std::shared_ptr<const Home>& home,
                    const JobPtr& parent) {
  if (const auto earlier = TRY(node.store.job_with_token(application.owner.uid, application.token))) {
    return *earlier;
  }
  TRY(check_quotas(node, application));
  const JobPtr& job = application.job;
  if (!job->life.terms) {
    TRY(lift_to_restore(job->record,
                        authorise(node.settings.access, application.caller, Act::kOverrule).has_value()));
  }
  const cgroup::Group& place = parent ? *parent->group : *home->group;
  job->home = home;
  job->life.home = home ? home->record.name : "";
  job->life.origin.boot_id = node.instance.boot_id;
  job->record.parent = parent ? std::optional(parent->record.id) : std::nullopt;
  job->record.user = application.owner.user;
  job->record.uid = application.owner.uid;
  const ClusterSettings& cluster = node.settings.cluster;
  job->record.nodes = job->life.terms ? job->life.terms->nodes
                                      : std::vector{cluster.on ? cluster.name : node.instance.hostname};
  job->life.origin.identity = application.owner;
  job->record.submitted_at = has_id(*job) ? job->record.submitted_at : time_now();

  auto events = TRY(set_limits(node, application, place, parent));
  TRY(hold_callers_programs(node, *job, place));
  TRY(check_not_running(node, job->record).map_error(as_passing));
  TRY(grant_time(node, *job));
  const Arrival arrival = TRY(plan_arrival(node, job));
  const auto& wait = arrival.reason_to_wait;
  job->life.was_queued = wait || has_id(*job) || job->life.terms;
  job->life.phase = wait ? Phase::kQueued : Phase::kStarting;
  TRY(store_new(node, application, place));
  node.jobs.add(job);
  for (const Event& event : application.events) {
    note(node, *job, event);
  }

  for (auto& event : events) {
    if (event.rule != "caller" && node.said_once.insert(event.rule).second) {
      node.log.warn(event.message);
    }
    job->record.events.push_back(std::move(event));
    job->record.events.back().time = time_now();
  }
  if (wait) {
    job->waiting_for = *wait;
    note(node, *job,
         {.action = "queue",
          .rule = node.drain              ? "drain"
                  : node.health.is_well() ? "when-full"
                                          : "health",
          .message = *wait});
    save_eventually(node, *job);
  }
  enter_phase(node, job);
  arrival.make_room();
  return job->record.id;
}

}  // namespace

void accept(Node& node, Application application, std::function<void(Result<JobId>)> done) {
  const cgroup::Position origin = application.job->life.origin.cgroups;
  if (const JobPtr parent = node.jobs.holding(origin.unified)) {
    done(check_parent(node, parent).and_then([&] { return enrol(node, application, nullptr, parent); }));
    return;
  }
  if (Origin& from = application.job->life.origin;
      from.way != WayIn::kAdopt && !application.job->life.terms && is_held_by_slurm(node.layout, origin)) {
    from.guest = true;
    const auto place = from.foreground || from.relay ? place_for_guest(node.layout, origin)
                                                     : fail(
                                                           "a job inside one of Slurm's must end with it; "
                                                           "run it in the foreground, with `&` if need be");
    done(place.and_then([&](const auto& group) {
      return enrol(node, application, std::make_shared<const Home>(Home{.group = group}), nullptr);
    }));
    return;
  }
  application.job->life.origin.device_cgroup.reset();
  // A home that is new has to be stored too, and that error would not say as much.
  node.health.refresh();
  if (const Status room = check_room_in_store(node); !room) {
    done(Failure(room.error()));
    return;
  }
  node.homes.find(origin.unified,
                  [&node, application = std::move(application), done = std::move(done)](const auto& home) {
                    done(home.map_error(as_nodes_error).and_then([&](const auto& found) {
                      return enrol(node, application, found, nullptr);
                    }));
                  });
}

std::vector<std::string> job_environment(const Node& node, const Job& job) {
  std::vector<std::string> own = {"BRIDLE_JOB_ID=" + job.record.public_id().text,
                                  "BRIDLE_SOCKET=" + node.instance.socket,
                                  fmt::format("BRIDLE_RESTARTS={}", job.record.restarts)};
  // Programs that use libyogrt ask how long they have left only where this is set.
  if (const Limits& limits = job.record.limits; limits.cpu_time || limits.wall_time || limits.stop_at) {
    own.emplace_back("LRM_ENVIRONMENT=BATCH");
  }
  if (const auto visible = cuda_visible_devices(devices_managed_for(node.settings, job), job.record.limits)) {
    own.push_back("CUDA_VISIBLE_DEVICES=" + *visible);
  }
  return merge_environment(job.life.origin.environment, own);
}

int64_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int64_t>(limit.rlim_cur);
}

}  // namespace bridle
