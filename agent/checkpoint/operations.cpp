#include "agent/checkpoint/operations.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <thread>

#include "agent/checkpoint/barrier_relay.h"
#include "agent/core/processes.h"
#include "agent/core/records.h"
#include "agent/launch/guests.h"
#include "agent/launch/scratch.h"
#include "agent/launch/side_cgroups.h"
#include "agent/launch/virtual_node.h"
#include "agent/lifecycle/change_limits.h"
#include "checkpoint/network/network_lock.h"
#include "common/proto/framing.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "common/util/programs.h"
#include "enforce/cgroup/members.h"
#include "enforce/cgroup/side_work.h"

namespace bridle::agent {
namespace {

constexpr auto kCriuWindUp = std::chrono::seconds(30);
constexpr auto kDumpLookInterval = std::chrono::milliseconds(50);

std::string checkpoint_root(const Core& core) { return core.instance.state_directory + "/checkpoints"; }

// A build tree has a script that finds a CRIU which works.
std::string criu_program(const CheckpointSettings& settings) {
  const std::string beside = program_directory() + "/bridle-criu";
  return settings.criu.value_or(access(beside.c_str(), X_OK) == 0 ? beside : "/usr/sbin/criu");
}

struct Operation {
  HelperProcess process;
  std::string work_directory;
  std::optional<cgroup::Position> cgroup;
  Namespaces namespaces;  // which it opens through us
  bool timed_out = false;
  bool limited = false;  // by the job's limits on CPU and I/O
  Watch exited;
  Watch patience;
  Watch look;
  std::unique_ptr<BarrierRelay> barrier;
};

struct Harvest {
  checkpoint::Outcome outcome;
  Fd lock;
};

// If bridle-checkpoint was killed, CRIU is still letting go of the job.
void remove_operation_cgroup(const Core& core, const cgroup::Position& position) {
  const std::string directory = core.layout.directory(position);
  const Instant deadline = instant_now() + kCriuWindUp;
  while (rmdir(directory.c_str()) != 0 && errno == EBUSY && instant_now() < deadline + kCriuWindUp) {
    if (instant_now() > deadline) {
      std::ignore = write_control(directory + "/cgroup.kill", "1");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  core.log.warn_if(cgroup::remove(core.layout, position));
}

Harvest harvest(const HelperProcess& process, const std::string& work_directory) {
  reap(process.pidfd.get());
  Harvest found{.outcome = {.error = "it was interrupted", .is_nodes_fault = true, .may_pass = true}};
  auto bytes = read_file(work_directory + std::string(checkpoint::kOutcomeFile));
  fcntl(process.socket.get(), F_SETFL, O_NONBLOCK);
  while (auto frame = receive_frame(process.socket.get(), kMaxRequestSize)) {
    if (frame->descriptor) {
      found.lock = std::move(frame->descriptor);
    } else {
      bytes = frame->bytes;
    }
  }
  found.outcome = bytes.and_then(decode<checkpoint::Outcome>).value_or(found.outcome);
  return found;
}

void remove_work_directory(const std::string& work_directory) {
  std::error_code ignored;
  std::filesystem::remove_all(work_directory, ignored);
}

void remove_work_directory_soon(Core& core, const std::string& work_directory) {
  core.workers.run([work_directory] { remove_work_directory(work_directory); });
}

int network_of(const Namespaces& namespaces) {
  if (!namespaces) {
    return -1;
  }
  const auto found = std::ranges::find(*namespaces, "net", [](const auto& space) { return space.ref.kind; });
  return found == namespaces->end() ? -1 : found->fd.get();
}

// A save that lets the job run on is the job's own work, however often it asks for one. A vacate is not held
// back, since a deadline or another job waits for it. Nothing for a job that has no such limits.
std::optional<Limits> limits_on_save(const Core& core, const JobPtr& job) {
  if (!job || !job->group || !is_being_dumped(*job) || is_vacating(*job) || job->phase() != Phase::kRunning) {
    return std::nullopt;
  }
  const Limits around = limits_around(core, job);
  const Limits rates{.cpus = around.cpus,
                     .slots = slots_of(job->record.limits),
                     .cores = around.cores,
                     .io_rate = around.io_rate};
  return rates == Limits{.slots = Cpus::whole(1)} ? std::nullopt : std::optional(rates);
}

// It may fail only because the operation has ended meanwhile, or was never limited.
void unlimit_operation(Core& core, Operation& operation) {
  if (std::exchange(operation.limited, false)) {
    core.workers.run(
        [&core, side = *operation.cgroup] { return cgroup::unlimit_side_work(core.layout, side); },
        [](const Status& /*lifted*/) {});
  }
}

// From then on the operation only copies and syncs the image.
bool criu_has_let_go(const Job& job) {
  const auto progress = progress_of_operation(job);
  return progress && progress->stage != TransferStage::kSaving &&
         job.runtime.attempt.saves.front().action != Action::kVacate;
}

// `apply_suspension` leaves the freezer alone for as long as there is an operation, which may be minutes.
void apply_suspension_after_criu(Job& job) {
  const bool frozen =
      job.phase() == Phase::kRunning && (is_set_aside(job) || is_suspended_for(job, SuspendReason::kGang));
  if (job.freezer_on != frozen && cgroup::set_frozen(*job.group, frozen)) {
    job.freezer_on = frozen;
    notify_observers(job);
  }
}

// For whatever has come up since the dump began, and should not have to wait for its end.
void look_at_dump(Core& core, const JobPtr& job, const std::shared_ptr<Operation>& operation) {
  if (!job->group || !is_being_dumped(*job)) {
    return;
  }
  const bool let_go = criu_has_let_go(*job);
  if (let_go) {
    apply_suspension_after_criu(*job);
  }
  const bool is_held_up = is_set_aside(*job) && !is_suspended_for(*job, SuspendReason::kOwner) && !let_go;
  if (is_held_up || is_vacating(*job) || job->phase() != Phase::kRunning) {
    unlimit_operation(core, *operation);
  }
  operation->look =
      core.loop.after(kDumpLookInterval, [&core, job, operation] { look_at_dump(core, job, operation); });
}

// A save that the job's limits have made too slow has the same time again without them.
void await_timeout(Core& core, const std::shared_ptr<Operation>& operation) {
  operation->patience = core.loop.after(core.settings.checkpoint.timeout, [&core, operation] {
    if (operation->limited) {
      unlimit_operation(core, *operation);
      await_timeout(core, operation);
      return;
    }
    operation->timed_out = true;
    std::ignore = signal_process(operation->process.pidfd.get(), SIGKILL);
  });
}

// The work directory goes only once its outcome has been acted on, and so is stored.
void collect_operation(Core& core, const JobPtr& job, const std::shared_ptr<Operation>& operation,
                       const OperationDone& done) {
  operation->exited = {};
  operation->patience = {};
  operation->look = {};
  operation->barrier = nullptr;
  const auto own_network =
      std::make_shared<Fd>(job && is_virtual_node(*job) ? fcntl(job->init.get(), F_DUPFD_CLOEXEC, 0) : -1);
  core.workers.run(
      [&core, operation, own_network] {
        if (operation->cgroup) {
          remove_operation_cgroup(core, *operation->cgroup);
        }
        checkpoint::drop_abandoned_network_lock(
            operation->work_directory, *own_network ? own_network->get() : network_of(operation->namespaces));
        return harvest(operation->process, operation->work_directory);
      },
      [&core, job, operation, done](Harvest found) {
        if (operation->timed_out && found.outcome.error) {
          found.outcome.error = "it took longer than the site allows (timeout in [checkpoint])";
          found.outcome.may_pass = false;
        }
        if (job) {
          job->runtime.attempt.operation.reset();
          job->saving.image_lock = found.lock ? std::move(found.lock) : std::move(job->saving.image_lock);
        }
        done(found.outcome);
        remove_work_directory_soon(core, operation->work_directory);
      });
}

// Its watches hold the operation, until it has exited.
void await_operation(Core& core, const JobPtr& job, const std::shared_ptr<Operation>& operation,
                     const OperationDone& done) {
  if (!operation->process.pidfd) {
    collect_operation(core, job, operation, done);
    return;
  }
  await_timeout(core, operation);
  if (job) {
    look_at_dump(core, job, operation);
  }
  if (job && job->runtime.attempt.joint) {
    operation->barrier = std::make_unique<BarrierRelay>(core, job, operation->work_directory);
  }
  operation->exited =
      core.loop.on_ready(operation->process.pidfd.get(), EPOLLIN,
                         [&core, job, operation, done] { collect_operation(core, job, operation, done); });
}

Result<Fd> make_side_cgroup(const std::string& directory) {
  mkdir(directory.c_str(), 0755);
  // Beneath Slurm's cgroups, the job's owner could have made it.
  if (struct stat status{}; stat(directory.c_str(), &status) == 0 && status.st_uid != geteuid()) {
    return fail("cannot make the cgroup {}: another user has made it already", directory);
  }
  return open_file(directory, O_RDONLY | O_DIRECTORY);
}

Result<ProcessRef> start_operation(const Checkpoints& checkpoints, Operation& operation) {
  if (!checkpoints.program) {
    return Failure(checkpoints.program.error());
  }
  mkdir(checkpoint_root(checkpoints.core).c_str(), 0700);
  const Fd cgroup =
      operation.cgroup ? TRY(make_side_cgroup(checkpoints.core.layout.directory(*operation.cgroup))) : Fd();
  operation.process = TRY(checkpoints.program->start(cgroup.get()));
  return TRY(facts_of(operation.process.pid)).ref;
}

}  // namespace

checkpoint::Order base_order(const Core& core, checkpoint::Task task, const Credentials& owner,
                             const Namespaces& namespaces) {
  const CheckpointSettings& settings = core.settings.checkpoint;
  return {
      .task = task,
      .criu = criu_program(settings),
      .root = checkpoint_root(core),
      .key_file = settings.key_file,
      .keep = settings.generations,
      .work_directory = fmt::format("{}/desk-{}", checkpoint_root(core), random_name()),
      .owner = owner,
      .namespace_files = namespaces ? act_as(owner, namespaces).namespace_files : std::vector<std::string>()};
}

std::string series_of_key(std::string_view key) { return fmt::format("key-{}", key); }

checkpoint::Order order_for(const Core& core, checkpoint::Task task, const Job& job) {
  const JobRecord& record = job.record;
  const Saving& saving = record.sharing.saving;
  checkpoint::Order order = base_order(core, task, job.runtime.origin.owner, job.namespaces);
  order.directory = saving.directory;
  order.series =
      saving.key ? series_of_key(*saving.key) : fmt::format("job-{}-{}", core.instance.id, record.id.text);
  order.generation =
      record.image ? record.image->generation : job.runtime.desired.value_or(DesiredState()).image_generation;
  order.job = {record.public_id(), record.command,           record.limits,    record.usage,
               record.restarts,    job.runtime.origin.paths, record.directory, record.submitted_at};
  order.transparent = saving.by == SavedBy::kCriu;
  order.cgroup = fmt::format("{}/{}", core.layout.directory(job.runtime.position), cgroup::kLeaf);
  order.v1_cgroups = v1_cgroups_of(core, job);
  order.init = job.runtime.attempt.init.value_or(ProcessRef()).pid;
  order.leader = job.runtime.attempt.leader.value_or(ProcessRef()).pid;
  order.follower_cgroup = follower_cgroup(core, job.runtime.position);
  order.scratch =
      record.part_of ? std::optional(scratch_of(core.settings.cluster, *record.part_of)) : std::nullopt;
  order.files_limit = core.settings.checkpoint.files;
  order.force = job.runtime.restores_by_force;
  if (is_virtual_node(job)) {
    const DesiredState& desired = *job.runtime.desired;
    order.generation = desired.image_generation;
    order.scratch = fmt::format("{}/scratch", kVirtualDirectory);
    order.virtual_node = {.index = index_of_node(core.settings.cluster, desired),
                          .first_vni = desired.network->first_vni,
                          .addresses = desired.network->addresses,
                          .directory = directory_of_part(core.settings.cluster, desired.id.job),
                          .agent_socket = core.instance.socket,
                          .gateway = installed_program("bridle-gateway").value_or("bridle-gateway"),
                          .gateway_cgroup = gateway_cgroup(core, job.runtime.position),
                          .tries = desired.joint.value_or(JointOrder()).tries};
  }
  return order;
}

void run_operation(Checkpoints& checkpoints, const JobPtr& job, checkpoint::Order order, OperationDone done) {
  ++checkpoints.operations;
  done = [&checkpoints, then = std::move(done)](const checkpoint::Outcome& outcome) {
    --checkpoints.operations;
    then(outcome);
  };
  const auto operation = std::make_shared<Operation>();
  operation->work_directory = order.work_directory;
  if (job) {
    operation->cgroup = operation_position(job->runtime.position);
    operation->namespaces = job->namespaces;
  }
  const auto limits = limits_on_save(checkpoints.core, job);
  operation->limited = limits.has_value();
  std::vector<std::string> side_cgroups;
  if (order.task == checkpoint::Task::kRestore) {
    side_cgroups = {order.follower_cgroup,
                    order.virtual_node.value_or(checkpoint::VirtualNode()).gateway_cgroup};
  }
  checkpoints.core.workers.run(
      [&checkpoints, operation, limits, side_cgroups]() -> Result<ProcessRef> {
        for (const std::string& directory : side_cgroups) {
          TRY(directory.empty() ? Fd() : make_side_cgroup(directory));
        }
        const ProcessRef started = TRY(start_operation(checkpoints, *operation));
        TRY(limits ? cgroup::limit_side_work(checkpoints.core.layout, *operation->cgroup, *limits)
                   : Status());
        return started;
      },
      [&checkpoints, job, operation, order = std::move(order),
       done = std::move(done)](const Result<ProcessRef>& process) {
        const Status ordered = process.and_then([&](const ProcessRef& started) -> Status {
          if (job) {
            job->runtime.attempt.operation = {operation->work_directory, started};
            TRY(save(checkpoints.core, *job));
          }
          return operation->process.send_bytes(encode(order));
        });
        if (ordered) {
          await_operation(checkpoints.core, job, operation, done);
          return;
        }
        operation->process.socket = {};
        await_operation(checkpoints.core, job, operation,
                        [done, ordered](const checkpoint::Outcome& /*none*/) {
                          done({.error = ordered.error().message, .is_nodes_fault = true});
                        });
      });
}

bool rejoin_operation(Core& core, const JobPtr& job, const OperationDone& done) {
  auto& known = job->runtime.attempt.operation;
  const auto operation = std::make_shared<Operation>();
  if (known) {
    operation->process.pidfd = reopen(known->process);
  }
  const bool is_running = operation->process.pidfd && !has_exited(operation->process.pidfd.get());
  if (!known || (!is_running && access(known->work_directory.c_str(), F_OK) != 0)) {
    known.reset();
    return false;
  }
  operation->work_directory = known->work_directory;
  operation->cgroup = operation_position(job->runtime.position);
  operation->namespaces = job->namespaces;
  operation->limited =
      job->group && is_being_dumped(*job) && job->runtime.attempt.saves.front().action != Action::kVacate;
  await_operation(core, job, operation, done);
  return true;
}

checkpoint::Outcome run_operation_and_wait(const Checkpoints& checkpoints, const checkpoint::Order& order) {
  constexpr int kOperationPatienceMsec = 50'000;
  Operation operation;
  const Status ordered = start_operation(checkpoints, operation).and_then([&](const ProcessRef& /*started*/) {
    return operation.process.send_bytes(encode(order));
  });
  pollfd gone{.fd = operation.process.pidfd.get(), .events = POLLIN};
  poll(&gone, 1, ordered ? kOperationPatienceMsec : 0);
  kill_and_reap(gone.fd);
  const checkpoint::Outcome outcome = harvest(operation.process, order.work_directory).outcome;
  remove_work_directory(order.work_directory);
  return ordered ? outcome : checkpoint::Outcome{.error = ordered.error().message};
}

void clear_abandoned_work_directories(Core& core) {
  std::set<std::string> work_directories;
  for (const auto& name : list_directories(checkpoint_root(core)).value_or(std::vector<std::string>())) {
    if (name.starts_with("desk-")) {
      work_directories.insert(fmt::format("{}/{}", checkpoint_root(core), name));
    }
  }
  for (const auto& job : core.jobs.all()) {
    work_directories.erase(job->runtime.attempt.operation.value_or(OperationRef()).work_directory);
  }
  for (const std::string& work_directory : work_directories) {
    remove_work_directory_soon(core, work_directory);
  }
}

}  // namespace bridle::agent
